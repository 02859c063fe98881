"""Measurement of how long a live source has sent packets without producing a frame."""

from monitor.video.packet_source import ReceivedPacket
from monitor.video.streams import READ_TIMEOUT_S


class DecodeProgress:
    """The input since the last decoded frame. It persists across reconnections.

    Attributes:
        undecoded_s: The time for which packets have arrived. Time without packets is excluded.
        keyframe_count: The number of keyframes among those packets.
        error: The reason for which the decoder rejects the stream, if it gave one.
    """

    def __init__(self) -> None:
        self.undecoded_s = 0.0
        self.keyframe_count = 0
        self.error: str | None = None
        self._previous_packet_monotonic_s: float | None = None

    def record_packet(self, received_packet: ReceivedPacket) -> None:
        """Record a packet that is about to be decoded."""
        if self._previous_packet_monotonic_s is not None:
            interval_s = received_packet.received_monotonic_s - self._previous_packet_monotonic_s
            if 0 < interval_s < READ_TIMEOUT_S:
                self.undecoded_s += interval_s
        self._previous_packet_monotonic_s = received_packet.received_monotonic_s
        self.keyframe_count += received_packet.packet.is_keyframe

    def record_frame(self) -> None:
        """Record that the decoder produced a frame."""
        self.undecoded_s = 0.0
        self.keyframe_count = 0
        self.error = None
