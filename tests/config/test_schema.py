"""Config models that Python code constructs."""

import pytest

from monitor.config.schema import CameraConfig, HttpConfig, ZoneConfig, format_validation_error
from monitor.config.secrets import Secret
from monitor.config.urls import Address


@pytest.mark.parametrize(
    "settings",
    [{"password": "c4nary"}, {"password": Secret("c4nary")}, {"rotate": "90"}, {"pasword": "c4nary"}],
    ids=["unwrapped secret", "no username", "text for a number", "unknown key"],
)
def test_constructor_rejects_invalid_settings_without_printing_them(settings):
    with pytest.raises(ValueError) as raised:
        CameraConfig(url=Address("rtsp://127.0.0.1/c4nary"), **settings)
    assert "c4nary" not in f"{raised.value} {raised.value!r}"


def test_config_is_immutable():
    with pytest.raises(ValueError, match="frozen"):
        HttpConfig().listen = ("127.0.0.1", 0)


def test_format_validation_error_returns_only_the_message():
    with pytest.raises(ValueError) as raised:
        ZoneConfig(action="ignore", area=((0, 0), (1, 1)))
    assert format_validation_error(raised.value) == "`area` is 3 to 64 corners, such as [[0, 0], [0.5, 0], [0.5, 1]]"
    assert format_validation_error(ValueError("plain message")) == "plain message"
