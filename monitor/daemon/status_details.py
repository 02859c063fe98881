"""Describes what a working camera watches now, and what it does not."""

from datetime import tzinfo
from typing import get_args

from monitor.common.clock import Now, to_utc_datetime
from monitor.daemon.alert_rate_controller import RATE_PARAMETERS
from monitor.daemon.status import LearningStatus
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.scoring.explanations import Cause
from monitor.training.progress import MIN_PERSON_COUNT, LearningProgress


def build_learning_status(progress: LearningProgress, now: Now) -> LearningStatus:
    """Convert `progress`, with its remaining duration as a time."""
    finish_utc = None if progress.remaining_s is None else to_utc_datetime(now.unix_time_s + progress.remaining_s)
    return LearningStatus(progress.fraction, progress.person_count, progress.observed_duration_s, finish_utc)


def list_prior_causes(has_sprint_quota: bool) -> tuple[Cause, ...]:
    """Return the causes that the prior model can report now."""
    return ("posture", "pace") if has_sprint_quota else ("posture",)


def list_model_causes(model: CameraModel, view: View | None, has_scene: bool, has_routes: bool) -> tuple[Cause, ...]:
    """Return the causes that `model` can report in `view`, except `name`, which depends on the operator's labels."""
    is_scored: dict[Cause, bool] = {
        "place": has_scene,
        "way": has_scene,
        "route": has_routes,
        "order": model.motifs is not None and model.motifs.matches_view(view),
        "name": False,
    }
    return tuple(cause for cause in get_args(Cause) if is_scored.get(cause, True))


def describe_learning(status: LearningStatus, has_sprint_quota: bool, timezone: tzinfo | None) -> str:
    """Return the progress of a camera without a model, what it reports meanwhile, and when the rest begins."""
    sentences = [f"Learning: {int(100 * status.progress)}% done, from {status.person_count} people."]
    if has_sprint_quota:
        sentences.append("Watching for falls and sprints.")
    else:
        sprint_count = RATE_PARAMETERS.max_prior_sprints_per_day
        sentences.append(f"Watching for falls. Sprints are paused, after {sprint_count} alerts in 24 hours.")
    if status.expected_finish_utc is None:
        sentences.append(f"Other behaviour alerts need at least {MIN_PERSON_COUNT} people.")
    else:
        finish_time = status.expected_finish_utc.astimezone(timezone)
        sentences.append(f"Other behaviour alerts should begin at {finish_time:%H:%M on %a %d %b}.")
    return " ".join(sentences)


def describe_watching(has_scene: bool, is_converted: bool, is_learned: bool, threshold_correction: float) -> str:
    """Return the limitations of a camera that has a model."""
    sentences = ["Watching."]
    if not has_scene:
        sentences.append("The model does not know this view, so it cannot score location or direction.")
    if is_converted:
        next_step = "the next fit" if is_learned else "it is retrained with `slda-monitor train`"
        sentences.append(f"The model is from an earlier release, so `route` alerts are off until {next_step}.")
    if threshold_correction:
        sentences.append(
            f"The threshold is raised by {threshold_correction:.1f}, "
            "because the camera has alerted more often than `false_alerts_per_day` allows."
        )
    return " ".join(sentences)
