"""The routes for zones, snoozes and the learning state."""

from monitor.config.schema import CameraConfig, ZoneConfig
from monitor.config.urls import Address
from monitor.storage.feedback_store import MAX_ZONES_PER_CAMERA
from testing.cli import run_cli
from testing.dashboard import serve_dashboard
from testing.polling import wait_until

CAMERA_NAME = "../a b/c?#"
CAMERAS = {CAMERA_NAME: CameraConfig(url=Address("gate.mp4"), zones={"road": ZoneConfig(action="ignore")})}
YARD_ZONE = {"action": "alert", "area": [[0, 0], [1, 0], [1, 1]], "hours": ["Mon-Fri 22:00-06:00"]}


def test_drawn_zone_and_snooze_persist_across_restart(tmp_path):
    camera_query = {"camera": CAMERA_NAME}
    yard_query = camera_query | {"name": "yard"}
    road_query = camera_query | {"name": "road"}
    with serve_dashboard(tmp_path, CAMERAS) as server:
        client = server.http_client
        assert client.put("/api/zones", params=yard_query, json=YARD_ZONE).status_code == 204
        assert client.put("/api/zones", params=road_query, json=YARD_ZONE).status_code == 409
        assert client.delete("/api/zones", params=road_query).status_code == 404
        client.put("/api/snooze", params=camera_query, json={"seconds": 3600})
    with serve_dashboard(tmp_path, CAMERAS) as server:
        client = server.http_client
        yard_zone, road_zone = client.get("/api/zones", params=camera_query).json()
        assert yard_zone == YARD_ZONE | {"name": "yard"}
        assert (road_zone["name"], road_zone["hours"]) == ("road", None)
        (camera_status,) = client.get("/api/cameras").json()
        assert camera_status["snoozed_until_utc"]
        assert not camera_status["armed"]
        client.put("/api/snooze", params=camera_query, json={"seconds": 0.05})
        wait_until(lambda: client.get("/api/cameras").json()[0]["armed"])
        client.delete("/api/zones", params=yard_query)
        assert client.get("/api/zones", params=camera_query).json() == [road_zone]


def test_set_zone_rejects_invalid_zone_and_preserves_existing(server):
    def put_zone(name="yard", camera="gate", **overrides):
        query = {"camera": camera, "name": name}
        return server.http_client.put("/api/zones", params=query, json=YARD_ZONE | overrides).status_code

    assert put_zone() == 204
    assert put_zone(camera="other") == 404
    for area in ([[0, 0], [1, 1]], [[0, 0], [1, 0], [1, 2]], [[0, 0, 0]] * 3, [[0, 0]] * 65, [["nan", 0]] * 3):
        assert put_zone(area=area) == 422
    for arguments in ({"hours": ["noon"]}, {"action": "x"}, {"name": " "}, {"name": "a\nb"}):
        assert put_zone(**arguments) == 422
    assert server.http_client.get("/api/zones?camera=gate").json() == [YARD_ZONE | {"name": "yard"}]
    status_codes = [put_zone(str(index)) for index in range(MAX_ZONES_PER_CAMERA)]
    assert status_codes[-2:] == [204, 409]


def test_running_daemon_applies_restore_undo_and_reset_immediately(tmp_path, stored_model_ids):
    current_id, previous_id = stored_model_ids
    with serve_dashboard(tmp_path) as server:
        client = server.http_client

        def get_overview():
            return client.get("/api/learned?camera=gate").json()

        assert client.post("/api/learned/undo?camera=gate").status_code == 409
        result = run_cli("restore", "gate", "--state-dir", tmp_path)
        assert result.returncode == 0, result.stderr
        assert get_overview()["model"] == previous_id
        assert not get_overview()["can_restore"]
        assert client.post("/api/learned/undo?camera=gate").status_code == 204
        assert get_overview()["model"] == current_id
        client.delete("/api/learned?camera=gate")
        assert get_overview()["model"] is None
        assert get_overview()["snapshots"][0]["operation"] == "reset"
        assert client.post("/api/learned/restore?camera=gate").status_code == 204
        assert get_overview()["model"] == current_id
