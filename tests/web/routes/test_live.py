"""The route for live previews."""

from monitor.transport.messages import PreviewImage
from monitor.web.routes import live
from monitor.web.routes.live import MAX_VIEWERS


def get_live_update(server, viewer, **parameters):
    return server.http_client.get("/api/live", params={"camera": "gate", "viewer": viewer, **parameters})


def test_live_update_sends_each_frame_once(server, monkeypatch):
    monkeypatch.setattr("monitor.daemon.live_preview.PREVIEW_RETENTION_S", 3600)
    daemon = server.daemon
    image = PreviewImage(7.0, b"jpeg")
    get_live_update(server, viewer=0)
    for _ in range(2):  # The main loop has sent the preview request before it runs the second command.
        daemon.command_queue.submit_and_wait(lambda: daemon.preview_cache.store_image("gate", image, ()))
    serial = get_live_update(server, viewer=0).json()["sights"]["gate"]["serial"]
    assert get_live_update(server, viewer=0, after=serial).json()["sights"] == {}


def test_live_update_limits_active_viewers(server, monkeypatch):
    monkeypatch.setattr(live, "VIEWER_TIMEOUT_S", 3600)
    assert {get_live_update(server, viewer).status_code for viewer in range(MAX_VIEWERS)} == {200}
    assert get_live_update(server, viewer=MAX_VIEWERS).status_code == 429
    assert get_live_update(server, viewer=0).status_code == 200
    monkeypatch.setattr(live, "VIEWER_TIMEOUT_S", 0)
    assert get_live_update(server, viewer="late").status_code == 200
