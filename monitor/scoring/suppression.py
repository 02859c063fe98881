"""Suppression rules: each exempts one behaviour in one area, after an operator has marked an alert as normal.

A rule removes the channels of its cause from the likelihood, for people who do the same in the same area. The other
channels still count, so a runner who falls on a jogging path still alerts. A rule holds measurements and no model
parameters, so it stays valid when the model is retrained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct, field

from monitor.features.quantization import STANDING_RELATIVE_SPEED, Channel, WordBatch
from monitor.features.speed_model import compute_speed_and_heading
from monitor.measurements.tables import compute_foot_points, estimate_standing_heights
from monitor.measurements.view import MIN_SAME_VIEW_SIMILARITY, View
from monitor.scoring.exceedances import get_cause_group, mask_off_path

_BOX_CHANNELS = [Channel.SIZE, Channel.SHAPE]
"""They rise for a runner, a cyclist and a lying person."""
_CHANNELS_BY_CAUSE = {
    "pace": [Channel.RELATIVE_SPEED, Channel.SPEED, Channel.MOTION_WORD, *_BOX_CHANNELS],
    "place": [Channel.LOCATION],
    "way": [Channel.DIRECTION],
    "posture": [Channel.POSTURE, Channel.MOTION_WORD, *_BOX_CHANNELS],
    "limbs": [Channel.MOTION_WORD, Channel.SPEED, Channel.HEADING, *_BOX_CHANNELS],
}
"""The channels that a rule removes, for each cause of the short window."""
_LONG_WINDOW_CAUSES = ("loitering", "pacing", "mix")
"""A rule for one of these slows the clock of the long window."""
_ROUTE_CAUSES = ("route", "place", "way", "pacing")
"""A rule for one of these drops route words. A rare area, a rare direction and pacing are also rare routes."""


@dataclass(frozen=True)
class SuppressionParameters:
    """Constants for building and matching suppression rules.

    Attributes:
        radii_heights: Horizontal and vertical radius around each center, in body heights. The ground is foreshortened
            vertically.
        max_centers: The number of points that a rule samples from the track.
        speed_quantile: The quantile of the track's speeds that a rule stores.
        speed_margin: A `pace` rule applies up to this multiple of its speed.
        min_heading_cosine: A `way` or `route` rule applies to headings whose cosine with its own exceeds this. In a
            `pacing` track, headings are opposite if their cosine is below the negative of this.
        pacing_radius_fraction: Opposite headings must be within this fraction of the radius of each other.
        off_path_radius_fraction: Outside the usual paths, a `pace` or `limbs` rule has this fraction of its radii.
            A rule for a path then does not reach the lawn beside it.
        max_clock_rate: A long-window rule slows the clock to at most this rate.
        min_dwell_time_s: Lower bound of a rule's dwell time, where it is a divisor.
    """

    radii_heights: tuple[float, float] = (2.0, 0.75)
    max_centers: int = 24
    speed_quantile: float = 0.9
    speed_margin: float = 1.25
    min_heading_cosine: float = 0.5
    pacing_radius_fraction: float = 0.25
    off_path_radius_fraction: float = 0.5
    max_clock_rate: float = 0.5
    min_dwell_time_s: float = 1.0


_PARAMETERS = SuppressionParameters()


class SuppressionRule(Struct, frozen=True):
    """One cause, suppressed within a union of ellipses.

    Attributes:
        cause: The cause of the alert that was marked as normal.
        view: The view that the rule applies to.
        centers: Normalized foot points. Shape (center_count, 2).
        radii: Normalized semi-axes of the ellipse around each center. Shape (center_count, 2).
        headings_rad: The heading at each center. Shape (center_count,).
        speed_heights_per_s: The speed that was marked as normal.
        dwell_time_s: The duration that was marked as normal.
        silences_falls: Whether the user confirmed that falls in this area must not alert.
    """

    cause: str
    view: View
    centers: np.ndarray = field(name="places")
    radii: np.ndarray = field(name="reach")
    headings_rad: np.ndarray = field(name="angle")
    speed_heights_per_s: float
    dwell_time_s: float = field(name="stay_s")
    silences_falls: bool = False

    @property
    def needs_confirmation(self) -> bool:
        """Whether the rule is inactive because it would silence falls without the user's consent."""
        return self.cause == "posture" and not self.silences_falls


@dataclass(frozen=True)
class SuppressionEffect:
    """How suppression rules modify the scoring of one frame.

    Attributes:
        channel_mask: True for each word that must be treated as absent. Shape (row_count, channel_count).
        clock_rates: The rate at which time passes in each row's long window. Shape (row_count,).
        route_mask: True for each row whose route words must be dropped. Shape (row_count,).
    """

    channel_mask: np.ndarray
    clock_rates: np.ndarray
    route_mask: np.ndarray


def build_suppression_rule(
    cause: str, view: View, rows: np.ndarray, relative_speed: np.ndarray, short_window_mask: np.ndarray
) -> SuppressionRule | None:
    """Build the rule that suppresses an alert.

    Args:
        cause: The cause of the alert.
        view: The camera's view.
        rows: The measurements of the alert's track. Shape (row_count,).
        relative_speed: Of each row. Shape (row_count,).
        short_window_mask: True for the rows whose short window was irregular. Shape (row_count,).

    Returns:
        None if no row shows the cause, or if the cause is `name`, which the label's policy controls.
    """
    if cause == "name":
        return None
    standing_heights = estimate_standing_heights(rows)
    speed, headings_rad = compute_speed_and_heading(rows, standing_heights)
    foot_points = compute_foot_points(rows)
    radii = standing_heights[:, None] * np.array(_PARAMETERS.radii_heights) / (view.aspect_ratio, 1)
    shows_cause = short_window_mask if cause in _CHANNELS_BY_CAUSE else _mask_matching_speed(cause, relative_speed)
    if cause == "pacing":  # Keep only the part of the path that was walked in both directions.
        is_opposite = np.cos(headings_rad[:, None] - headings_rad) < -_PARAMETERS.min_heading_cosine
        is_near = _mask_inside_ellipses(foot_points, foot_points, radii * _PARAMETERS.pacing_radius_fraction)
        shows_cause = shows_cause & (is_near & is_opposite & shows_cause).any(axis=1)
    row_indices = np.flatnonzero(shows_cause)
    if not len(row_indices):
        return None
    center_indices = row_indices[np.unique(np.linspace(0, len(row_indices) - 1, _PARAMETERS.max_centers).astype(int))]
    return SuppressionRule(
        cause=cause,
        view=view,
        centers=foot_points[center_indices].astype(np.float32),
        radii=radii[center_indices].astype(np.float32),
        headings_rad=headings_rad[center_indices].astype(np.float32),
        speed_heights_per_s=float(np.quantile(np.nan_to_num(speed[row_indices]), _PARAMETERS.speed_quantile)),
        dwell_time_s=float(np.ptp(rows["time_s"][row_indices])),
    )


@dataclass(frozen=True)
class _RuleTable:
    """The rules of one cause, with one row per center."""

    centers: np.ndarray
    radii: np.ndarray
    headings_rad: np.ndarray
    speeds_heights_per_s: np.ndarray
    dwell_times_s: np.ndarray

    @classmethod
    def from_rules(cls, rules: Sequence[SuppressionRule]) -> Self:
        center_counts = [len(rule.headings_rad) for rule in rules]
        return cls(
            centers=np.concatenate([rule.centers for rule in rules]),
            radii=np.concatenate([rule.radii for rule in rules]),
            headings_rad=np.concatenate([rule.headings_rad for rule in rules]),
            speeds_heights_per_s=np.repeat([rule.speed_heights_per_s for rule in rules], center_counts),
            dwell_times_s=np.repeat([rule.dwell_time_s for rule in rules], center_counts),
        )

    def match_rows(self, cause: str, rows: np.ndarray, word_batch: WordBatch) -> np.ndarray:
        """Return whether each row does what was marked as normal at each center. Shape (row_count, center_count)."""
        foot_points = compute_foot_points(rows)
        matches = _mask_inside_ellipses(foot_points, self.centers, self.radii)
        if get_cause_group(cause) == "motion" and (is_off_path := mask_off_path(word_batch)).any():
            radii = self.radii * _PARAMETERS.off_path_radius_fraction
            matches[is_off_path] = _mask_inside_ellipses(foot_points[is_off_path], self.centers, radii)
        if cause == "pace":
            speed, _ = compute_speed_and_heading(rows, estimate_standing_heights(rows))
            matches &= speed[:, None] <= _PARAMETERS.speed_margin * self.speeds_heights_per_s
        elif cause in ("way", "route"):
            matches &= np.cos(word_batch.heading_rad[:, None] - self.headings_rad) > _PARAMETERS.min_heading_cosine
        elif cause in _LONG_WINDOW_CAUSES:
            matches &= _mask_matching_speed(cause, word_batch.relative_speed)[:, None]
        if cause in _CHANNELS_BY_CAUSE and cause != "posture":
            is_lying = word_batch.words[:, Channel.POSTURE] > 0
            matches[is_lying] = False  # The motion word and speed channels contribute to the score of a fall.
        return matches


class SuppressionRuleSet:
    """The active rules of one view. It is false if there are none.

    Args:
        rules: A camera's rules. Those of other views, and those that need confirmation, are ignored.
        view: The current view.
    """

    def __init__(self, rules: Sequence[SuppressionRule] = (), view: View | None = None) -> None:
        rules_by_cause: dict[str, list[SuppressionRule]] = {}
        for rule in rules:
            is_same_view = view is not None and view.compute_similarity(rule.view) >= MIN_SAME_VIEW_SIMILARITY
            if is_same_view and not rule.needs_confirmation:
                rules_by_cause.setdefault(rule.cause, []).append(rule)
        self._tables = {cause: _RuleTable.from_rules(cause_rules) for cause, cause_rules in rules_by_cause.items()}

    def __bool__(self) -> bool:
        return bool(self._tables)

    def compute_effect(self, rows: np.ndarray, word_batch: WordBatch, usual_dwell_time_s: float) -> SuppressionEffect:
        """Match the rows of one frame against the rules.

        The long window's clock is slowed until the dwell time that was marked as normal counts as
        `usual_dwell_time_s`. A much longer dwell time still alerts.
        """
        channel_mask = np.zeros(word_batch.words.shape, bool)
        clock_rates = np.ones(len(rows))
        route_mask = np.zeros(len(rows), bool)
        for cause, table in self._tables.items():
            matches = table.match_rows(cause, rows, word_batch)
            if cause in _CHANNELS_BY_CAUSE:
                channel_mask[np.ix_(matches.any(axis=1), np.array(_CHANNELS_BY_CAUSE[cause]))] = True
            elif cause in _LONG_WINDOW_CAUSES:
                rule_rates = usual_dwell_time_s / np.maximum(table.dwell_times_s, _PARAMETERS.min_dwell_time_s)
                rule_rates = np.minimum(rule_rates, _PARAMETERS.max_clock_rate)
                clock_rates = np.minimum(clock_rates, np.where(matches, rule_rates, 1).min(axis=1))
            if cause in _ROUTE_CAUSES:
                route_mask |= matches.any(axis=1)
        return SuppressionEffect(channel_mask, clock_rates, route_mask)

    def matches_cause(self, cause: str, rows: np.ndarray, word_batch: WordBatch) -> bool:
        """Return whether a rule for `cause`, or for another cause of its group, applies to any of `rows`."""
        return any(
            table.match_rows(rule_cause, rows, word_batch).any()
            for rule_cause, table in self._tables.items()
            if get_cause_group(rule_cause) == get_cause_group(cause)
        )

    def mask_order_suppressed(self, rows: np.ndarray) -> np.ndarray:
        """Return True for each row that is in an area where an unusual order was marked as normal."""
        table = self._tables.get("order")
        if table is None:
            return np.zeros(len(rows), bool)
        is_suppressed: np.ndarray = np.any(
            _mask_inside_ellipses(compute_foot_points(rows), table.centers, table.radii), axis=1
        )
        return is_suppressed


def _mask_matching_speed(cause: str, relative_speed: np.ndarray) -> np.ndarray:
    """Select standing rows for `loitering`, and moving rows for `pacing` and `route`."""
    if cause == "loitering":
        return relative_speed < STANDING_RELATIVE_SPEED
    if cause in ("pacing", "route"):
        return relative_speed > STANDING_RELATIVE_SPEED
    return np.ones(len(relative_speed), bool)


def _mask_inside_ellipses(points: np.ndarray, centers: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return whether each point is inside each ellipse. Shape (point_count, center_count)."""
    offsets_x = (points[:, 0, None] - centers[:, 0]) / radii[:, 0]
    offsets_y = (points[:, 1, None] - centers[:, 1]) / radii[:, 1]
    is_inside: np.ndarray = offsets_x**2 + offsets_y**2 <= 1
    return is_inside
