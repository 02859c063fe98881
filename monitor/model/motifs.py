"""The recurring action sequences of a view, and the usual order of its actions."""

from functools import cached_property

import numpy as np
from msgspec import Struct, field

from monitor.features.localized_actions import LocalizedActions
from monitor.features.precedence import compute_reversal_costs
from monitor.measurements.view import View, find_matching_view
from monitor.model.calibration import ExponentialTail
from monitor.topics.plsm import PlsmModel


class PrecedenceTable(Struct, frozen=True, dict=True):
    """How often each action preceded each other in the training video.

    Attributes:
        horizon_s: The horizon of the precedence relation.
        is_between_tracks: True for pairs of actions of different people, and False for pairs of one person.
        counts: Element [b, a] is how often action a preceded action b. Shape (action_count, action_count).
        tail: Converts a person's accumulated reversal cost to a score.
    """

    horizon_s: float
    is_between_tracks: bool = field(name="shared")
    counts: np.ndarray
    tail: ExponentialTail

    @cached_property
    def reversal_costs(self) -> np.ndarray:
        """Element [b, a] is the cost, in nats, of action a preceding action b."""
        return compute_reversal_costs(self.counts, self.is_between_tracks)


class MotifModel(Struct, frozen=True):
    """The motifs and precedence tables of one view.

    Attributes:
        view: The view that the model applies to.
        actions: The vocabulary.
        plsm: The motifs, most frequent first.
        step_s: Duration of one time step of a motif.
        within_track: The order of one person's actions.
        between_tracks: The order of different people's actions.
    """

    view: View
    actions: LocalizedActions = field(name="acts")
    plsm: PlsmModel
    step_s: float
    within_track: PrecedenceTable = field(name="own")
    between_tracks: PrecedenceTable = field(name="turns")

    def matches_view(self, view: View | None) -> bool:
        """Return whether `view` is the view that the model was trained on."""
        return view is not None and find_matching_view(view, [self.view]) is not None
