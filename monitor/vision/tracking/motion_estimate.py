"""The velocity estimate of one track."""

from dataclasses import dataclass
from math import exp

from detectors.boxes import ZERO_VECTOR, Vector


@dataclass(frozen=True, slots=True)
class MotionEstimateParameters:
    """Parameters of `MotionEstimate`.

    Attributes:
        velocity_time_constant_s: Time constant of `velocity`.
        smoothed_velocity_time_constant_s: Time constant of `smoothed_velocity`.
    """

    velocity_time_constant_s: float = 0.3
    smoothed_velocity_time_constant_s: float = 1.0


PARAMETERS = MotionEstimateParameters()


def compute_smoothing_weight(elapsed_s: float, time_constant_s: float) -> float:
    """Return the weight of a new sample in an exponential moving average whose last sample is `elapsed_s` old."""
    return 1 - exp(-elapsed_s / time_constant_s)


@dataclass(slots=True)
class MotionEstimate:
    """Exponential moving averages of a track's velocity, and the time at which its pixels last changed.

    Attributes:
        last_motion_time_s: Timestamp of the last frame with motion inside the track's box.
        has_sustained_motion: Whether the frame before that one also had motion. A single change may be a clock overlay.
        velocity: In pixels per second.
        smoothed_velocity: The same with a longer time constant. It predicts the position during an occlusion.
        measured_duration_s: Total duration of the measurements in the averages.
    """

    last_motion_time_s: float
    has_sustained_motion: bool = False
    velocity: Vector = ZERO_VECTOR
    smoothed_velocity: Vector = ZERO_VECTOR
    measured_duration_s: float = 0.0

    def record_motion(self, time_s: float, previous_frame_time_s: float, *, follows_idle_gap: bool) -> None:
        """Record motion in the frame at `time_s`. `follows_idle_gap` is True if static frames were skipped."""
        self.has_sustained_motion = self.last_motion_time_s == previous_frame_time_s and not follows_idle_gap
        self.last_motion_time_s = time_s

    def add_measurement(self, velocity: Vector, elapsed_s: float) -> None:
        """Add a `velocity` in pixels per second that was measured over `elapsed_s`."""
        self.measured_duration_s += elapsed_s
        min_weight = elapsed_s / self.measured_duration_s  # The first samples form an arithmetic mean.
        weight = compute_smoothing_weight(elapsed_s, PARAMETERS.velocity_time_constant_s)
        self.velocity = self.velocity.interpolate_towards(velocity, max(min_weight, weight))
        weight = compute_smoothing_weight(elapsed_s, PARAMETERS.smoothed_velocity_time_constant_s)
        self.smoothed_velocity = self.smoothed_velocity.interpolate_towards(velocity, max(min_weight, weight))

    def set_velocity(self, velocity: Vector) -> None:
        """Set both averages to `velocity`."""
        self.velocity = velocity
        self.smoothed_velocity = velocity

    def restart_estimate(self, initial_velocity: Vector) -> None:
        """Discard all measurements, and use `initial_velocity` until the next one."""
        self.set_velocity(initial_velocity)
        self.measured_duration_s = 0.0
