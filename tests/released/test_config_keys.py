"""Every config key of 0.2.0 is still accepted. The files are only loaded: nothing is connected to."""

import pytest
import yaml

from monitor.library import UserError
from tests.released.internals import load_config_file

SECRET = "released-test-secret"
PUBLIC_KEY = "slda-public-" + "12" * 32
PASSWORD_LOGIN = {"username": "viewer", "password": SECRET}
FILE_LOGIN = {"username": "viewer", "password_file": "secret", "certificate": "certificate.pem"}
STREAM = {"url": "rtsps://127.0.0.1/gate", "certificate_name": "gate", "detector": "motion", "rotate": 90} | FILE_LOGIN
OTHER_STREAMS = {
    "yard": {"url": "rtsp://127.0.0.1/yard", "detector": "yolox", "rotate": 180} | PASSWORD_LOGIN,
    "door": {"url": "rtsp://127.0.0.1/door", "rotate": 270},
}
RULES = {
    "model": "gate.model",
    "detector": "motion",
    "false_alerts_per_day": 2,
    "alert_hours": ["Mon-Fri 18:00-08:00"],
    "zones": {
        "lawn": {"action": "ignore", "area": [[0, 0], [0.5, 0], [0.5, 1]]},
        "vault": {"action": "alert", "hours": ["Sat,Sun 08:00-18:00"]},
    },
}
DAEMON_SETTINGS = {
    "receivers": {
        "hook": {"type": "webhook", "url": "https://127.0.0.1/hook"} | FILE_LOGIN,
        "token": {"type": "webhook", "url": "https://127.0.0.1/hook", "token": SECRET},
        "pager": {"type": "alertmanager", "url": "https://127.0.0.1", "token_file": "secret", "min_firing_s": 60},
        "broker": {"type": "mqtt", "url": "mqtts://127.0.0.1", "topic": "site"} | PASSWORD_LOGIN,
    },
    "state_dir": "state",
    "retention": {"days": 7, "max_mb": 100},
    "timezone": "Europe/Berlin",
    "detector": "motion",
    "false_alerts_per_day": 0.5,
}
CONFIGS = {
    "run": {
        **DAEMON_SETTINGS,
        "http": {"listen": "127.0.0.1:9180", "external_url": "https://127.0.0.1", "password": SECRET, "token": SECRET},
        "cameras": {"gate": STREAM | RULES} | OTHER_STREAMS,
        "weights": "weights.onnx",
    },
    "scorer": {
        **DAEMON_SETTINGS,
        "http": {"password_file": "secret", "token_file": "secret"},
        "listen": "127.0.0.1:9181",
        "key_file": "curve.key",
        "readers": {"north": {"key": PUBLIC_KEY}},
        "cameras": {"gate": {"reader": "north"} | RULES},
    },
    "reader": {
        "scorer": "127.0.0.1:9181",
        "scorer_key": PUBLIC_KEY,
        "key_file": "curve.key",
        "cameras": {"gate": STREAM} | OTHER_STREAMS,
        "detector": "yolox",
        "weights": "weights.onnx",
    },
}


@pytest.fixture
def config_path(tmp_path):
    """The path of a config file, beside the files that `CONFIGS` refers to."""
    files = dict.fromkeys(("secret", "certificate.pem", "gate.model", "weights.onnx"), SECRET)
    files["curve.key"] = "slda-secret-" + "34" * 32
    files["config.yaml"] = ""
    for name, content in files.items():
        (tmp_path / name).write_text(content)
        (tmp_path / name).chmod(0o600)
    return tmp_path / "config.yaml"


@pytest.mark.parametrize("command", CONFIGS)
def test_config_accepts_released_keys(command, config_path):
    config_path.write_text(yaml.safe_dump(CONFIGS[command]))
    assert "gate" in load_config_file(config_path).cameras


@pytest.mark.parametrize("command", CONFIGS)
def test_config_rejects_unknown_key(command, config_path):
    """If unknown keys were ignored, the test above would also pass after a rename."""
    config_path.write_text(yaml.safe_dump(CONFIGS[command] | {"unknown_key": 1}))
    with pytest.raises(UserError, match="unknown_key"):
        load_config_file(config_path)
