"""The dashboard's pages in headless Chromium."""

import io
import signal
import time

import av
import pytest
from playwright.sync_api import expect

from monitor.config.schema import CameraConfig
from monitor.config.secrets import Secret
from monitor.config.urls import Address
from monitor.learning.model_paths import get_model_path
from monitor.model.serialization import load_model
from testing.browser import assert_accessible, open_dashboard
from testing.daemon_process import DaemonProcess
from testing.dashboard import serve_dashboard
from testing.polling import wait_until
from testing.servers import find_free_port

NAME_WITH_MARKUP = '<img src=x onerror="alert(1)">/#?&'
DESKTOP_WIDTH_PX = 1440
PHONE_WIDTH_PX = 390
MAX_TAB_PRESSES = 30


def focus_with_tab_key(page, locator):
    for _ in range(MAX_TAB_PRESSES):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"{locator} did not get focus after {MAX_TAB_PRESSES} presses of Tab.")


def accept_next_dialog(page):
    page.once("dialog", lambda dialog: dialog.accept())


def dismiss_next_dialog(page):
    page.once("dialog", lambda dialog: dialog.dismiss())


def has_red_box(bgr_image):
    """Return whether a column has more red pixels than a person's shirt could."""
    blue, green, red = bgr_image.transpose(2, 0, 1).astype(int)
    is_red = (red > 180) & (green < 110) & (blue < 110)
    return is_red.sum(axis=0).max() > 45


@pytest.mark.slow
def test_live_alert_plays_and_feedback_persists_across_restart(tmp_path, browser, synthetic_model, runner_video):
    settings = {"http": {"listen": f"127.0.0.1:{find_free_port()}"}}
    cameras = {"gate": {"url": runner_video, "model": synthetic_model}}
    with DaemonProcess(tmp_path, **settings) as daemon:
        with open_dashboard(browser, daemon.url) as page:
            expect(page.get_by_text("No alerts yet.")).to_be_visible()
            daemon.write_config(cameras=cameras, **settings)
            daemon.process.send_signal(signal.SIGHUP)
            expected_config_bytes = daemon.config_path.read_bytes()
            alert_link = page.get_by_role("link", name="Too fast")
            alert_link.wait_for()
            live_image = page.get_by_alt_text("Live image of gate")
            wait_until(lambda: live_image.evaluate("image => image.naturalWidth") == 640)
            alert_link.click()
            has_played = "video => video.played.length && video.played.end(0) > video.played.start(0) + 0.2"
            wait_until(lambda: page.locator("video").evaluate(has_played))
            expect(page.get_by_role("row", name="Running")).to_contain_text("rare")
            page.keyboard.press("n")
            expect(page.get_by_role("status")).to_contain_text("no longer alerts")
            assert_accessible(page)

            page.get_by_role("link", name="gate", exact=True).click()
            page.get_by_role("button", name="Draw a zone").click()
            for x, y in ((50, 20), (400, 20), (400, 80)):
                page.get_by_role("application").click(position={"x": x, "y": y})
            page.get_by_label("Name").fill("wall")
            page.get_by_role("button", name="Save zone").click()
            expect(page.get_by_role("button", name="Remove wall")).to_be_visible()
            assert_accessible(page)
        (alert,) = daemon.http_get("/api/alerts").json()
        with av.open(io.BytesIO(daemon.http_get(alert["clip"]).content)) as clip:
            is_annotated = [has_red_box(frame.to_ndarray(format="bgr24")) for frame in clip.decode(video=0)]
        assert not is_annotated[0]
        assert sum(is_annotated) >= 10

        daemon.stop()
        daemon.start()
        with open_dashboard(browser, daemon.url) as page:
            page.goto(f"{daemon.url}/#alerts/{alert['id']}")
            expect(page.get_by_role("button", name="This is normal")).to_have_attribute("aria-pressed", "true")
            page.get_by_role("link", name="gate", exact=True).click()
            expect(page.get_by_role("button", name="Remove wall")).to_be_visible()
            expect(page.get_by_role("button", name="Forget Too fast")).to_be_visible()
        assert daemon.config_path.read_bytes() == expected_config_bytes
        assert "bug" not in daemon.read_log()


def test_verdicts_and_zone_editor_work_with_keyboard_only(server, browser):
    older_alert = server.add_alert(reason="older")
    newer_alert = server.add_alert(reason="newer")
    with open_dashboard(browser, server.url) as page:
        focus_with_tab_key(page, page.get_by_role("link", name="Alerts", exact=True))
        for key, expected_heading, expected_toast in (
            ("Enter", "Newer", ""),
            ("r", "Newer", "real"),
            ("j", "Older", ""),
            ("n", "Older", "normal"),
        ):
            page.keyboard.press(key)
            expect(page.get_by_role("article").get_by_role("heading", name=expected_heading)).to_be_visible()
            expect(page.get_by_role("status")).to_contain_text(expected_toast)
        assert server.list_alert_ids(verdict="real") == [newer_alert.id]
        assert server.list_alert_ids(verdict="normal") == [older_alert.id]
        page.keyboard.press("u")
        wait_until(lambda: server.list_alert_ids(verdict="none") == [older_alert.id])
        page.get_by_label("Verdict").select_option("real")
        expect(page.get_by_role("listitem")).to_have_count(1)

        for name, role in (("gate", "link"), ("Draw a zone", "button")):
            focus_with_tab_key(page, page.get_by_role(role, name=name, exact=True))
            page.keyboard.press("Enter")
        for key in ("Enter", "ArrowRight", "Enter", "Enter", "Backspace", "ArrowDown", "Enter", "Tab"):
            page.keyboard.press(key)
        focus_with_tab_key(page, page.get_by_label("Name"))
        page.keyboard.type("step\n")
        expect(page.get_by_role("button", name="Remove step")).to_be_visible()
        (zone,) = server.http_client.get("/api/zones?camera=gate").json()
        assert zone["area"] == [[0.5, 0.5], [0.525, 0.5], [0.525, 0.525]]


def test_alerts_page_loads_older_alerts_on_request(server, browser):
    for age_s in range(60):
        server.add_alert(time.time() - age_s)
    with open_dashboard(browser, server.url) as page:
        page.get_by_role("link", name="See all").click()
        expect(page.get_by_role("listitem")).to_have_count(50)
        page.get_by_role("button", name="Show older").click()
        expect(page.get_by_role("listitem")).to_have_count(60)
        expect(page.get_by_role("button", name="Show older")).to_be_hidden()


def test_phone_layout_fits_sixteen_cameras_and_escapes_names(tmp_path, browser):
    camera_names = (NAME_WITH_MARKUP, "w" * 64, "__proto__", *"abcdefghijklm")
    cameras = {name: CameraConfig(url=Address("gate.mp4")) for name in camera_names}
    credentials = {"username": "me", "password": "long enough"}
    with serve_dashboard(tmp_path, cameras, password=Secret(credentials["password"])) as server:
        server.add_alert(source=NAME_WITH_MARKUP, reason=NAME_WITH_MARKUP)
        options = {"color_scheme": "dark", "http_credentials": credentials}
        with open_dashboard(browser, server.url, PHONE_WIDTH_PX, **options) as page:
            expect(page.get_by_text(NAME_WITH_MARKUP, exact=True)).to_have_count(3)
            assert_accessible(page)
            page.get_by_role("link", name=NAME_WITH_MARKUP).last.click()
            page.get_by_role("article").get_by_role("link", name=NAME_WITH_MARKUP).click()
            expect(page.get_by_role("heading", level=1)).to_have_text(NAME_WITH_MARKUP)
            page.get_by_role("button", name="1 hour").click()
            expect(page.get_by_text("Snoozed until")).to_be_visible()
            accept_next_dialog(page)
            page.get_by_role("button", name="Learn afresh").click()
            expect(page.get_by_role("status")).to_contain_text("learning afresh")
            assert_accessible(page)


@pytest.mark.slow
@pytest.mark.parametrize("width_px", [DESKTOP_WIDTH_PX, PHONE_WIDTH_PX])
def test_pages_manage_labels_and_search_similar_tracks(populated_server, browser, width_px):
    server, alerts = populated_server
    expected_toasts = ("needs 2 more", "needs 1 more", "Later alerts like them")
    with open_dashboard(browser, server.url, width_px) as page:
        for alert, expected_toast in zip(alerts, expected_toasts, strict=False):
            page.goto(f"{server.url}/#alerts/{alert.id}")
            expect(page.get_by_label("This is an example of")).to_have_value("")
            page.get_by_label("This is an example of").fill(NAME_WITH_MARKUP)
            page.keyboard.press("Enter")
            expect(page.get_by_role("status")).to_contain_text(expected_toast)
        assert server.list_alert_ids(verdict="none") == server.list_alert_ids()  # Typing triggered no shortcut.
        page.get_by_role("button", name="Find similar").click()
        search_results = page.get_by_role("region", name="Similar tracks")
        expect(search_results.get_by_role("listitem")).to_have_count(9)
        expect(search_results.get_by_text(NAME_WITH_MARKUP)).to_have_count(2)
        assert_accessible(page)

        page.get_by_role("article").get_by_role("link", name="gate").click()
        page.get_by_label(f"Alerts on {NAME_WITH_MARKUP}").select_option("always")
        expect(page.get_by_role("status")).to_contain_text("even if their score is low")
        assert server.http_client.get("/api/names?camera=gate").json()[0]["alert"] == "always"
        assert_accessible(page)
        page.get_by_role("link", name=NAME_WITH_MARKUP).click()
        expect(page.locator(".alert-list li")).to_have_count(3)
        page.go_back()
        accept_next_dialog(page)
        page.get_by_role("button", name=f"Forget {NAME_WITH_MARKUP}").click()
        expect(page.get_by_text("Give three alerts the same name")).to_be_visible()


def test_pages_silence_falls_only_after_accepted_dialog(populated_server, labelled_fall_alert, browser):
    server, _ = populated_server

    def get_alert():
        return server.http_client.get(f"/api/alerts/{labelled_fall_alert.id}").json()

    def get_label():
        return server.http_client.get("/api/names?camera=gate").json()[0]

    with open_dashboard(browser, server.url) as page:
        page.goto(f"{server.url}/#alerts/{labelled_fall_alert.id}")
        page.get_by_role("button", name="This is normal").click()
        silence_button = page.get_by_role("button", name="Silence falls here")
        dismiss_next_dialog(page)
        silence_button.click()
        assert not get_alert()["silences_falls"]
        accept_next_dialog(page)
        silence_button.click()
        page.get_by_role("button", name="Alert on falls here again").wait_for()
        assert get_alert()["silences_falls"]

        page.goto(f"{server.url}/#camera?name=gate")
        policy_select = page.get_by_label("Alerts on resting")
        dismiss_next_dialog(page)
        policy_select.select_option(label="Never, even for falls")
        expect(policy_select).to_have_value("usual")
        assert not get_label()["silences_falls"]
        accept_next_dialog(page)
        policy_select.select_option(label="Never, even for falls")
        page.get_by_text("even for a possible fall").wait_for()
        assert get_label()["silences_falls"]


@pytest.mark.slow
def test_camera_page_undoes_reset_and_restores_model(tmp_path, stored_model_ids, browser):
    current_id, previous_id = stored_model_ids
    model_path = get_model_path(tmp_path, "gate")
    with serve_dashboard(tmp_path) as server, open_dashboard(browser, server.url, PHONE_WIDTH_PX) as page:
        page.get_by_role("link", name="gate").first.click()
        accept_next_dialog(page)
        page.get_by_role("button", name="Learn afresh", exact=True).click()
        page.get_by_role("button", name="Undo Learn afresh").click()
        expect(page.get_by_text("From 999 people")).to_be_visible()
        assert load_model(model_path).id == current_id
        page.get_by_role("button", name="Restore earlier model").click()
        expect(page.get_by_role("button", name="Undo Restore")).to_be_visible()
        assert load_model(model_path).id == previous_id
        assert_accessible(page)
