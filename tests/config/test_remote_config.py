"""The configs of `reader` and `scorer`."""

import pytest

from monitor.common.errors import UserError
from monitor.config.curve_keys import generate_secret_key, write_secret_key
from monitor.config.loader import load_any_config, load_config, load_daemon_config
from monitor.config.schema import ReaderConfig, ScorerConfig, StandaloneConfig
from testing.documentation import find_code_blocks

SECRET_KEYS = {"scorer": generate_secret_key(), "reader": generate_secret_key()}
SCORER_PUBLIC_KEY = str(SECRET_KEYS["scorer"].public_key)
READER_PUBLIC_KEY = str(SECRET_KEYS["reader"].public_key)
READER_SECRET_KEY = f"slda-secret-{SECRET_KEYS['reader'].data.hex()}"
CONFIG_TEXTS = {
    "scorer": f"""\
listen: 0.0.0.0:9181
key_file: secrets/scorer.key
readers:
  north:
    key: {READER_PUBLIC_KEY}
cameras:
  gate:
    reader: north
""",
    "reader": f"""\
scorer: 192.0.2.1:9181
scorer_key: {SCORER_PUBLIC_KEY}
key_file: secrets/reader.key
cameras:
  gate:
    url: rtsp://192.0.2.10/stream
""",
}


@pytest.fixture
def config_paths(tmp_path):
    (tmp_path / "secrets").mkdir()
    for role, secret_key in SECRET_KEYS.items():
        write_secret_key(secret_key, tmp_path / "secrets" / f"{role}.key")
        (tmp_path / f"{role}.yaml").write_text(CONFIG_TEXTS[role])
    return {role: tmp_path / f"{role}.yaml" for role in SECRET_KEYS}


def test_documented_scorer_and_reader_configs_are_compatible(config_paths):
    for role, placeholder, public_key in (
        ("scorer", "slda-public-READER", READER_PUBLIC_KEY),
        ("reader", "slda-public-SCORER", SCORER_PUBLIC_KEY),
    ):
        text = next(block for block in find_code_blocks("yaml") if placeholder in block)
        config_paths[role].write_text(text.replace(placeholder, public_key))
    scorer = load_config(ScorerConfig, config_paths["scorer"])
    reader = load_config(ReaderConfig, config_paths["reader"])
    assert scorer.readers[scorer.cameras["gate"].reader].key == reader.key_file.public_key
    assert reader.scorer_key == scorer.key_file.public_key
    assert reader.scorer == ("192.0.2.1", 9181)
    assert repr(scorer).count("key_file=***") == repr(reader).count("key_file=***") == 1


@pytest.mark.parametrize(
    ("role", "original_text", "replacement_text", "expected_message"),
    [
        ("scorer", READER_PUBLIC_KEY, READER_SECRET_KEY, ":5: readers.north.key: this is a secret key"),
        ("scorer", READER_PUBLIC_KEY, READER_PUBLIC_KEY[:-1], "the whole line"),
        ("scorer", READER_PUBLIC_KEY, SCORER_PUBLIC_KEY, ":4: readers.north: the scorer has this key too"),
        ("scorer", "reader: north", "reader: south", ":7: cameras.gate: its `reader` is not under `readers`"),
        ("scorer", "reader: north", "url: rtsp://h/a", "unknown key `url`"),
        ("scorer", "key_file: secrets/scorer.key", "", "`key_file` is missing"),
        ("reader", "secrets/reader.key", READER_SECRET_KEY, "not a key"),
        ("reader", "secrets/reader.key", "scorer.yaml", "is not a secret key"),
        ("reader", SCORER_PUBLIC_KEY, READER_PUBLIC_KEY, ":2: scorer_key: this is the reader's own key"),
        ("reader", "scorer_key:", "#", "`scorer_key` is missing"),
        ("reader", "192.0.2.1:9181", "192.0.2.1", "the port of its `listen`"),
        ("reader", "192.0.2.1:9181", "0.0.0.0:9181", "the scorer's address"),
    ],
    ids=lambda value: value[:12],  # The keys are random, and test IDs must be the same in every worker.
)
def test_load_error_names_the_mistake_and_no_secret(
    config_paths, role, original_text, replacement_text, expected_message
):
    config_paths[role].write_text(CONFIG_TEXTS[role].replace(original_text, replacement_text))
    with pytest.raises(UserError) as raised:
        load_any_config(config_paths[role])
    assert expected_message in str(raised.value)
    assert READER_SECRET_KEY[-20:] not in str(raised.value)


def test_config_of_another_command_names_that_command(config_paths):
    with pytest.raises(UserError, match="for `slda-monitor scorer`"):
        load_config(StandaloneConfig, config_paths["scorer"])
    with pytest.raises(UserError, match="for `slda-monitor reader`"):
        load_daemon_config(config_paths["reader"])


def test_group_readable_key_is_rejected_unless_it_is_a_systemd_credential(config_paths, tmp_path, monkeypatch):
    key_path = tmp_path / "secrets" / "reader.key"
    key_path.chmod(0o640)
    with pytest.raises(UserError, match="chmod 600"):
        load_any_config(config_paths["reader"])
    key_path.rename(key_path.with_name("secrets_reader.key"))
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(key_path.parent))
    assert load_any_config(config_paths["reader"]).key_file == SECRET_KEYS["reader"]
