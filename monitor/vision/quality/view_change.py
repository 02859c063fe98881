"""Detects that a camera is covered, points away temporarily, or has been moved permanently."""

from dataclasses import dataclass
from math import inf

import cv2

from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import THUMBNAIL_SIZE, View
from monitor.video.frame import Frame


@dataclass(frozen=True, slots=True)
class ViewChangeParameters:
    """Parameters of `ViewChangeDetector`.

    Attributes:
        settling_duration_s: Time for which a new reference or candidate view may still be replaced.
        blind_timeout_s: Time without image content after which the status is `BLIND`.
        moved_timeout_s: Time for which another view must be stable before the status is `MOVED`.
        patrol_moved_timeout_s: The same for a camera that has recently returned from another view.
        patrol_history_s: Time for which an excursion counts as recent.
        resume_delay_s: Time after `MOVED` begins until the new view becomes the reference.
        return_delay_s: Time for which the camera must be back before the status is `OK`.
        refresh_interval_s: Time between updates of the recent appearance of the reference view.
        min_edge_fraction: A view with fewer edges mostly shows the people in it, and cannot locate the camera.
        edge_gain_ratio: Such a reference is replaced by a view with this multiple of `min_edge_fraction`.
        blank_max_edge_fraction: A view with more edges is never blank.
        dark_max_gray_level: Without a usable reference, a view is blank if all its pixels are below this.
        uniform_max_deviation: With one, it is blank if its standard deviation in gray levels is below this.
        min_recent_similarity: A view that is not aligned, not shifted and more similar than this is the reference.
        min_stable_similarity: A view that is more similar than this to the candidate view is the same view.
    """

    settling_duration_s: float = 2.0
    blind_timeout_s: float = 3.0
    moved_timeout_s: float = 8.0
    patrol_moved_timeout_s: float = 300.0
    patrol_history_s: float = 3600.0
    resume_delay_s: float = 20.0
    return_delay_s: float = 1.0
    refresh_interval_s: float = 5.0
    min_edge_fraction: float = 0.3
    edge_gain_ratio: float = 1.5
    blank_max_edge_fraction: float = 0.1
    dark_max_gray_level: int = 24
    uniform_max_deviation: float = 1.0
    min_recent_similarity: float = 0.2
    min_stable_similarity: float = 0.4


PARAMETERS = ViewChangeParameters()


def compute_view(frame: Frame) -> View:
    """Return the thumbnail and aspect ratio of `frame`."""
    width, height = frame.size
    return View(cv2.resize(frame.thumbnail_luma, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), width / height)


class ViewChangeDetector:
    """Compares the current view of a camera with a reference view.

    Attributes:
        reference_view: The view in which measurements are made. If None, the first stable view is used.
        view_change_count: The number of times that `reference_view` has been replaced because the camera moved.
    """

    def __init__(self, reference_view: View | None) -> None:
        self.reference_view = reference_view
        self.view_change_count = 0
        self._reference_time_s = -inf
        # The reference as it appeared recently. Daylight changes, and furniture is moved.
        self._recent_view: View | None = None
        self._recent_view_time_s = -inf
        # The reference before the camera was moved. The camera may be moved back.
        self._original_view: View | None = None
        # The current view while the camera points away. It becomes the reference if it stays stable.
        self._candidate_view: View | None = None
        self._candidate_start_time_s = -inf
        self._last_away_time_s = -inf
        self._last_return_time_s = -inf
        self._blank_start_time_s: float | None = None
        self._away_status = ImageStatus.AWAY  # Becomes MOVED after the timeout.

    def is_patrolling(self, time_s: float) -> bool:
        """Return whether the camera pointed away within `patrol_history_s` before `time_s`."""
        return time_s - self._last_away_time_s < PARAMETERS.patrol_history_s

    def record_infrared_switch(self, view: View, time_s: float) -> None:
        """Accept `view`, unless it has no content, as the appearance of the reference after an infrared switch."""
        if view.edge_fraction > PARAMETERS.blank_max_edge_fraction:
            self._set_recent_view(view, time_s)

    def update_status(self, view: View, time_s: float) -> ImageStatus:
        """Process the current `view`, and return `OK`, `LIGHTING`, `BLIND`, `AWAY` or `MOVED`."""
        if self._is_blank(view):
            return self._handle_blank_view(time_s)
        self._blank_start_time_s = None
        is_reference = self._matches_reference(view)
        is_settling = not is_reference and time_s - self._reference_time_s < PARAMETERS.settling_duration_s
        if self.reference_view is None or is_settling or _has_gained_edges(view, self.reference_view):
            self.reference_view = view
            self._reference_time_s = time_s
            self._recent_view = None
            return ImageStatus.OK
        if self._candidate_view is not None or not is_reference:
            is_original = self._original_view is not None and view.is_aligned_with(self._original_view)
            if not (is_reference or is_original):
                return self._handle_other_view(view, time_s)
            if self._candidate_view is None:
                self._start_candidate(view, time_s)
                self._last_away_time_s = time_s
            if time_s - self._last_away_time_s < PARAMETERS.return_delay_s:
                return self._away_status
            if not is_reference and self._original_view is not None:
                self._replace_reference(self._original_view, original_view=None)
            self._end_excursion(time_s)
        if time_s - self._recent_view_time_s > PARAMETERS.refresh_interval_s:
            known_views = (self._recent_view or self.reference_view, self.reference_view)
            if any(view.is_aligned_with(known_view) for known_view in known_views):
                self._set_recent_view(view, time_s)
        return ImageStatus.OK

    def _is_blank(self, view: View) -> bool:
        """Return whether `view` shows a covered lens or darkness."""
        if view.edge_fraction > PARAMETERS.blank_max_edge_fraction:
            return False
        reference = self.reference_view
        if reference is None or _lacks_edges(reference):
            return bool(view.thumbnail.max() < PARAMETERS.dark_max_gray_level)
        return bool(view.thumbnail.std() < PARAMETERS.uniform_max_deviation) or not view.is_aligned_with(reference)

    def _matches_reference(self, view: View) -> bool:
        reference = self.reference_view
        if reference is None or _lacks_edges(reference) or view.is_aligned_with(reference):
            return True
        if view.is_shifted_from(reference):
            return False
        recent_view = self._recent_view or reference
        if view.is_aligned_with(recent_view):
            return True
        return (
            self._candidate_view is None
            and view.compute_similarity(recent_view) > PARAMETERS.min_recent_similarity
            and not view.is_shifted_from(recent_view)
        )

    def _handle_blank_view(self, time_s: float) -> ImageStatus:
        if self._blank_start_time_s is None:
            self._blank_start_time_s = time_s
        if time_s - self._blank_start_time_s >= PARAMETERS.blind_timeout_s:
            return ImageStatus.BLIND
        return ImageStatus.LIGHTING

    def _handle_other_view(self, view: View, time_s: float) -> ImageStatus:
        if self._candidate_view is None or not _is_stable(view, self._candidate_view):
            self._start_candidate(view, time_s)
        elif time_s - self._candidate_start_time_s < PARAMETERS.settling_duration_s:
            self._candidate_view = view  # The camera may still be decelerating.
        self._last_away_time_s = time_s
        has_returned_recently = time_s - self._last_return_time_s < PARAMETERS.patrol_history_s
        timeout_s = PARAMETERS.patrol_moved_timeout_s if has_returned_recently else PARAMETERS.moved_timeout_s
        stable_duration_s = time_s - self._candidate_start_time_s
        if stable_duration_s >= timeout_s + PARAMETERS.resume_delay_s:
            self._replace_reference(view, original_view=self._original_view or self.reference_view)
            self._end_excursion(time_s)
            return ImageStatus.OK
        if stable_duration_s >= timeout_s:
            self._away_status = ImageStatus.MOVED
        return self._away_status

    def _set_recent_view(self, view: View, time_s: float) -> None:
        self._recent_view = view
        self._recent_view_time_s = time_s

    def _start_candidate(self, view: View, time_s: float) -> None:
        self._candidate_view = view
        self._candidate_start_time_s = time_s

    def _end_excursion(self, time_s: float) -> None:
        self._candidate_view = None
        self._away_status = ImageStatus.AWAY
        self._last_return_time_s = time_s

    def _replace_reference(self, view: View, original_view: View | None) -> None:
        self.reference_view = view
        self.view_change_count += 1
        self._original_view = original_view
        self._recent_view = None


def _lacks_edges(view: View) -> bool:
    return view.edge_fraction < PARAMETERS.min_edge_fraction


def _has_gained_edges(view: View, reference_view: View) -> bool:
    """Return whether `reference_view` has too few edges to locate the camera, and `view` clearly has enough."""
    has_many_edges = view.edge_fraction / PARAMETERS.edge_gain_ratio >= PARAMETERS.min_edge_fraction
    return has_many_edges and _lacks_edges(reference_view)


def _is_stable(view: View, candidate_view: View) -> bool:
    return (
        _lacks_edges(view)
        or view.compute_similarity(candidate_view) > PARAMETERS.min_stable_similarity
        or view.is_aligned_with(candidate_view)
    )
