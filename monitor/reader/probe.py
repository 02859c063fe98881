"""Test a camera for a few seconds, for the `check` command."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from detectors.base import Detector
from monitor.common.errors import UserError
from monitor.video.annotation import render_annotated_jpeg
from monitor.video.decoder import Decoder
from monitor.video.frame import Frame
from monitor.video.packet_source import demux_with_timestamps
from monitor.video.streams import StreamSource, open_source
from monitor.vision.frame_analyzer import FrameAnalyzer, Observation
from monitor.vision.quality.orientation import suggest_rotation

PROBE_DURATION_S = 4.0
KEYFRAME_TIMEOUT_S = 65.0

_MIN_MEASURED_DURATION_S = 1e-3  # Prevents a division by zero if only one frame was decoded.


@dataclass(frozen=True)
class ProbeResult:
    """The outcome of a successful probe.

    Attributes:
        summary: The resolution, frame rate, number of people and image status, for the user.
        jpeg: The frame with the most people, with their boxes.
    """

    summary: str
    jpeg: bytes


def probe_camera(source: StreamSource, detector: Detector) -> ProbeResult:
    """Analyze the first `PROBE_DURATION_S` of `source` with `detector`.

    Raises:
        UserError: The source cannot be opened, or no frame was decoded within `KEYFRAME_TIMEOUT_S`.
    """
    analyzer = FrameAnalyzer(detector)
    frame_times_s = []
    best_frame: Frame | None = None
    best_observation: Observation | None = None
    max_row_count = 0
    for frame in _decode_frames(source):
        frame_times_s.append(frame.time_s)
        observation = analyzer.analyze_frame(frame)
        if observation is not None and len(observation.rows) >= max_row_count:
            best_frame = frame
            best_observation = observation
            max_row_count = len(observation.rows)
        if frame.time_s - frame_times_s[0] >= PROBE_DURATION_S:
            break
    if best_frame is None or best_observation is None:
        raise UserError(f"{source.url} sent no frame that can be decoded. Shorten its keyframe interval.")

    duration_s = max(frame_times_s[-1] - frame_times_s[0], _MIN_MEASURED_DURATION_S)
    fps = (len(frame_times_s) - 1) / duration_s
    width, height = best_frame.source_size
    status_message = best_observation.image_status.message
    summary = f"{width}x{height} at {fps:.0f} fps; people found: {max_row_count}. {status_message}"
    correction_degrees = suggest_rotation(best_frame, detector)
    if correction_degrees:
        rotation_degrees = (source.rotation_degrees + correction_degrees) % 360
        summary += f" People are not upright in the image. Set `rotate: {rotation_degrees}`."
    return ProbeResult(summary, render_annotated_jpeg(best_frame, best_observation.rows["box"]))


def _decode_frames(source: StreamSource) -> Iterator[Frame]:
    with open_source(source) as container:
        packets = demux_with_timestamps(container, source)
        decoder = Decoder(container, source.rotation_degrees)
        deadline_s = time.monotonic() + KEYFRAME_TIMEOUT_S
        for packet in packets:
            yield from decoder.decode_packet(packet)
            if time.monotonic() > deadline_s:
                return
