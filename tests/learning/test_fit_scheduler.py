"""Starting fit processes."""

import errno
from unittest.mock import Mock, patch

from monitor.common.clock import Now
from monitor.learning.fit_scheduler import FitScheduler
from monitor.learning.learner import RETRY_DELAY_S, Learner
from testing.simulation import CAMERA_NAME, MONDAY_UNIX_TIME_S


def test_scheduler_retries_after_process_start_error(tmp_path, training_store, saved_model_path, caplog):
    learners = {CAMERA_NAME: Learner(training_store, tmp_path, CAMERA_NAME, "motion")}
    scheduler = FitScheduler(tmp_path)
    start_results = [OSError(errno.ENOMEM, "No memory"), Mock()]
    with patch("monitor.learning.fit_scheduler.start_module", side_effect=start_results) as start_module:
        for elapsed_s, expected_call_count in ((0, 1), (1, 1), (RETRY_DELAY_S, 2)):
            scheduler.poll_fits(learners, Now(MONDAY_UNIX_TIME_S + elapsed_s, elapsed_s))
            assert start_module.call_count == expected_call_count
    assert "gate: cannot start the fit process" in caplog.text
