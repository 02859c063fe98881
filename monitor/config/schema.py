"""The schema of the config files. Attribute names are the YAML keys, so they are a released interface."""

from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from monitor.common.text import make_slug
from monitor.config import field_types as fields
from monitor.config.field_types import ConfigSection
from monitor.config.field_types import DetectorName as DetectorName
from monitor.config.secrets import Secret
from monitor.config.urls import Address, is_loopback

MIN_ZONE_VERTICES = 3
MAX_ZONE_VERTICES = 64
MIN_SECRET_LENGTH = 8


class SettingConflictError(ValueError):
    """A setting conflicts with another one. `setting_path` holds its keys, relative to the section that raises."""

    def __init__(self, message: str, setting_path: tuple[str, ...]) -> None:
        super().__init__(message)
        self.setting_path = setting_path


def format_validation_error(error: ValueError) -> str:
    """Return a one-line message for `error`. For a pydantic error, it is the message of the first failure."""
    if isinstance(error, ValidationError):
        details = error.errors(include_input=False)[0]
        return str(details.get("ctx", {}).get("error", details["msg"]))
    return str(error)


def _get_secret_values(*secrets: Secret | None) -> list[str]:
    return [secret.value for secret in secrets if secret]


class EndpointConfig(ConfigSection):
    """A server to connect to, with its credentials and an optional trusted certificate."""

    url: Address
    username: fields.TextField | None = None
    password: fields.SecretField | None = None
    password_file: fields.SecretFileField | None = None
    certificate: fields.ReadableFileField | None = None

    @property
    def credentials(self) -> tuple[str, str] | None:
        """The username and password, or None without a username. Settings take precedence over the URL."""
        url_username, url_password = self.url.credentials or (None, "")
        username = self.username or url_username
        if username is None:
            return None
        secret = self.password or self.password_file
        return username, secret.value if secret else url_password

    @model_validator(mode="after")
    def _validate_endpoint(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("give `password` or `password_file`, not both")
        if (self.password or self.password_file) and self.username is None and not self.url.credentials:
            raise ValueError("a password needs a `username`")
        if self.certificate and not self.url.parts.scheme.endswith("s"):
            raise ValueError("`certificate` needs an encrypted URL: rtsps://, https:// or mqtts://")
        return self


class ZoneConfig(ConfigSection):
    """A polygon in which people are ignored, or in which any person raises an alert.

    Attributes:
        action: What happens to a person in the zone.
        area: The vertices as (x, y), in fractions of the frame's width and height. The default is the whole frame.
        hours: When the zone is active. Empty means always.
    """

    action: fields.ZoneActionField
    area: fields.SequenceField[fields.SequenceField[fields.FractionField]] = ((0, 0), (1, 0), (1, 1), (0, 1))
    hours: fields.ScheduleField = ()

    @model_validator(mode="after")
    def _validate_area(self) -> Self:
        has_valid_vertex_count = MIN_ZONE_VERTICES <= len(self.area) <= MAX_ZONE_VERTICES
        if not has_valid_vertex_count or any(len(vertex) != 2 for vertex in self.area):
            raise ValueError(
                f"`area` is {MIN_ZONE_VERTICES} to {MAX_ZONE_VERTICES} corners, such as [[0, 0], [0.5, 0], [0.5, 1]]"
            )
        return self


class StreamConfig(EndpointConfig):
    """The settings of a camera that its reader uses. `rotate` is in degrees clockwise."""

    url: fields.SourceField
    certificate_name: fields.TextField | None = None
    detector: fields.DetectorField | None = None
    rotate: fields.RotationField = 0


class CameraScoringConfig(ConfigSection):
    """The settings of a camera that the scorer uses. Without `model`, the camera learns its own."""

    model: fields.ReadableFileField | None = None
    detector: fields.DetectorField | None = None
    false_alerts_per_day: fields.FalseAlertRateField | None = None
    alert_hours: fields.ScheduleField = ()
    zones: fields.NamedSectionsField[ZoneConfig] = Field(default_factory=dict)


class CameraConfig(CameraScoringConfig, StreamConfig):
    """A camera that is read and scored on the same machine."""


class RemoteCameraConfig(CameraScoringConfig):
    """A camera whose reader is on another machine. `reader` is a key of `ScorerConfig.readers`."""

    reader: fields.TextField

    @property
    def url(self) -> Address:
        """A placeholder for display. Only the reader has the camera's URL."""
        return Address(f"reader://{make_slug(self.reader)}")


class ReceiverConfig(EndpointConfig):
    """A destination for alerts. `topic` applies only to MQTT, and `min_firing_s` only to Alertmanager."""

    type: fields.ReceiverTypeField
    url: fields.ReceiverUrlField
    token: fields.SecretField | None = None
    token_file: fields.SecretFileField | None = None
    topic: fields.MqttTopicField = "slda-monitor"
    min_firing_s: fields.FiringDurationField = 330

    @model_validator(mode="after")
    def _validate_receiver(self) -> Self:
        scheme = "mqtt" if self.type == "mqtt" else "http"
        if not self.url.parts.scheme.startswith(scheme):
            raise ValueError(f"the `url` of type {self.type} starts with {scheme}:// or {scheme}s://")
        tokens = _get_secret_values(self.token, self.token_file)
        if tokens and (len(tokens) > 1 or self.credentials or self.type == "mqtt"):
            raise ValueError("give one of `token`, `token_file` and `username`; MQTT takes only `username`")
        for token in tokens:
            if not token or not token.isascii() or not token.isprintable() or token != token.strip():
                raise ValueError("a token is one line of ASCII, with no space around it")
        return self


class HttpConfig(ConfigSection):
    """The HTTP server of the dashboard, the API and the metrics."""

    listen: fields.ListenAddressField = ("127.0.0.1", 9180)
    external_url: fields.ExternalUrlField | None = None
    password: fields.SecretField | None = None
    password_file: fields.SecretFileField | None = None
    token: fields.SecretField | None = None
    token_file: fields.SecretFileField | None = None
    metrics_token: fields.SecretField | None = None
    metrics_token_file: fields.SecretFileField | None = None

    @property
    def access_secrets(self) -> list[str]:
        """The configured password and token. Either one authorises any request."""
        return _get_secret_values(self.password, self.password_file, self.token, self.token_file)

    @property
    def metrics_secrets(self) -> list[str]:
        """The read-only token, if one is set. It authorises only `/metrics`."""
        return _get_secret_values(self.metrics_token, self.metrics_token_file)

    @model_validator(mode="after")
    def _validate_secrets(self) -> Self:
        if (self.password and self.password_file) or (self.token and self.token_file) or len(self.metrics_secrets) > 1:
            raise ValueError("give a password or a token in the config or in a file, not both")
        if any(len(secret.strip()) < MIN_SECRET_LENGTH for secret in self.access_secrets + self.metrics_secrets):
            raise ValueError(f"a password or token has at least {MIN_SECRET_LENGTH} characters")
        if set(self.metrics_secrets) & set(self.access_secrets):
            raise ValueError("`metrics_token` must differ from `password` and `token`, which give full access")
        host = self.listen[0]
        if not self.access_secrets and not is_loopback(host):
            raise ValueError(
                f"{host} would expose the cameras to the network. Set `http.password_file`, `http.password` "
                "or `http.token` in a config file, or listen on 127.0.0.1"
            )
        return self


class RetentionConfig(ConfigSection):
    """The maximum age of stored alerts, the quota of their snapshots and clips, and whether near misses are kept."""

    days: fields.RetentionDaysField = 30
    max_mb: fields.MegabytesField = 2000
    near_misses: fields.BooleanField = True


class DaemonConfig(ConfigSection):
    """The settings that `run` and `scorer` share. `detector` and `false_alerts_per_day` are the cameras' defaults."""

    receivers: fields.NamedSectionsField[ReceiverConfig] = Field(default_factory=dict)
    state_dir: fields.PathField = Path("state")
    http: HttpConfig = Field(default_factory=HttpConfig)
    retention: RetentionConfig = Field(default_factory=RetentionConfig)
    timezone: fields.TimeZoneField | None = None
    detector: fields.DetectorField = "yolox"
    false_alerts_per_day: fields.FalseAlertRateField = 1.0


class StandaloneConfig(DaemonConfig):
    """The config of `slda-monitor run`, which reads and scores on one machine."""

    cameras: fields.NamedSectionsField[CameraConfig] = Field(default_factory=dict)
    weights: fields.ReadableFileField | None = None


class AuthorizedReaderConfig(ConfigSection):
    """A reader that may connect to the scorer."""

    key: fields.PublicKeyField


class ScorerConfig(DaemonConfig):
    """The config of `slda-monitor scorer`. Readers connect to `listen`."""

    listen: fields.ListenAddressField
    key_file: fields.SecretKeyFileField
    readers: fields.NamedSectionsField[AuthorizedReaderConfig]
    cameras: fields.NamedSectionsField[RemoteCameraConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_readers(self) -> Self:
        key_owners = {self.key_file.public_key: "the scorer"}
        for name, reader in self.readers.items():
            if reader.key in key_owners:
                message = f"{key_owners[reader.key]} has this key too. Create a separate key for each"
                raise SettingConflictError(message, ("readers", name))
            key_owners[reader.key] = name
        for name, camera in self.cameras.items():
            if camera.reader not in self.readers:
                message = "its `reader` is not under `readers`. Add the reader, or remove the camera"
                raise SettingConflictError(message, ("cameras", name))
        return self


class ReaderConfig(ConfigSection):
    """The config of `slda-monitor reader`."""

    scorer: fields.ScorerAddressField
    scorer_key: fields.PublicKeyField
    key_file: fields.SecretKeyFileField
    cameras: fields.NamedSectionsField[StreamConfig] = Field(default_factory=dict)
    detector: fields.DetectorField = "yolox"
    weights: fields.ReadableFileField | None = None

    @model_validator(mode="after")
    def _validate_scorer_key(self) -> Self:
        if self.scorer_key == self.key_file.public_key:
            raise SettingConflictError("this is the reader's own key. Give the scorer's public key", ("scorer_key",))
        return self
