"""Sample a bounded number of views from a file of unknown length."""

from dataclasses import dataclass

from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import View
from monitor.video.frame import Frame
from monitor.vision.quality.view_change import compute_view


@dataclass(frozen=True)
class ViewSamplingParameters:
    """Parameters of `ViewSampler`.

    Attributes:
        initial_interval_s: Time between two samples at the start of a file.
        max_sample_count: At this count, every second sample is dropped and the interval is doubled.
    """

    initial_interval_s: float = 0.25
    max_sample_count: int = 32


DEFAULT_PARAMETERS = ViewSamplingParameters()


class ViewSampler:
    """Keeps evenly spaced views of the frames that allow tracking. The first frame is always sampled.

    Attributes:
        samples: The time in seconds and the view of each sampled frame.
    """

    def __init__(self, parameters: ViewSamplingParameters = DEFAULT_PARAMETERS) -> None:
        self.samples: list[tuple[float, View]] = []
        self._max_sample_count = parameters.max_sample_count
        self._interval_s = parameters.initial_interval_s

    def add_frame(self, frame: Frame, time_s: float, status: ImageStatus, is_new_view: bool) -> None:
        """Sample `frame` if the interval has elapsed, or if the camera has just settled on a new view."""
        if self.samples:
            is_due = is_new_view or time_s - self.samples[-1][0] >= self._interval_s
            if not (is_due and status.allows_tracking):
                return
        self.samples.append((time_s, compute_view(frame)))
        if len(self.samples) == self._max_sample_count:
            self.samples = self.samples[1::2]
            self._interval_s *= 2
