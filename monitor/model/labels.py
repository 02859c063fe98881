"""User-defined behaviour labels and their examples, as stored in a model file or in the alert database."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from msgspec import Struct, field

from monitor.common.errors import UserError

AlertPolicy = Literal["usual", "always", "never", "never_including_falls"]
"""Whether a matching person alerts as the score decides, always, only for a fall, or never.

The consent to silence falls is a value and not a field of `BehaviourLabel`, because a new field would change every
model id.
"""
PublicAlertPolicy = Literal["usual", "always", "never"]
"""The policy in the API and in command output, where `silences_falls` is a separate key."""
MIN_EXAMPLES = 3
MAX_EXAMPLES = 30
MAX_LABELS = 20
MAX_LABEL_NAME_LENGTH = 40


class LabelExample(Struct, frozen=True):
    """A few seconds of one track. It holds features and no topics, so it stays valid when the model is retrained.

    Attributes:
        times_s: Time of each row from the start of the behaviour. Rows before 0 only fill the first window.
        motion_features: See `compute_motion_features`. Shape (row_count, feature_count).
        motion_words: Shape (row_count,).
        codebook_id: Id of the codebook that `motion_words` belong to.
        score: The track's highest score.
        is_dwell: Whether the duration was irregular, and not the motion.
    """

    times_s: np.ndarray
    motion_features: np.ndarray = field(name="traits")
    motion_words: np.ndarray = field(name="limb_words")
    codebook_id: str = field(name="codebook")
    score: float
    is_dwell: bool = field(name="lingered")


class BehaviourLabel(Struct, frozen=True):
    """A few-shot class of behaviour, and the alert policy for tracks that match it."""

    name: str = field(name="label")
    policy: AlertPolicy
    examples: tuple[LabelExample, ...]

    @property
    def missing_example_count(self) -> int:
        """The number of additional examples that the label needs before a track can match it."""
        return max(0, MIN_EXAMPLES - len(self.examples))

    @property
    def is_dwell_label(self) -> bool:
        """Whether most examples are about duration, in which case no single window identifies the behaviour."""
        return 2 * sum(example.is_dwell for example in self.examples) > len(self.examples)

    @property
    def triggers_alert(self) -> bool:
        """Whether a match starts an episode, whatever the score."""
        return self.policy == "always" and not self.is_dwell_label

    @property
    def public_policy(self) -> PublicAlertPolicy:
        """The policy without the consent to silence falls."""
        return "never" if self.policy == "never_including_falls" else self.policy

    @property
    def silences_falls(self) -> bool:
        """Whether the user confirmed that this label also suppresses alerts with the cause `posture`."""
        return self.policy == "never_including_falls"


def merge_labels(labels: Iterable[BehaviourLabel]) -> list[BehaviourLabel]:
    """Merge labels whose names differ only in case.

    A merged label has the first spelling, the last policy and the last `MAX_EXAMPLES` examples.
    """
    labels_by_key: dict[str, BehaviourLabel] = {}
    for label in labels:
        key = label.name.casefold()
        previous = labels_by_key.get(key, BehaviourLabel(label.name, label.policy, ()))
        examples = (previous.examples + label.examples)[-MAX_EXAMPLES:]
        labels_by_key[key] = BehaviourLabel(previous.name, label.policy, examples)
    return list(labels_by_key.values())


def normalize_label_name(text: str) -> str:
    """Collapse the whitespace in `text`.

    Raises:
        UserError: The result is empty, too long or not printable.
    """
    name = " ".join(text.split())
    if not 0 < len(name) <= MAX_LABEL_NAME_LENGTH or not name.isprintable():
        raise UserError(f"A name must have 1 to {MAX_LABEL_NAME_LENGTH} printable characters.")
    return name
