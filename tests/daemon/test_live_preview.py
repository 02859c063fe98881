"""Rate limiting and expiry of preview requests."""

from monitor.daemon.live_preview import LivePreviewCache
from monitor.transport.messages import PreviewImage, PreviewRequest


def test_preview_cache_merges_requests_and_expires_frames():
    cache = LivePreviewCache()
    assert cache.pop_due_requests(0) == []
    cache.request_preview("gate", 960)
    cache.request_preview("gate", 480)
    assert cache.pop_due_requests(1) == [("gate", PreviewRequest(960, None))]

    cache.store_image("gate", PreviewImage(7.0, b"jpeg"), ())
    cache.request_preview("gate", 480)
    assert cache.pop_due_requests(1.01) == []
    assert cache.pop_due_requests(2) == [("gate", PreviewRequest(480, 7.0))]
    assert cache.pop_due_requests(3) == []
    assert cache.frames
    assert cache.pop_due_requests(60) == []
    assert not cache.frames
