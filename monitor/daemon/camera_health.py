"""Derives a camera's health from its reader's messages and from their absence, and raises camera alerts."""

from monitor.alerts.fault_debouncer import FaultDebouncer
from monitor.alerts.lifecycle import ActiveAlerts
from monitor.common.clock import Now
from monitor.daemon.stream_faults import STREAM_FAULT_STATES, CameraFault, StreamFaultDetector
from monitor.measurements.image_status import ImageStatus
from monitor.transport.messages import FrameResult, Heartbeat

SILENCE_TIMEOUT_S = 5.0
"""A reader that sends no message for this long is silent."""

DOWN_ALERT_DELAY_S = 30.0
"""Long enough that a camera's reboot raises no alert."""

_USABLE_IMAGE_STATUSES = (ImageStatus.OK, ImageStatus.NOISY, ImageStatus.SLOW)
_REMOTE_SILENCE_DETAIL = "The reader is silent. Check the network, and the log of `slda-monitor reader` on its machine."
_LOCAL_SILENCE_DETAIL = "The reader is silent. Check whether the machine is overloaded or out of memory."


class CameraHealth:
    """The connection state and image status of one camera.

    Attributes:
        reconnect_timeout_s: How long a remote reader buffers the messages that it cannot send. 0 for a local reader.
        last_frame_time_s: The stream time of the last frame, if any.
        frame_age_s: The largest age of a frame on arrival between the last two heartbeats.
    """

    def __init__(self, active_alerts: ActiveAlerts, reconnect_timeout_s: float, now: Now) -> None:
        self.reconnect_timeout_s = reconnect_timeout_s
        self.last_frame_time_s: float | None = None
        self.frame_age_s = 0.0
        self._max_age_since_heartbeat_s = 0.0
        self._image_status = ImageStatus.OK
        self._last_heartbeat: Heartbeat | None = None
        self._last_message_monotonic_s = now.monotonic_s
        self._last_up_monotonic_s = now.monotonic_s
        self._has_been_up = False
        self._stream_faults = StreamFaultDetector()
        self._active_alerts = active_alerts
        # The key is the camera state, and the observation is its Unix time.
        self._fault_debouncer = FaultDebouncer[str, float]()

    def handle_heartbeat(self, heartbeat: Heartbeat, analysed_count: int, shed_count: int, now: Now) -> None:
        """Record a heartbeat, with the numbers of frames analysed and dropped since the previous one."""
        self._stream_faults.handle_heartbeat(heartbeat, analysed_count, shed_count)
        self._last_heartbeat = heartbeat
        self._last_message_monotonic_s = now.monotonic_s
        self.frame_age_s = max(heartbeat.max_frame_age_s, self._max_age_since_heartbeat_s)
        self._max_age_since_heartbeat_s = 0.0
        if heartbeat.is_up:
            self._last_up_monotonic_s = now.monotonic_s
            self._has_been_up = True

    def handle_frame(self, frame: FrameResult, now: Now) -> None:
        """Record a frame. After a network outage, frames may arrive before any heartbeat."""
        self.last_frame_time_s = frame.time_s
        self._image_status = frame.image_status
        self._max_age_since_heartbeat_s = max(self._max_age_since_heartbeat_s, frame.age_s)
        self._last_message_monotonic_s = now.monotonic_s
        self._last_up_monotonic_s = now.monotonic_s

    def is_up(self, now: Now) -> bool:
        """Return whether video is arriving."""
        heartbeat = self._last_heartbeat
        if heartbeat is None or not heartbeat.is_up:
            return False
        return now.monotonic_s - self._last_message_monotonic_s < SILENCE_TIMEOUT_S

    def allows_learning(self, now: Now) -> bool:
        """Return False while the reader is overloaded or the stream does not decode."""
        return not self.is_up(now) or self._stream_faults.allows_learning()

    def is_observing(self, now: Now) -> bool:
        """Return whether a person in view would now be tracked and recorded."""
        return self.is_up(now) and self.allows_learning(now) and self._image_status in _USABLE_IMAGE_STATUSES

    def is_awaiting_reconnect(self, now: Now) -> bool:
        """Return whether the reader is silent, but may still deliver all the frames that it has buffered."""
        return SILENCE_TIMEOUT_S <= now.monotonic_s - self._last_message_monotonic_s < self.reconnect_timeout_s

    def get_fault(self, now: Now) -> CameraFault | None:
        """Return the current fault, or None if the camera works."""
        if not self.is_up(now):
            return self._get_connection_fault(now)
        stream_fault = self._stream_faults.get_fault()
        if stream_fault or self._image_status == ImageStatus.OK:
            return stream_fault
        return CameraFault(self._image_status.value, self._image_status.message)

    def update_alerts(self, now: Now) -> None:
        """Start an alert for a new fault, and end those of faults that have recovered."""
        fault = self.get_fault(now)
        if fault and self._should_alert(fault.state, now):
            self._fault_debouncer.record_observation(fault.state, now.monotonic_s, now.unix_time_s)
            self._active_alerts.start_alert(
                fault.state,
                now.unix_time_s,
                start_s=round(self.last_frame_time_s or 0, 3),
                reason=fault.detail,
                cause=fault.state,
            )
        self.end_recovered_alerts(now.monotonic_s)

    def end_recovered_alerts(self, monotonic_s: float) -> None:
        """End each alert whose fault has been absent for the recovery timeout. `math.inf` ends all of them."""
        for state, last_unix_time_s in self._fault_debouncer.pop_recovered(monotonic_s):
            alert = self._active_alerts.get_alert(state)
            duration_s = max(0, last_unix_time_s - alert.start_utc.timestamp())
            self._active_alerts.end_alert(state, last_unix_time_s, end_s=round((alert.start_s or 0) + duration_s, 3))

    def _get_connection_fault(self, now: Now) -> CameraFault:
        heartbeat = self._last_heartbeat
        is_silent = now.monotonic_s - self._last_message_monotonic_s >= SILENCE_TIMEOUT_S
        if is_silent and self.reconnect_timeout_s:
            return CameraFault("down", _REMOTE_SILENCE_DETAIL)
        if heartbeat:
            if is_silent:
                return CameraFault("down", _LOCAL_SILENCE_DETAIL)
            if heartbeat.has_ended:
                return CameraFault("ended", "The file has been played to its end.")
            if heartbeat.error_message:
                return CameraFault("down", heartbeat.error_message)
        if self._has_been_up or self._has_down_delay_elapsed(now):
            return CameraFault("down", "No video is arriving.")
        return CameraFault("connecting", "Connecting.")

    def _should_alert(self, state: str, now: Now) -> bool:
        if state == "down":
            return self._has_down_delay_elapsed(now) or state in self._fault_debouncer
        return state in STREAM_FAULT_STATES or (state == self._image_status and self._image_status.is_fault)

    def _has_down_delay_elapsed(self, now: Now) -> bool:
        return now.monotonic_s - self._last_up_monotonic_s >= DOWN_ALERT_DELAY_S
