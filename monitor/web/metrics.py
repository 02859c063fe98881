"""Converts the daemon's status to Prometheus metrics.

Every label value is a constant or a name that the user has defined, so the number of series is bounded.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.daemon.status import CAMERA_STATES, CameraStatus, DaemonStatus, ReceiverStatus

_NAMESPACE = "slda"

type _Sample = tuple[tuple[str, ...], float | None]
"""Label values and a value. A sample whose value is None is omitted."""


class _CameraMetric(NamedTuple):
    """A metric with one sample for each camera."""

    name: str
    help_text: str
    get_value: Callable[[CameraStatus], float | None]


class _LabelledCameraMetric(NamedTuple):
    """A metric with one sample for each camera and each value of a second label."""

    name: str
    help_text: str
    label_name: str
    get_values: Callable[[CameraStatus], Mapping[str, float]]


_CAMERA_METRICS = (
    _CameraMetric("camera_up", "Whether video is arriving.", lambda camera: camera.is_up),
    _CameraMetric("camera_armed", "Whether the camera raises alerts about people.", lambda camera: camera.is_armed),
    _CameraMetric(
        "learning_progress",
        "Progress towards the first model, from 0 to 1.",
        lambda camera: camera.learning.progress if camera.learning else 1,
    ),
    _CameraMetric(
        "frame_age_seconds",
        "The maximum time from a frame's arrival to the end of its analysis, over the last second.",
        lambda camera: camera.frame_age_s,
    ),
    _CameraMetric("tracks", "People in view.", lambda camera: camera.track_count),
    _CameraMetric(
        "score",
        "The highest score of the last minute. Absent if no track was scored.",
        lambda camera: camera.peak_score,
    ),
    _CameraMetric("threshold", "The score that raises an alert.", lambda camera: camera.threshold),
    _CameraMetric(
        "threshold_correction",
        "The part of the threshold that was added because the camera alerted too often.",
        lambda camera: camera.threshold_correction,
    ),
    _CameraMetric("frames_analysed_total", "Frames that were analysed.", lambda camera: camera.totals.analysed_frames),
    _CameraMetric(
        "frames_shed_total",
        "Frames that were dropped because the reader was behind.",
        lambda camera: camera.totals.shed_frames,
    ),
    _CameraMetric(
        "frames_damaged_total",
        "Frames that were lost or could not be decoded.",
        lambda camera: camera.totals.damaged_frames,
    ),
    _CameraMetric("connections_total", "Connections opened to the camera.", lambda camera: camera.totals.connections),
    _CameraMetric(
        "reader_restarts_total", "Restarts of the reader process.", lambda camera: camera.totals.reader_restarts
    ),
)

_LABELLED_CAMERA_METRICS = (
    _LabelledCameraMetric(
        "camera_state",
        "1 for the camera's current state, and 0 for the others.",
        "state",
        lambda camera: {state: state == camera.state for state in CAMERA_STATES},
    ),
    _LabelledCameraMetric(
        "stage_seconds_total",
        "Time spent in each stage.",
        "stage",
        lambda camera: {
            "decode": camera.totals.decode_s,
            "analyse": camera.totals.analyse_s,
            "score": camera.totals.score_s,
        },
    ),
    _LabelledCameraMetric("alerts_total", "Alerts raised.", "kind", lambda camera: camera.alert_counts),
    _LabelledCameraMetric(
        "named_alerts_total", "Alerts that matched a named behaviour.", "name", lambda camera: camera.label_alert_counts
    ),
)


class _StatusCollector(Collector):
    def __init__(self, get_status: Callable[[], DaemonStatus]) -> None:
        self._get_status = get_status

    def collect(self) -> Iterator[Metric]:
        return build_metric_families(self._get_status())


def create_registry(get_status: Callable[[], DaemonStatus]) -> CollectorRegistry:
    """Return a registry of the process metrics and the daemon's metrics. Each scrape calls `get_status` once."""
    registry = CollectorRegistry()
    registry.register(_StatusCollector(get_status))
    ProcessCollector(namespace=_NAMESPACE, registry=registry)
    return registry


def build_metric_families(status: DaemonStatus) -> Iterator[Metric]:
    """Yield all of the daemon's metrics."""
    yield from _build_camera_families(status.cameras)
    yield from _build_receiver_families(status.receivers)
    yield from _build_daemon_families(status)


def _build_camera_families(cameras: Sequence[CameraStatus]) -> Iterator[Metric]:
    samples: list[_Sample]
    for metric in _CAMERA_METRICS:
        samples = [((camera.name,), metric.get_value(camera)) for camera in cameras]
        yield _build_family(metric.name, metric.help_text, ("camera",), samples)
    for name, help_text, label_name, get_values in _LABELLED_CAMERA_METRICS:
        samples = []
        for camera in cameras:
            samples += [((camera.name, label_value), value) for label_value, value in get_values(camera).items()]
        yield _build_family(name, help_text, ("camera", label_name), samples)


def _build_receiver_families(receivers: Sequence[ReceiverStatus]) -> Iterator[Metric]:
    depth_samples = [((receiver.name,), receiver.pending_event_count) for receiver in receivers]
    yield _build_family("outbox_depth", "Events not yet delivered.", ("receiver",), depth_samples)
    delivery_samples: list[_Sample] = []
    for receiver in receivers:
        delivery_samples += [((receiver.name, outcome), count) for outcome, count in receiver.delivery_counts.items()]
    yield _build_family("deliveries_total", "Delivery attempts.", ("receiver", "result"), delivery_samples)


def _build_daemon_families(status: DaemonStatus) -> Iterator[Metric]:
    drop_samples = [((reason,), count) for reason, count in status.dropped_message_counts.items()]
    yield _build_family("messages_dropped_total", "Reader messages that were discarded.", ("reason",), drop_samples)
    unlabelled_metrics = (
        ("media_bytes", "The disk usage of snapshots and clips.", status.media_size_bytes),
        ("media_refused_total", "Snapshots and clips that could not be written.", status.refused_media_count),
        ("unsaved_events", "Events held in memory because they could not be written.", status.unsaved_event_count),
        ("config_reload_ok", "0 if the last config reload failed, and 1 otherwise.", status.is_reload_ok),
    )
    for name, help_text, value in unlabelled_metrics:
        yield _build_family(name, help_text, (), [((), value)])


def _build_family(name: str, help_text: str, label_names: tuple[str, ...], samples: Iterable[_Sample]) -> Metric:
    """Return a counter if `name` ends with `_total`, and a gauge otherwise."""
    family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = family_type(f"{_NAMESPACE}_{name}", help_text, labels=label_names)
    for label_values, value in samples:
        if value is not None:
            family.add_metric(label_values, float(value))
    return family
