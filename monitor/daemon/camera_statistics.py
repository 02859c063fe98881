"""The counters and score statistics in a camera's status."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

import msgspec

from monitor.alerts.alert import CAMERA_ALERT_KINDS, Alert, EventType
from monitor.daemon.status import CameraTotals
from monitor.transport.messages import Heartbeat

PEAK_SCORE_WINDOW_S = 60.0
MAX_PEAK_COUNT = 1000


class ReaderTotals:
    """Accumulates a reader's counters across its restarts. The keys are the fields of `CameraTotals`."""

    def __init__(self) -> None:
        self._totals = defaultdict[str, float](float)
        self._instance_id: int | None = None
        self._last_counters: dict[str, int] = {}

    def add_heartbeat(self, instance_id: int, heartbeat: Heartbeat) -> dict[str, int]:
        """Add the increase of each counter since the previous heartbeat, and return those increases by name."""
        counters = msgspec.structs.asdict(heartbeat.counters)
        previous_counters = self._last_counters if instance_id == self._instance_id else {}
        increases = {name: value - previous_counters.get(name, 0) for name, value in counters.items()}
        for name, increase in increases.items():
            self._totals[name] += increase
        self._totals["reader_restarts"] += self._instance_id not in (None, instance_id)
        self._instance_id = instance_id
        self._last_counters = counters
        return increases

    def add_scoring_time(self, duration_s: float) -> None:
        """Add time that the scorer spent on this camera."""
        self._totals["score_s"] += duration_s

    def get_totals(self) -> CameraTotals:
        """Return the current totals."""
        return CameraTotals(**self._totals)


class AlertCounter:
    """Counts one camera's alerts by kind and by label."""

    def __init__(self) -> None:
        self._kind_counts: dict[str, int] = dict.fromkeys(CAMERA_ALERT_KINDS, 0)
        self._label_counts: Counter[str] = Counter()

    def count_event(self, event_type: EventType, alert: Alert) -> None:
        """Count `alert` by kind when it starts, and by label when it starts with or gains one."""
        if event_type == "started":
            self._kind_counts[alert.kind] += 1
        if alert.name and event_type != "ended":
            self._label_counts[alert.name] += 1

    def set_label_names(self, label_names: Iterable[str]) -> None:
        """Keep only the counts of `label_names`. A new one starts at 0, so that Prometheus sees its first increase."""
        self._label_counts = Counter({name: self._label_counts[name] for name in label_names})

    def get_kind_counts(self) -> dict[str, int]:
        """Return a copy of the counts by alert kind."""
        return dict(self._kind_counts)

    def get_label_counts(self) -> dict[str, int]:
        """Return a copy of the counts by label name."""
        return dict(self._label_counts)


class PeakScoreWindow:
    """The maximum score of the last `PEAK_SCORE_WINDOW_S`, kept in a monotonic queue."""

    def __init__(self) -> None:
        self._pending_score = -math.inf
        # Monotonic times and scores. Times increase and scores decrease.
        self._peaks: deque[tuple[float, float]] = deque(maxlen=MAX_PEAK_COUNT)

    @property
    def peak_score(self) -> float | None:
        """The maximum as of the last `advance_window`, or None if the window has no score."""
        return self._peaks[0][1] if self._peaks else None

    def add_score(self, score: float) -> None:
        """Include `score` at the next `advance_window`."""
        self._pending_score = max(self._pending_score, score)

    def advance_window(self, monotonic_s: float) -> None:
        """Move the end of the window to `monotonic_s`."""
        peaks = self._peaks
        if self._pending_score > -math.inf:
            while peaks and peaks[-1][1] <= self._pending_score:
                peaks.pop()
            peaks.append((monotonic_s, self._pending_score))
            self._pending_score = -math.inf
        while peaks and monotonic_s - peaks[0][0] > PEAK_SCORE_WINDOW_S:
            peaks.popleft()
