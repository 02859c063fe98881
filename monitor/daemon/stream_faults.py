"""Detects a stream whose packets arrive but are not analysed: the reader is overloaded, or nothing decodes."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from monitor.transport.messages import Heartbeat

OVERLOADED_STATE = "overloaded"
UNDECODABLE_STATE = "undecodable"
STREAM_FAULT_STATES = (OVERLOADED_STATE, UNDECODABLE_STATE)

_OVERLOADED_DETAIL = (
    "The reader is overloaded and drops most frames, so events may be missed. Learning is paused. "
    "Use the camera's substream, or run fewer cameras on this machine."
)
_FAILED_KEYFRAMES_DETAIL = (
    "Packets arrive but none can be decoded, so nothing is analysed. "
    "Set the camera to H.264 or H.265 without stream encryption, and check the network."
)
_NO_KEYFRAME_DETAIL = (
    "Packets arrive but none was decoded in {timeout_s:.0f} s, so nothing is analysed. "
    "Shorten the camera's keyframe interval, and disable stream encryption."
)


class CameraFault(NamedTuple):
    """A camera state other than `learning` or `watching`, with its description for the user."""

    state: str
    detail: str


@dataclass(frozen=True)
class StreamFaultParameters:
    """The limits for stream faults. A reader sends one heartbeat per second.

    Attributes:
        window_heartbeat_count: The length of the window in which overloaded heartbeats are counted.
        overload_start_count: An overload starts at this many overloaded heartbeats in the window.
        overload_end_count: It ends at this many.
        min_analysed_frame_count: A heartbeat with this many analysed frames is not overloaded. 7 is nominal.
        decode_timeout_s: A longer time without a decoded frame is abnormal. An idle scene yields one every 5 s.
        min_failed_keyframe_count: After `decode_timeout_s`, this many failed keyframes are a fault.
        max_keyframe_interval_s: This long without a decoded frame is a fault even if no keyframe has failed.
    """

    window_heartbeat_count: int = 30
    overload_start_count: int = 15
    overload_end_count: int = 3
    min_analysed_frame_count: int = 6
    decode_timeout_s: float = 15.0
    min_failed_keyframe_count: int = 2
    max_keyframe_interval_s: float = 120.0


DEFAULT_STREAM_FAULT_PARAMETERS = StreamFaultParameters()


class StreamFaultDetector:
    """Derives the `overloaded` and `undecodable` states of one camera from its reader's heartbeats."""

    def __init__(self, parameters: StreamFaultParameters = DEFAULT_STREAM_FAULT_PARAMETERS) -> None:
        self._parameters = parameters
        self._overload_samples: deque[bool] = deque([False], maxlen=parameters.window_heartbeat_count)
        self._is_overloaded = False
        self._is_decoding = True
        self._decode_fault_detail: str | None = None

    def handle_heartbeat(self, heartbeat: Heartbeat, analysed_count: int, shed_count: int) -> None:
        """Record one heartbeat.

        Args:
            heartbeat: The heartbeat.
            analysed_count: Frames analysed since the previous heartbeat.
            shed_count: Frames dropped since the previous heartbeat.
        """
        parameters = self._parameters
        is_shedding = shed_count > analysed_count and analysed_count < parameters.min_analysed_frame_count
        self._overload_samples.append(is_shedding)
        overload_count = sum(self._overload_samples)
        if overload_count >= parameters.overload_start_count:
            self._is_overloaded = True
        elif overload_count <= parameters.overload_end_count:
            self._is_overloaded = False
        self._is_decoding = heartbeat.undecoded_duration_s < parameters.decode_timeout_s
        self._decode_fault_detail = self._describe_decode_fault(heartbeat)

    def get_fault(self) -> CameraFault | None:
        """Return the current fault, or None if frames are being analysed."""
        if self._decode_fault_detail:
            return CameraFault(UNDECODABLE_STATE, self._decode_fault_detail)
        if self._is_overloaded:
            return CameraFault(OVERLOADED_STATE, _OVERLOADED_DETAIL)
        if not self._is_decoding:
            return CameraFault("connecting", "Waiting for a keyframe.")
        return None

    def allows_learning(self) -> bool:
        """Return False during any fault, and during an overload that is still too short to report."""
        return self.get_fault() is None and not self._overload_samples[-1]

    def _describe_decode_fault(self, heartbeat: Heartbeat) -> str | None:
        parameters = self._parameters
        if heartbeat.is_up and heartbeat.error_message:
            return heartbeat.error_message
        has_timed_out = heartbeat.undecoded_duration_s >= parameters.decode_timeout_s
        if has_timed_out and heartbeat.failed_keyframe_count >= parameters.min_failed_keyframe_count:
            return _FAILED_KEYFRAMES_DETAIL
        if heartbeat.undecoded_duration_s >= parameters.max_keyframe_interval_s:
            return _NO_KEYFRAME_DETAIL.format(timeout_s=parameters.max_keyframe_interval_s)
        return None
