"""Runs the vision pipeline on a video file in the same way as a reader process."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from detectors.base import Detector
from detectors.factory import create_detector
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import View
from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.video.frame import Frame
from monitor.vision.frame_analyzer import FrameAnalyzer, Observation


def analyze_video(
    path: Path,
    detector: str | Detector = "motion",
    reference_view: View | None = None,
    allow_idle_decoding: bool = True,
) -> Iterator[tuple[Frame, Observation]]:
    """Yield each analyzed frame of the video at `path`, with its observation.

    Args:
        path: The video file.
        detector: A detector, or the name of a built-in one.
        reference_view: Passed to `FrameAnalyzer`.
        allow_idle_decoding: Whether the decoder may skip packets while the analyzer is idle.
    """
    if isinstance(detector, str):
        detector = create_detector(detector)
    analyzer = FrameAnalyzer(detector, reference_view=reference_view)
    with open_video(path) as container:
        decoder = Decoder(container)
        for packet in container.demux(decoder.stream):
            for frame in decoder.decode_packet(packet, allow_idle_decoding and analyzer.is_idle):
                observation = analyzer.analyze_frame(frame)
                if observation is not None:
                    yield frame, observation


def collect_status_changes(path: Path, **options: Any) -> list[tuple[ImageStatus, float]]:
    """Return (status, start time in seconds) for each run of one image status. `options` go to `analyze_video`."""
    changes: list[tuple[ImageStatus, float]] = []
    for frame, observation in analyze_video(path, **options):
        if not changes or changes[-1][0] is not observation.image_status:
            changes.append((observation.image_status, frame.time_s))
    return changes


def collect_statuses(path: Path, **options: Any) -> list[ImageStatus]:
    """Return the result of `collect_status_changes` without the times."""
    return [status for status, _ in collect_status_changes(path, **options)]
