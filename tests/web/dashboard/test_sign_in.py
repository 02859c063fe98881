"""Signing in with headless Chromium."""

import av
from playwright.sync_api import expect

from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.video.annotation import encode_jpeg
from testing.polling import wait_until


def test_sign_in_link_opens_dashboard_and_media_without_cookies(tmp_path_factory, server, browser):
    clip_path = render_video(tmp_path_factory.mktemp("clip") / "clip.mp4", generate_scenario(1, 1), 1)
    with av.open(clip_path) as container:
        frame = next(container.decode(video=0))
    alert = server.add_alert()
    server.daemon.media_store.save_file(alert.id, "jpg", encode_jpeg(frame.to_ndarray(format="bgr24")))
    server.daemon.media_store.save_file(alert.id, "mp4", clip_path.read_bytes())
    with browser.new_context() as context:
        requested_urls = []
        context.on("request", lambda request: requested_urls.append(request.url))

        alert_page = context.new_page()
        alert_page.goto(f"{server.url}/#alerts/{alert.id}")
        expect(alert_page.get_by_role("heading", level=1)).to_have_text("Sign in")
        expect(alert_page.get_by_text("slda-monitor dashboard")).to_be_visible()

        page = context.new_page()
        page.goto(f"{server.url}/#secret={server.secret}")
        expect(page.get_by_role("link", name="gate", exact=True)).to_be_visible()
        assert page.url == f"{server.url}/"
        page.reload()
        wait_until(lambda: page.locator("img[src*='/media/']").evaluate("image => image.naturalWidth") == frame.width)

        alert_page.bring_to_front()
        wait_until(lambda: alert_page.locator("video").evaluate("video => video.videoWidth") == frame.width)
        with alert_page.expect_download() as download:
            alert_page.get_by_role("link", name="Export CSV").click()
        assert alert.id in download.value.path().read_text()
        assert context.cookies() == []
        assert server.secret not in str(requested_urls) + str(context.storage_state())


def test_sign_in_page_accepts_only_correct_link(server, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{server.url}/#secret=incorrect")
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        page.goto(f"{server.url}/#secret={server.secret}")
        expect(page.get_by_role("link", name="gate", exact=True)).to_be_visible()
