"""The arguments of reader processes. They are sent to the supervisor as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from detectors.factory import create_detector
from detectors.yolox.weights import find_weights
from monitor.config.curve_keys import ReaderKeys
from monitor.transport.sockets import format_tcp_endpoint
from monitor.video.streams import StreamSource

if TYPE_CHECKING:  # The schema imports pydantic, which the supervisor and the readers do not need.
    from monitor.config.schema import ReaderConfig, StreamConfig


@dataclass(frozen=True)
class ReaderSpec:
    """The arguments of one reader process. The reader is restarted when they change.

    Attributes:
        source: The camera's stream, including its credentials.
        detector_name: The detector to run.
        weights_path: The absolute path of the detector's weights, or None if it needs none.
    """

    source: StreamSource
    detector_name: str
    weights_path: str | None


@dataclass(frozen=True)
class ScorerAddress:
    """How readers connect to the scorer.

    Attributes:
        endpoint: The scorer's ZeroMQ endpoint.
        keys: None for the daemon's own readers, which use a Unix socket.
    """

    endpoint: str
    keys: ReaderKeys | None = None


class ReaderAssignment(NamedTuple):
    """The complete desired state of a supervisor: the scorer, and the `ReaderSpec` of each camera by name."""

    scorer_address: ScorerAddress
    reader_specs: dict[str, ReaderSpec]


def build_reader_specs(
    cameras: Mapping[str, StreamConfig], detector_by_camera: Mapping[str, str], weights_path: Path | None
) -> dict[str, ReaderSpec]:
    """Return the `ReaderSpec` of each camera, by name.

    Args:
        cameras: The stream settings of each camera, by name.
        detector_by_camera: The name of each camera's detector.
        weights_path: The configured YOLOX weights. None selects the default locations.

    Raises:
        DetectorError: A camera uses YOLOX, and its weights cannot be loaded.
    """
    yolox_weights_path = None
    if "yolox" in detector_by_camera.values():
        weights_path = find_weights(weights_path).absolute()
        create_detector("yolox", weights_path)  # Report invalid weights now, before any reader is restarted.
        yolox_weights_path = str(weights_path)
    reader_specs = {}
    for camera_name, camera_config in cameras.items():
        detector_name = detector_by_camera[camera_name]
        reader_specs[camera_name] = ReaderSpec(
            source=StreamSource.from_config(camera_config),
            detector_name=detector_name,
            weights_path=yolox_weights_path if detector_name == "yolox" else None,
        )
    return reader_specs


def build_reader_assignment(config: ReaderConfig) -> ReaderAssignment:
    """Return the assignment for the `reader` command, whose scorer is a separate service.

    Raises:
        DetectorError: A camera uses YOLOX, and its weights cannot be loaded.
    """
    keys = ReaderKeys(config.key_file, config.scorer_key)
    scorer_address = ScorerAddress(format_tcp_endpoint(*config.scorer), keys)
    detector_by_camera = {name: camera.detector or config.detector for name, camera in config.cameras.items()}
    return ReaderAssignment(scorer_address, build_reader_specs(config.cameras, detector_by_camera, config.weights))
