"""The near-misses page in headless Chromium."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.common.clock import DAY_S
from monitor.config.schema import RetentionConfig
from monitor.video.annotation import encode_jpeg
from testing.browser import assert_accessible, open_dashboard
from testing.dashboard import serve_dashboard
from testing.polling import wait_until

NAME_WITH_MARKUP = '<img src=x onerror="alert(1)">/#?&'
PHONE_WIDTH_PX = 390


def test_near_misses_page_updates_filters_and_escapes_names(server, browser):
    jpeg = encode_jpeg(np.zeros((90, 160, 3), np.uint8))
    with open_dashboard(browser, server.url, PHONE_WIDTH_PX) as page:
        page.get_by_role("link", name="Near misses").click()
        expect(page.get_by_text("No near misses yet.")).to_be_visible()
        unix_time_s = time.time()
        server.add_near_miss(unix_time_s - 2 * DAY_S, reason="older", source=NAME_WITH_MARKUP)
        server.add_near_miss(unix_time_s, jpeg, reason="rare turn", cause="route")
        server.add_near_miss(unix_time_s, reason="rider", kind="silenced", name=NAME_WITH_MARKUP, score=20.0)
        expect(page.get_by_role("heading", level=3)).to_have_text(["Rider", "Rare turn", "Older"])
        expect(page.get_by_role("heading", level=2)).to_have_count(2)
        expect(page.get_by_role("listitem").nth(1)).to_contain_text("Unusual route")
        expect(page.get_by_text(f"Silenced: {NAME_WITH_MARKUP}")).to_be_visible()
        snapshot = page.get_by_alt_text("Open the snapshot")
        snapshot.scroll_into_view_if_needed()
        wait_until(lambda: snapshot.evaluate("image => image.naturalWidth") == 160)
        assert_accessible(page)

        page.get_by_label("Kind").select_option("near_miss")
        expect(page.get_by_role("heading", level=3)).to_have_text(["Rare turn", "Older"])
        page.get_by_role("link", name="gate").click()
        page.get_by_role("link", name="Its near misses").click()
        expect(page.get_by_role("heading", level=3)).to_have_text(["Rider", "Rare turn"])
        expect(page.get_by_label("Camera")).to_have_value("gate")


@pytest.mark.slow
def test_near_misses_page_loads_more_on_request(server, browser):
    for index in range(60):
        server.add_near_miss(source=f"camera {index % 6}")
    with open_dashboard(browser, server.url) as page:
        page.get_by_role("link", name="Near misses").click()
        expect(page.get_by_role("listitem")).to_have_count(50)
        page.get_by_role("button", name="Show more").click()
        expect(page.get_by_role("listitem")).to_have_count(60)
        assert_accessible(page)


@pytest.mark.slow
def test_near_misses_page_names_disabled_setting(tmp_path, browser):
    retention = RetentionConfig(near_misses=False)
    with serve_dashboard(tmp_path, retention=retention) as server, open_dashboard(browser, server.url) as page:
        page.get_by_role("link", name="Near misses").click()
        expect(page.get_by_text("switched off by retention.near_misses")).to_be_visible()
