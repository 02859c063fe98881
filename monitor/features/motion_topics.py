"""The activity topics of unlabelled video. A rule on speed and heading gives them names and a start for EM."""

import numpy as np

from monitor.features.grid import quantize_heading
from monitor.features.quantization import (
    RUNNING_RELATIVE_SPEED,
    STANDING_HEADING_WORD,
    STANDING_RELATIVE_SPEED,
    WordBatch,
)
from monitor.features.scene_model import HEADING_COUNT
from monitor.measurements.schema import ABSENT_WORD

_DIRECTIONS = ("right", "down", "left", "up")
MOTION_TOPICS = (
    "standing",
    *(f"walking {direction}" for direction in _DIRECTIONS),
    *(f"running {direction}" for direction in _DIRECTIONS),
)
"""Model files depend on this order."""
STANDING_TOPIC = 0
FIRST_WALKING_TOPIC = 1
FIRST_RUNNING_TOPIC = FIRST_WALKING_TOPIC + len(_DIRECTIONS)
MIN_RUNNING_FRACTION = 0.15
"""Running topics exist only if more than this fraction of the moving people run."""
_RIGHTWARD_HEADING_DISTRIBUTION = np.array([0.5, 0.25, 0, 0, 0, 0, 0, 0.25])


def classify_motion(relative_speed: np.ndarray, heading_rad: np.ndarray) -> np.ndarray:
    """Return each row's index into `MOTION_TOPICS`. A `relative_speed` of NaN gives `STANDING_TOPIC`."""
    first_topics = np.where(relative_speed > RUNNING_RELATIVE_SPEED, FIRST_RUNNING_TOPIC, FIRST_WALKING_TOPIC)
    moving_topics = first_topics + quantize_heading(heading_rad, len(_DIRECTIONS))
    topics: np.ndarray = np.where(relative_speed >= STANDING_RELATIVE_SPEED, moving_topics, STANDING_TOPIC)
    return topics


def assign_motion_topics(word_batch: WordBatch, weights: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Choose the topics of a model, and assign one to each row.

    Running is a topic only where many people run. Elsewhere it would give any runner a high likelihood, so running
    rows get no topic.

    Args:
        word_batch: The quantized rows.
        weights: Weight of each row. Shape (row_count,).

    Returns:
        The topic names, and each row's index into them or `ABSENT_WORD`.
    """
    topics = classify_motion(word_batch.relative_speed, word_batch.heading_rad)
    topics[np.isnan(word_batch.relative_speed)] = ABSENT_WORD
    is_running = topics >= FIRST_RUNNING_TOPIC
    if weights[is_running].sum() > MIN_RUNNING_FRACTION * weights[topics > STANDING_TOPIC].sum():
        return MOTION_TOPICS, topics
    return MOTION_TOPICS[:FIRST_RUNNING_TOPIC], np.where(is_running, ABSENT_WORD, topics)


def build_heading_prior(topic_count: int) -> np.ndarray:
    """Return the heading distribution that defines each motion topic, so that an unobserved topic is still modelled.

    Returns:
        Probabilities with shape (topic_count, HEADING_COUNT + 1).
    """
    headings_per_direction = HEADING_COUNT // len(_DIRECTIONS)
    standing = np.eye(HEADING_COUNT + 1)[STANDING_HEADING_WORD]
    moving = [
        np.append(np.roll(_RIGHTWARD_HEADING_DISTRIBUTION, headings_per_direction * direction_index), 0)
        for direction_index in range(len(_DIRECTIONS))
    ]
    return np.array([standing, *moving, *moving])[:topic_count]
