"""The route that lists near misses."""

import time

from monitor.common.clock import DAY_S
from monitor.config.schema import RetentionConfig
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.integrity import find_unreadable_values
from testing.dashboard import serve_dashboard


def list_near_misses(server, **parameters):
    return server.http_client.get("/api/near-misses", params=parameters).json()["near_misses"]


def list_near_miss_ids(server, **parameters):
    return [near_miss["id"] for near_miss in list_near_misses(server, **parameters)]


def test_near_misses_are_ordered_filtered_and_paged(server):
    unix_time_s = time.time()
    older_id = server.add_near_miss(unix_time_s - 2 * DAY_S, score=9.0)
    low_id = server.add_near_miss(unix_time_s, score=5.0)
    silenced_id = server.add_near_miss(unix_time_s, score=20.0, kind="silenced", name="cyclist")
    removed_camera_id = server.add_near_miss(unix_time_s, score=6.0, source="removed")
    assert list_near_miss_ids(server) == [silenced_id, removed_camera_id, low_id, older_id]
    assert list_near_miss_ids(server, camera="gate", kind="near_miss") == [low_id, older_id]
    assert list_near_miss_ids(server, limit=2, offset=1) == [removed_camera_id, low_id]
    for query in ("kind=behaviour", "limit=0", "offset=-1", f"offset={10**30}"):
        assert server.http_client.get(f"/api/near-misses?{query}").status_code == 422


def test_near_miss_has_snapshot_and_is_not_an_alert(server):
    near_miss_id = server.add_near_miss(jpeg=b"image")
    (near_miss,) = list_near_misses(server)
    client = server.http_client
    assert client.get(near_miss["snapshot"]).content == b"image"
    assert server.list_alert_ids() == []
    assert near_miss_id not in client.get("/api/alerts.csv").text
    assert client.get(f"/api/alerts/{near_miss_id}").status_code == 404
    assert client.get("/api/learned?camera=gate").json()["week"]["alerts"] == 0
    for path in ("/api/near-misses", near_miss["snapshot"]):
        assert client.get(path, headers={"Authorization": ""}).status_code == 401


def test_unreadable_near_miss_is_skipped_and_reported(server, tmp_path):
    unreadable_id, readable_id = server.add_near_miss(), server.add_near_miss()
    open_alerts_database(tmp_path).execute("UPDATE near_misses SET body = '{' WHERE id = ?", unreadable_id)
    assert list_near_miss_ids(server) == [readable_id]
    assert list(find_unreadable_values(tmp_path)) == [f"near_misses/{unreadable_id}"]


def test_route_reports_disabled_setting(tmp_path):
    with serve_dashboard(tmp_path, retention=RetentionConfig(near_misses=False)) as server:
        assert server.http_client.get("/api/near-misses").json() == {"enabled": False, "near_misses": []}
