"""Loading the config of `slda-monitor run`."""

import re
import subprocess
import sys
import traceback
from urllib.parse import unquote

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from monitor.common.errors import UserError
from monitor.config.loader import create_cameras_from_sources, load_daemon_config
from monitor.config.schema import CameraConfig, StandaloneConfig
from monitor.config.urls import Address
from monitor.video.streams import StreamSource
from testing.cli import assert_refused, run_cli
from testing.paths import REPOSITORY_DIRECTORY

GATE_YAML = "cameras:\n  gate:\n    url: rtsp://127.0.0.1/a\n"
CANARY = "c4nary"
"""Marks the secrets in the inputs. It must appear in no message."""


@pytest.fixture(scope="module")
def config_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("config")


@pytest.fixture(scope="module")
def load_yaml(config_directory):
    def write_and_load(content):
        path = config_directory / "config.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_daemon_config(path)

    return write_and_load


def test_near_misses_setting_accepts_only_booleans(load_yaml):
    assert load_yaml(GATE_YAML).retention.near_misses
    for text, expected_value in (("false", False), ("Off", False), ("no", False), ("true", True)):
        assert load_yaml(f"{GATE_YAML}retention:\n  near_misses: {text}\n").retention.near_misses is expected_value
    with pytest.raises(UserError, match=r"near_misses.*give true or false"):
        load_yaml(f"{GATE_YAML}retention:\n  near_misses: 10\n")


def test_example_config_loads_with_optional_settings_disabled_and_enabled(load_yaml, config_directory):
    text = (REPOSITORY_DIRECTORY / "config" / "example.yaml").read_text()
    (config_directory / "secrets").mkdir()
    for name in ("gate", "dashboard", "api", "prometheus"):
        (config_directory / "secrets" / name).write_text(f"the secret of {name}\r\n")
    (config_directory / "gate.model").touch()
    assert load_yaml(text).state_dir == config_directory / "state"
    config = load_yaml(re.sub(r"(?m)^( *)# (?= *[\w-]+:)", r"\1", text))
    assert config.cameras["gate"].credentials == ("viewer", "the secret of gate")
    assert list(config.cameras["gate"].zones) == ["road", "yard"]
    assert [receiver.type for receiver in config.receivers.values()] == ["webhook", "alertmanager", "mqtt"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_accepts_windows_encodings_and_line_endings(load_yaml, encoding):
    assert load_yaml(GATE_YAML.replace("\n", "\r\n").encode(encoding)) == load_yaml(GATE_YAML)


@pytest.mark.parametrize("password", ["0123", "no", "1e3", "12:30", "2024-01-02", "p@ss#1!"])
def test_load_keeps_scalars_as_literal_text(load_yaml, password):
    config = load_yaml(f"{GATE_YAML}    username: 007\n    password: {password}\n")
    assert config.cameras["gate"].credentials == ("007", password)


@given(st.text(min_size=1).filter(lambda text: "\0" not in text))
def test_password_is_percent_encoded_exactly_once(load_yaml, password):
    camera = {"url": "rtsp://old:c4nary@127.0.0.1:554/a?b=c", "username": "me", "password": password}
    config = load_yaml(yaml.safe_dump({"cameras": {"gate": camera}}))
    parts = StreamSource.from_config(config.cameras["gate"]).url.parts
    assert (unquote(parts.password), parts.hostname, parts.path, parts.query) == (password, "127.0.0.1", "/a", "b=c")
    assert CANARY not in f"{config!r} {config}"
    assert "password=***" in repr(config)


def test_load_merges_anchored_settings(load_yaml):
    text = "cameras:\n  a: &defaults {url: 'rtsp://h/a', rotate: 90}\n  b: {<<: *defaults, url: 0}\n"
    assert load_yaml(text).cameras["b"] == CameraConfig(url=Address("/dev/video0"), rotate=90)


def test_explicit_default_equals_omitted_setting(load_yaml):
    assert load_yaml(f"{GATE_YAML}    rotate: 0\nhttp: {{listen: '127.0.0.1:9180'}}") == load_yaml(GATE_YAML)


def test_load_uses_systemd_state_directory_and_credentials(load_yaml, config_directory, tmp_path, monkeypatch):
    (tmp_path / "secrets_door").write_text("word")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    config = load_yaml(f"{GATE_YAML}    username: me\n    password_file: secrets/door\n")
    assert config.state_dir == tmp_path
    assert config.cameras["gate"].credentials == ("me", "word")
    assert load_yaml(f"{GATE_YAML}    username: me\n    password_file: {config_directory}/secrets/door\n") == config
    with pytest.raises(UserError, match="restart"):
        load_yaml(f"{GATE_YAML}    username: me\n    password_file: secrets/new\n")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (f"{GATE_YAML}    pasword: c4nary", ":4: cameras.gate: unknown key `pasword`. Did you mean `password`?"),
        (f"{GATE_YAML}  gate:\n    url: x", ":4: cameras: `gate` is given twice, first on line 2"),
        (f"{GATE_YAML}    password: *c4nary", ":4: column 15: not valid YAML"),
        (f"{GATE_YAML}    password: !c4nary", ":4: cameras.gate.password: `!` starts"),
        (f"{GATE_YAML}    password: !!c4nary", ":4: cameras.gate.password: `!` starts"),
        (f'{GATE_YAML}    password: "c4nary\\ud800"', "invalid character"),
        (f"{GATE_YAML}    password_file: ~nobody-here/x", "cannot read"),
        (f"{GATE_YAML}    alert_hours: Mon-Wed-Fri", "write hours like"),
        (f"{GATE_YAML}    alert_hours: ','", "write hours like"),
        (f"{GATE_YAML}    alert_hours:\n      - Mon\n      - noon", ":6: cameras.gate.alert_hours: write hours like"),
        ("cameras: {'': {url: 0}}", "a name is 1 to 64"),
        ("cameras: {'rtsp://me:c4nary@h': {url: !x y}}", ":1: cameras: a name is 1 to 64"),
        ("cameras:\n  rtsp://me:c4nary@h:\n  rtsp://me:c4nary@h:", ":3: cameras: this key is given twice"),
        ("cameras: {gate: {url: 'cam/video?password=c4nary'}}", "starts with rtsp://"),
        (f"{GATE_YAML}    password: #c4nary", ":4: cameras.gate.password: no value"),
        (f"{GATE_YAML}    password: {{c4nary, c4nary}}", ":4: cameras.gate.password: expected one value"),
        (f"{GATE_YAML}    password:c4nary\n", ":4: column 5: not valid YAML"),
        (f"{GATE_YAML}    password: c4nary", ":3: cameras.gate: a password needs a `username`"),
        (f"{GATE_YAML}\tmodel: c4nary", ":4: column 1: YAML does not allow a tab"),
        (f"{GATE_YAML}    model: absent", "absent is not a file"),
        (f"{GATE_YAML}    rotate: 45", "choose from 0, 90, 180, 270"),
        (f"{GATE_YAML}    rotate: 45\ntimezone: Berlin", ":4: cameras.gate.rotate: "),
        (f"{GATE_YAML}    alert_hours: 10pm-6am", "24-hour clock"),
        (f"{GATE_YAML}    zones: {{a: {{action: ignore, area: [[0, 0], [640, 0], [0, 360]]}}}}", "from 0 to 1"),
        (f"{GATE_YAML}false_alerts_per_day: 0,5", "a point for decimals"),
        (f"{GATE_YAML}timezone: Berlin", "Europe/Berlin"),
        (f"{GATE_YAML}receivers: {{a: {{type: mqtt, url: 'http://h/c4nary'}}}}", "mqtt://"),
        ("cameras: {gate: {url: 0, password: a,c4nary}}", "unknown key."),
        ("cameras:\n  gate:\n    url: rtsp://me:c4nary#1@h/a", "separate settings"),
        ("cameras:\n  gate:\n    url: rtsp://me:123/c4nary@h/a", "separate settings"),
        ("cameras:\n  gate:\n    url: me:c4nary@h/a", "starts with rtsp://"),
        ("cameras:\n  - url: rtsp://me:c4nary@h/a", "no dash"),
        ("cameras:\n  gate: {}", ":2: cameras.gate: `url` is missing"),
        ("", "no settings"),
        (GATE_YAML + "detector:\N{NO-BREAK SPACE}motion", "no-break spaces"),
        (b"cameras: {caf\xe9: 1}", "UTF-8"),
        ("cameras: &a {<<: *a}", "an alias contains itself"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 300_000, "at most 256 KiB", id="large"),
        pytest.param(
            "cameras:\n  <<:\n  - &a0 {}\n" + "".join(f"  - &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
            "fewer aliases",
            id="aliases",
        ),
    ],
)
def test_load_error_names_the_mistake_and_no_secret(load_yaml, content, expected_message):
    with pytest.raises(UserError) as raised:
        load_yaml(content)
    assert expected_message in str(raised.value)
    assert CANARY not in "".join(traceback.format_exception(raised.value))


@given(st.integers(0, len(GATE_YAML)), st.text(" :-[]{}&*!|>'\"#\n?@,x0", max_size=6))
def test_load_of_corrupted_text_succeeds_or_raises_user_error(load_yaml, index, inserted_text):
    try:
        assert isinstance(load_yaml(GATE_YAML[:index] + inserted_text + GATE_YAML[index:]), StandaloneConfig)
    except UserError as error:
        assert "config.yaml" in str(error)


def test_create_cameras_gives_unique_names_without_secrets():
    sources = ["rtsp://me:c4nary@cam/a", "rtsp://cam/c4nary", "yard.mp4", "1"]
    assert list(create_cameras_from_sources(sources, None, None)) == ["cam", "cam-2", "yard", "video1"]


@pytest.mark.parametrize("command", ["check", "run"])
def test_invalid_config_is_rejected_before_slow_imports(tmp_path, command):
    path = tmp_path / "invalid.yaml"
    path.write_text("camera: {}")
    assert_refused(run_cli(command, "--config", path), "invalid.yaml:1", "`cameras`")
    profiled_command = [sys.executable, "-X", "importtime", "-m", "monitor", command, "--config", path]
    import_log = subprocess.run(profiled_command, capture_output=True, text=True).stderr
    assert not re.search(r"\b(numpy|av|httpx|fastapi)\b", import_log)
