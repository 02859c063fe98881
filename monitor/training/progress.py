"""The criterion for ending a camera's initial learning period."""

from dataclasses import dataclass

from monitor.common.clock import DAY_S

TARGET_PERSON_COUNT = 200
TARGET_DURATION_S = 3 * DAY_S
MIN_PERSON_COUNT = 10


@dataclass(frozen=True)
class LearningProgress:
    """How much of the data for a first model has been recorded.

    Attributes:
        fraction: From 0 to 1. The first model is fitted at 1.
        person_count: Number of people recorded.
        observed_duration_s: Duration of usable video.
        remaining_s: Estimated time to completion at the average rate so far. None until a person has been recorded.
    """

    fraction: float
    person_count: int
    observed_duration_s: float
    remaining_s: float | None


def compute_learning_progress(person_count: int, observed_duration_s: float) -> LearningProgress:
    """Add the fractions of `TARGET_PERSON_COUNT` and `TARGET_DURATION_S`, and require `MIN_PERSON_COUNT` people."""
    combined_fraction = person_count / TARGET_PERSON_COUNT + observed_duration_s / TARGET_DURATION_S
    fraction = min(combined_fraction, person_count / MIN_PERSON_COUNT, 1)
    remaining_s = observed_duration_s * (1 - fraction) / fraction if fraction else None
    return LearningProgress(fraction, person_count, observed_duration_s, remaining_s)
