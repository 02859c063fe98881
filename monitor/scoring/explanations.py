"""Attributes a window's loss to a cause, and states it in a message for the user."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.features.quantization import RELATIVE_SPEED_STEP, Channel
from monitor.model.behaviour import BehaviourModel
from monitor.model.calibration import ONCE_PER_DAY_SCORE, Term, compute_term_scores
from monitor.model.camera_model import CameraModel
from monitor.scoring.short_window import CHANNEL_BY_TERM
from monitor.scoring.sliding_windows import LongWindowSummary, SlidingWindowInference

Cause = Literal["pace", "place", "way", "posture", "limbs", "loitering", "pacing", "mix", "route", "order", "name"]
"""The `cause` of a behaviour alert. These values are public, and are stored in both databases."""


@dataclass(frozen=True)
class Explanation:
    """Why a track's score is high.

    Attributes:
        window: The window that has the high score.
        cause: The category.
        message: A phrase for the user, without a final period.
    """

    window: Literal["short", "long"]
    cause: Cause
    message: str


type ExplainTrack = Callable[[int, bool], Explanation]
"""Takes a track id, and True for the long window or False for the short one."""


@dataclass(frozen=True)
class ExplanationParameters:
    """Constants for choosing a cause and its details.

    Attributes:
        speed_quantile: The quantile of the window's relative speeds that the message states.
        mix_margin_nats_per_s: For the cause `mix`, the composition loss must exceed the dwell loss by this much per
            second of dwell time.
        max_listed_topics: The message of a mix lists at most this many topics.
        min_listed_topic_fraction: It omits topics with no more than this fraction of the window.
        min_pacing_fraction: Dwell time is `pacing` if more than this fraction of it is walking.
    """

    speed_quantile: float = 0.75
    mix_margin_nats_per_s: float = 0.5
    max_listed_topics: int = 3
    min_listed_topic_fraction: float = 0.1
    min_pacing_fraction: float = 0.5


_PARAMETERS = ExplanationParameters()
FALL_EXPLANATION = Explanation("short", "posture", "Possible fall: a person went from upright to lying")
_CHANNEL_EXPLANATIONS = {
    Channel.LOCATION: Explanation("short", "place", "In an area where people do not usually walk"),
    Channel.DIRECTION: Explanation("short", "way", "Wrong way: people here usually move in another direction"),
    Channel.POSTURE: FALL_EXPLANATION,
    Channel.SIZE: Explanation("short", "limbs", "Unusual size: much taller than people appear at this position"),
    Channel.SHAPE: Explanation("short", "limbs", "Unusual shape: much wider than people here"),
}
_BODY_MOTION_EXPLANATION = Explanation("short", "limbs", "Unusual body motion for this camera")
_ROUTE_EXPLANATION = Explanation("long", "route", "Unusual route: people here do not take this path through the view")


def explain_window(
    windows: SlidingWindowInference, track_slot: int, model: CameraModel, is_long_window: bool
) -> Explanation:
    """Explain the highest score of one of a track's windows."""
    scores = compute_term_scores(windows.get_losses(track_slot)[None], model.calibration.to_array())[0]
    if is_long_window:
        summary = windows.summarize_long_window(track_slot)
        is_pacing = (
            summary.dwell_time_s > summary.usual_dwell_time_s
            and summary.walking_fraction > _PARAMETERS.min_pacing_fraction
        )
        if scores[Term.ROUTE] > scores[Term.STAY] and not is_pacing:  # Pacing is also an unusual route.
            return _ROUTE_EXPLANATION
        return _explain_stay(summary, model.behaviour)
    # The parts of the window have priority over the whole if they would alert on their own.
    min_part_score = min(ONCE_PER_DAY_SCORE, scores[: Term.STAY].max())
    channel_losses, words = windows.compute_channel_losses(track_slot)
    channels = (channel for term, channel in CHANNEL_BY_TERM.items() if scores[term] >= min_part_score)
    return _explain_channel(next(channels, Channel(int(channel_losses.argmax()))), words)


def _explain_channel(channel: Channel, words: np.ndarray) -> Explanation:
    speed_words = words[:, Channel.RELATIVE_SPEED]
    speed_words = speed_words[speed_words >= 0]
    if channel == Channel.RELATIVE_SPEED and len(speed_words):
        bin_center = np.quantile(speed_words, _PARAMETERS.speed_quantile) + 0.5
        relative_speed = np.exp(bin_center * RELATIVE_SPEED_STEP)
        return Explanation("short", "pace", f"Too fast: {relative_speed:.1f} times the usual speed here")
    return _CHANNEL_EXPLANATIONS.get(channel, _BODY_MOTION_EXPLANATION)


def _explain_stay(summary: LongWindowSummary, behaviour: BehaviourModel) -> Explanation:
    if summary.composition_loss > summary.dwell_loss + _PARAMETERS.mix_margin_nats_per_s * summary.dwell_time_s:
        durations_s = summary.topic_durations_s
        phrases = [
            f"{behaviour.topics[topic]} for {durations_s[topic]:.0f} s"
            for topic in np.argsort(-durations_s)[: _PARAMETERS.max_listed_topics]
            if durations_s[topic] > _PARAMETERS.min_listed_topic_fraction * durations_s.sum()
        ]
        return Explanation("long", "mix", f"Unusual mix of actions: {', '.join(phrases)}")
    details = f"for {summary.dwell_time_s:.0f} s; few people here stay longer than {summary.usual_dwell_time_s:.0f} s"
    if summary.walking_fraction > _PARAMETERS.min_pacing_fraction:
        return Explanation("long", "pacing", f"Pacing back and forth {details}")
    return Explanation("long", "loitering", f"Loitering {details}")
