"""The data that is stored with an alert, to explain it and to learn from an operator's feedback on it."""

import msgspec

from monitor.model.labels import LabelExample
from monitor.scoring.suppression import SuppressionRule


class ActionFraction(msgspec.Struct, frozen=True):
    """The fraction of time spent on one action.

    Attributes:
        action: The action's name.
        fraction: The fraction of this track's time, from 0 to 1.
        usual_fraction: The fraction of all training tracks' time. None if the action is too rare to be a topic.
    """

    action: str
    fraction: float = msgspec.field(name="share")
    usual_fraction: float | None = msgspec.field(name="usual")


class ScoreExplanation(msgspec.Struct, frozen=True):
    """The score history of the track that raised an alert.

    Attributes:
        threshold: The score at which an alert starts.
        times_s: The time of each score, relative to the start of the alert.
        scores: One score for each element of `times_s`.
        action_fractions: How the track's time was divided between actions.
    """

    threshold: float
    times_s: list[float]
    scores: list[float]
    action_fractions: list[ActionFraction] = msgspec.field(name="mix")


class Evidence(msgspec.Struct, frozen=True):
    """A summary of the track that raised an alert.

    Attributes:
        explanation: The score history. None for a presence alert.
        suppression_rule: The rule that the verdict `normal` would create.
        example: The features that a label would be trained on, and that a similarity search uses as its query.
    """

    explanation: ScoreExplanation | None = msgspec.field(name="why")
    suppression_rule: SuppressionRule | None = msgspec.field(name="lesson")
    example: LabelExample | None = None
