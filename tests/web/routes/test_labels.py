"""The routes for labels and similarity search, on the state directory of a simulated camera."""

import csv
import io

from monitor.measurements.tables import compute_foot_points
from testing.people import make_rider


def test_label_is_assigned_listed_exported_and_deleted(populated_server):
    server, alerts = populated_server
    client = server.http_client
    rider_alert_ids = [alert.id for alert in alerts if alert.cause == "pace"]
    labels = [
        client.put(f"/api/alerts/{alert_id}/name", json={"name": spelling}).json()
        for alert_id, spelling in zip(rider_alert_ids, ("=Vélo", " =vélo ", "=VÉLO"), strict=False)
    ]
    assert [(label["name"], label["wanted"]) for label in labels] == [("=Vélo", 2), ("=Vélo", 1), ("=Vélo", 0)]
    label_query = {"camera": "gate", "name": "=Vélo"}
    assert client.put("/api/names", params=label_query, json={"alert": "never"}).status_code == 204
    assert client.get("/api/names?camera=gate").json() == [
        {"name": "=Vélo", "alert": "never", "examples": 3, "in_model": 0, "wanted": 0, "silences_falls": False}
    ]
    assert server.list_alert_ids(name="=Vélo") == rider_alert_ids[2::-1]
    rows = csv.DictReader(io.StringIO(client.get("/api/alerts.csv", params=label_query).text))
    assert [row["name"] for row in rows] == ["'=Vélo"] * 3

    alert_url = f"/api/alerts/{rider_alert_ids[0]}"
    assert client.get(alert_url).json()["is_example"]
    client.delete(f"{alert_url}/name")
    assert client.get(alert_url).json()["name"] is None
    assert client.delete("/api/names", params=label_query).status_code == 204
    assert client.get("/api/names?camera=gate").json() == []
    assert server.list_alert_ids(name="=Vélo") == []


def test_label_routes_explain_rejected_requests(populated_server):
    server, (alert, *_) = populated_server
    client = server.http_client
    alert_without_evidence = server.add_alert()
    fault_alert = server.add_alert(kind="camera")
    for response, expected_status_code, expected_message in (
        (client.put(f"/api/alerts/{alert.id}/name", json={"name": " "}), 422, "1 to 40"),
        (client.put(f"/api/alerts/{alert.id}/name", json={"name": "a" * 41}), 422, "1 to 40"),
        (client.put(f"/api/alerts/{alert_without_evidence.id}/name", json={"name": "a"}), 409, "not stored"),
        (client.put(f"/api/alerts/{fault_alert.id}/name", json={"name": "a"}), 409, "behaviour"),
        (client.put("/api/names?camera=gate&name=a", json={"alert": "never"}), 404, "no such name"),
        (client.get(f"/api/alerts/{fault_alert.id}/similar"), 409, "nothing to compare"),
    ):
        assert response.status_code == expected_status_code
        assert expected_message in response.json()["detail"]


def test_set_policy_silences_falls_only_with_confirmation(populated_server, labelled_fall_alert):
    server, _ = populated_server
    client = server.http_client
    label_url = "/api/names?camera=gate&name=resting"
    for invalid_body in ({"alert": "usual", "silence_falls": True}, {"alert": "never_including_falls"}):
        assert client.put(label_url, json=invalid_body).status_code == 422
    for extra_fields, expected in (({}, False), ({"silence_falls": True}, True), ({}, False)):
        client.put(label_url, json={"alert": "never", **extra_fields}).raise_for_status()
        (label,) = client.get("/api/names?camera=gate").json()
        assert (label["alert"], label["silences_falls"]) == ("never", expected)


def test_similarity_search_ranks_same_behaviour_first(populated_server):
    server, alerts = populated_server
    for cause in ("pace", "posture"):
        query_alert, *other_alerts = (alert for alert in alerts if alert.cause == cause)
        result = server.http_client.get(f"/api/alerts/{query_alert.id}/similar").json()
        best_tracks = result["tracks"][: len(other_alerts)]
        assert {track["alert_id"] for track in best_tracks} == {alert.id for alert in other_alerts}
        assert best_tracks[-1]["likeness"] > 0.7 > result["tracks"][len(other_alerts)]["likeness"]
        assert result["searched"] == len(result["tracks"]) + 1 == 10


def test_similarity_search_returns_tracks_without_alerts(populated_server):
    server, alerts = populated_server
    (presence_alert,) = (alert for alert in alerts if alert.cause == "zone")
    tracks = server.http_client.get(f"/api/alerts/{presence_alert.id}/similar?limit=3").json()["tracks"]
    assert [track["alert_id"] for track in tracks] == [None] * 3
    expected_start_point = compute_foot_points(make_rider())[0]
    assert abs(tracks[0]["path"][0] - expected_start_point).max() < 0.02
