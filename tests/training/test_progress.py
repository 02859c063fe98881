"""The criterion for ending the initial learning period."""

from monitor.common.clock import DAY_S
from monitor.training.progress import compute_learning_progress


def test_progress_completes_by_person_count_or_duration():
    assert compute_learning_progress(200, 60).fraction == 1
    assert compute_learning_progress(15, 3 * DAY_S).fraction == 1


def test_progress_is_zero_without_people():
    assert compute_learning_progress(0, 99 * DAY_S).fraction == 0
    assert compute_learning_progress(0, DAY_S).remaining_s is None


def test_progress_extrapolates_remaining_time():
    progress = compute_learning_progress(50, 0.75 * DAY_S)
    assert progress.fraction == 0.5
    assert progress.remaining_s == 0.75 * DAY_S
