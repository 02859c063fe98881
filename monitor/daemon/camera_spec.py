"""Resolves and validates each camera's settings, before any of them is applied."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache, cached_property
from typing import get_args

from monitor.common.errors import UserError
from monitor.config.curve_keys import PublicKey
from monitor.config.schema import (
    CameraConfig,
    CameraScoringConfig,
    DetectorName,
    RemoteCameraConfig,
    ScorerConfig,
    StandaloneConfig,
    ZoneConfig,
)
from monitor.learning.track_recorder import RecorderSettings
from monitor.model.camera_model import CameraModel
from monitor.model.serialization import load_model
from monitor.reader.spec import ReaderSpec, build_reader_specs
from monitor.transport.authentication import ReaderPermissions
from monitor.transport.messages import SEND_BUFFER_DURATION_S
from monitor.video.streams import StreamSource

RECONNECT_MARGIN_S = 15.0
"""The time that a remote reader needs to reconnect after the network has recovered."""


@dataclass(frozen=True)
class CameraSpec:
    """One camera's settings, with defaults resolved and its model loaded.

    Attributes:
        camera_config: The camera's section of the config.
        reader_spec: The arguments of its reader.
        model: The model from the config. Without one, the camera learns its own.
        false_alerts_per_day: The false-alert budget.
        timezone: The time zone of schedules and hourly counts. None is the system's.
        reconnect_timeout_s: How long a remote reader may be silent and still deliver all of its frames. 0 if local.
    """

    camera_config: CameraConfig | RemoteCameraConfig
    reader_spec: ReaderSpec
    model: CameraModel | None
    false_alerts_per_day: float
    timezone: tzinfo | None
    reconnect_timeout_s: float = 0.0

    @cached_property
    def restart_key(self) -> tuple[ReaderSpec, str | None]:
        """A config reload restarts the camera only if this value changes."""
        return self.reader_spec, self.model.id if self.model else None

    @property
    def detector_name(self) -> str:
        """The detector that the reader runs."""
        return self.reader_spec.detector_name

    @property
    def zones(self) -> dict[str, ZoneConfig]:
        """The zones of the config file, by name."""
        return self.camera_config.zones

    def to_recorder_settings(self) -> RecorderSettings:
        """Return the settings that `TrackRecorder` needs."""
        source_url = self.camera_config.url
        return RecorderSettings(
            detector_name=self.detector_name,
            fixed_model=self.model,
            is_file_source=source_url.is_file,
            timezone=self.timezone,
            false_alerts_per_day=self.false_alerts_per_day,
        )


def build_camera_specs(config: StandaloneConfig | ScorerConfig) -> dict[str, CameraSpec]:
    """Load the models and weights that `config` names, and return each camera's spec by name.

    Raises:
        UserError: A model cannot be loaded, or conflicts with the camera's detector.
        DetectorError: The detector's weights cannot be loaded.
    """
    load_model_once = cache(load_model)
    models = {name: load_model_once(camera.model) if camera.model else None for name, camera in config.cameras.items()}
    detector_by_camera = {
        name: _resolve_detector(name, camera, models[name], config.detector) for name, camera in config.cameras.items()
    }
    if isinstance(config, StandaloneConfig):
        reader_specs = build_reader_specs(config.cameras, detector_by_camera, config.weights)
        reconnect_timeout_s = 0.0
    else:
        reader_specs = {
            name: ReaderSpec(StreamSource(camera.url), detector_by_camera[name], None)
            for name, camera in config.cameras.items()
        }
        reconnect_timeout_s = SEND_BUFFER_DURATION_S + RECONNECT_MARGIN_S
    return {
        name: CameraSpec(
            camera_config=camera,
            reader_spec=reader_specs[name],
            model=models[name],
            false_alerts_per_day=camera.false_alerts_per_day or config.false_alerts_per_day,
            timezone=config.timezone,
            reconnect_timeout_s=reconnect_timeout_s,
        )
        for name, camera in config.cameras.items()
    }


def build_reader_permissions(
    config: ScorerConfig, camera_specs: Mapping[str, CameraSpec]
) -> dict[PublicKey, ReaderPermissions]:
    """Return the cameras that each remote reader may send, with their detectors, by the reader's public key."""
    detectors_by_reader: dict[str, dict[str, str]] = {reader_name: {} for reader_name in config.readers}
    for camera_name, camera in config.cameras.items():
        detectors_by_reader[camera.reader][camera_name] = camera_specs[camera_name].detector_name
    return {
        reader.key: ReaderPermissions(reader_name, detectors_by_reader[reader_name])
        for reader_name, reader in config.readers.items()
    }


def _resolve_detector(
    camera_name: str, camera: CameraScoringConfig, model: CameraModel | None, default_detector_name: str
) -> str:
    if model is None:
        return camera.detector or default_detector_name
    if model.detector == "tracks":
        raise UserError(f"{camera.model}: trained on track files, so it cannot score video. Train a model on video.")
    if model.detector not in get_args(DetectorName):
        raise UserError(f'{camera.model}: made with the detector "{model.detector}", which only the library can run.')
    if camera.detector not in (None, model.detector):
        raise UserError(
            f"{camera.model}: made with the {model.detector} detector, but {camera_name} sets {camera.detector}. "
            "Remove that setting."
        )
    return model.detector
