"""The HTML report of `scan`. Its memory use is bounded, and it refers to no file outside its directory."""

import heapq
import re
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from monitor.batch.job import ProgressReporter
from monitor.batch.recording import Recording, RecordingFile
from monitor.batch.scan import ScanAlert, ScanResult
from monitor.common.errors import UserError
from monitor.common.files import create_directory
from monitor.measurements.tables import compute_foot_points, group_rows_by_track
from monitor.model.calibration import compute_threshold
from monitor.reports.episode_clips import ClipSpec, build_clip_spec, write_clip
from monitor.reports.pages import PAGE_NAME, has_generator_tag, render_template, translate_write_errors
from monitor.reports.timestamps import VideoTimestamp, format_duration, locate_in_video
from monitor.scoring.episodes import Episode
from monitor.scoring.explanations import Cause

GENERATOR = "slda-monitor"
MAX_CLIPS = 100
MAX_EPISODES = 2000
MAX_FAULTS = 2000
MAX_CHARTS = 200
RANKED_TRACK_COUNT = 5
MIN_TRACK_DURATION_S = 2.0
MIN_ACTION_ROW_COUNT = 4
MAX_LISTED_ACTIONS = 12
MAX_PLOTTED_TRACKS = 10
MAX_PLOTTED_POINTS = 100

CAUSE_LABELS: dict[Cause, str] = {
    "pace": "Too fast",
    "place": "Unusual place",
    "way": "Wrong way",
    "posture": "Possible fall",
    "limbs": "Unusual motion or shape",
    "loitering": "Loitering",
    "pacing": "Pacing",
    "route": "Unusual route",
    "mix": "Unusual mix of actions",
    "order": "Unusual order",
    "name": "Named behaviour",
}

_CLIP_NAME_PATTERN = re.compile(r"episode-\d+\.(mp4|jpg)")
_CHART_BIN_COUNT = 300
_CHART_HEIGHT = 100  # in SVG units, as in the template
_CHART_UNITS_PER_SCORE = 3.3
_SCORE_HOLD_S = 0.15  # A frame's score is drawn until about the next analysed frame.
_MIN_CHART_DURATION_S = 1e-3

_get_score = attrgetter("score")


@dataclass(frozen=True)
class _PathPlot:
    """Replaces the clip of a recording that has no video. Each polyline lists the SVG points of one track."""

    frame_size: tuple[int, int]
    polylines: list[str]


@dataclass(frozen=True)
class _EpisodeSummary:
    score: float
    episode: Episode
    timestamp: VideoTimestamp
    duration_s: float
    clip_spec: ClipSpec | None
    path_plot: _PathPlot | None


@dataclass(frozen=True, eq=False)
class _TrackSummary:
    score: float
    track_id: int
    timestamp: VideoTimestamp
    duration_s: float
    actions: str


@dataclass(frozen=True)
class _ScoreChart:
    score: float  # the recording's maximum
    timestamp: VideoTimestamp
    duration: str
    polygon_points: str


@dataclass
class _Totals:
    video_count: int = 0
    duration_s: float = 0.0
    track_count: int = 0
    episode_count: int = 0
    has_video: bool = True


class ScanReport:
    """Accumulates scan results, and writes a page with a clip of each top episode.

    Args:
        output_directory: Created at once, so that a bad path fails before the scan.
        false_alerts_per_day: The rate from which the scan's threshold was computed.

    Raises:
        UserError: The directory cannot be created, or the report would overwrite files that no report wrote.
    """

    def __init__(self, output_directory: Path, false_alerts_per_day: float) -> None:
        _prepare_directory(output_directory)
        self._output_directory = output_directory
        self._false_alerts_per_day = false_alerts_per_day
        self._threshold = compute_threshold(false_alerts_per_day)
        self._episodes: list[_EpisodeSummary] = []
        self._least_regular_tracks: list[_TrackSummary] = []
        self._most_regular_tracks: list[_TrackSummary] = []
        self._charts: list[_ScoreChart] = []
        self._faults: list[ScanAlert] = []
        self._totals = _Totals()
        self._previous_files: tuple[RecordingFile, ...] = ()

    def add_scan(self, scan: ScanResult) -> None:
        """Add the result of one recording. The report keeps no reference to it."""
        recording = scan.recording
        top_episodes = heapq.nlargest(MAX_EPISODES, scan.episodes, key=_get_score)
        self._episodes += [_summarize_episode(recording, episode) for episode in top_episodes]
        self._episodes = heapq.nlargest(MAX_EPISODES, self._episodes, key=_get_score)

        tracks = _summarize_tracks(scan)
        self._least_regular_tracks = heapq.nlargest(RANKED_TRACK_COUNT, self._least_regular_tracks + tracks, _get_score)
        self._most_regular_tracks = heapq.nsmallest(RANKED_TRACK_COUNT, self._most_regular_tracks + tracks, _get_score)
        self._charts = heapq.nlargest(MAX_CHARTS, [*self._charts, _build_chart(scan, self._threshold)], key=_get_score)
        self._faults = [*self._faults, *scan.build_fault_alerts()][:MAX_FAULTS]

        if recording.files != self._previous_files:  # The views of one timeline share their files.
            self._totals.video_count += len(recording.files)
        self._previous_files = recording.files
        self._totals.has_video = recording.has_video
        self._totals.duration_s += recording.duration_s
        self._totals.track_count += len(tracks)
        self._totals.episode_count += len(scan.episodes)

    def write_report(self, reporter: ProgressReporter, problems: list[str]) -> Path:
        """Write the page and the clips, replacing an earlier report, and return the path of the page.

        Args:
            reporter: Receives the progress, and a problem for each clip whose source can no longer be read.
            problems: Messages about the input that was not analysed.
        """
        clip_specs = [summary.clip_spec for summary in self._episodes[:MAX_CLIPS] if summary.clip_spec]
        html = self._render_page(len(clip_specs), problems)
        page_path = self._output_directory / PAGE_NAME
        with translate_write_errors(self._output_directory):
            for path in self._output_directory.iterdir():
                if _CLIP_NAME_PATTERN.fullmatch(path.name):
                    path.unlink()
            # The page comes first, because it identifies the clips as part of a report.
            page_path.write_text(html, encoding="utf-8", errors="replace")
            for number, clip_spec in enumerate(clip_specs, start=1):
                clip_path = self._output_directory / f"episode-{number}.mp4"
                try:
                    write_clip(clip_spec, clip_path, clip_path.with_suffix(".jpg"))
                except UserError as error:
                    reporter.report_problem(str(error))
                reporter.report_progress(number / len(clip_specs))
        return page_path

    def _render_page(self, clip_count: int, problems: list[str]) -> str:
        least_regular_tracks = self._least_regular_tracks
        return render_template(
            "scan_report.html",
            generator=GENERATOR,
            episodes=self._episodes,
            clip_count=clip_count,
            cause_labels=CAUSE_LABELS,
            least_regular_tracks=least_regular_tracks,
            most_regular_tracks=[track for track in self._most_regular_tracks if track not in least_regular_tracks],
            charts=self._charts,
            chart_width=_CHART_BIN_COUNT + 1,
            faults=self._faults,
            problems=problems,
            totals=self._totals,
            total_duration=format_duration(self._totals.duration_s),
            false_alerts_per_day=self._false_alerts_per_day,
            threshold=self._threshold,
        )


def is_report_clip(path: Path) -> bool:
    """Return whether `path` is a clip or a poster image of a scan report."""
    return bool(_CLIP_NAME_PATTERN.fullmatch(path.name)) and _contains_report(path.parent)


def _contains_report(directory: Path) -> bool:
    try:
        return has_generator_tag(directory / PAGE_NAME, GENERATOR)
    except OSError:
        return False


def _prepare_directory(output_directory: Path) -> None:
    with translate_write_errors(output_directory):
        create_directory(output_directory)
        conflicting_paths = [
            path
            for path in output_directory.iterdir()
            if path.name == PAGE_NAME or _CLIP_NAME_PATTERN.fullmatch(path.name)
        ]
    if conflicting_paths and not _contains_report(output_directory):
        raise UserError(
            f"{min(conflicting_paths)}: --report would overwrite a file that it did not write. "
            "Choose another directory."
        )


def _summarize_episode(recording: Recording, episode: Episode) -> _EpisodeSummary:
    return _EpisodeSummary(
        score=episode.score,
        episode=episode,
        timestamp=locate_in_video(recording, episode.start_s),
        duration_s=(episode.end_s or episode.start_s) - episode.start_s,
        clip_spec=build_clip_spec(recording, episode) if recording.has_video else None,
        path_plot=None if recording.has_video else _build_path_plot(recording, episode),
    )


def _build_path_plot(recording: Recording, episode: Episode) -> _PathPlot:
    """Trace the foot point of each of the episode's tracks, from its first row to its last."""
    polylines = []
    for track_id in episode.track_ids[:MAX_PLOTTED_TRACKS]:
        points_px = compute_foot_points(recording.rows[recording.rows["track"] == track_id]) * recording.frame_size
        point_indices = np.linspace(0, len(points_px) - 1, min(len(points_px), MAX_PLOTTED_POINTS)).astype(int)
        polylines.append(" ".join(f"{x:.0f},{y:.0f}" for x, y in points_px[point_indices]))
    return _PathPlot(recording.frame_size, polylines)


def _summarize_tracks(scan: ScanResult) -> list[_TrackSummary]:
    rows = scan.recording.rows
    summaries = []
    for row_indices in group_rows_by_track(rows):
        times_s = rows["time_s"][row_indices]
        duration_s = float(np.ptp(times_s))
        if duration_s < MIN_TRACK_DURATION_S:
            continue
        summary = _TrackSummary(
            score=float(scan.scores[row_indices].max()),
            track_id=int(rows["track"][row_indices[0]]),
            timestamp=locate_in_video(scan.recording, times_s[0]),
            duration_s=duration_s,
            actions=_format_actions(scan.actions[row_indices]),
        )
        summaries.append(summary)
    return summaries


def _format_actions(row_actions: np.ndarray) -> str:
    """List a track's actions in order, as in table 3 of the paper. Short runs are omitted."""
    sustained_actions = [action for action, run in groupby(row_actions) if len(list(run)) >= MIN_ACTION_ROW_COUNT]
    actions = [action for action, _ in groupby(sustained_actions)]
    if len(actions) > MAX_LISTED_ACTIONS:
        actions = [*actions[:MAX_LISTED_ACTIONS], "…"]
    return ", ".join(actions)


def _build_chart(scan: ScanResult, threshold: float) -> _ScoreChart:
    """Plot the maximum score in each time bin, with `threshold` at half the chart's height."""
    times_s = scan.recording.rows["time_s"]
    duration_s = max(scan.recording.duration_s, times_s.max(initial=0), _MIN_CHART_DURATION_S)
    bin_scores = np.full(_CHART_BIN_COUNT, -np.inf)
    for delay_s in (0, _SCORE_HOLD_S):
        bin_positions = np.minimum((times_s + delay_s) / duration_s * _CHART_BIN_COUNT, _CHART_BIN_COUNT - 1)
        np.maximum.at(bin_scores, bin_positions.astype(int), scan.scores)
    heights = np.clip(_CHART_HEIGHT / 2 + (bin_scores - threshold) * _CHART_UNITS_PER_SCORE, 0, _CHART_HEIGHT)
    return _ScoreChart(
        score=float(bin_scores.max()),
        timestamp=locate_in_video(scan.recording, 0),
        duration=format_duration(duration_s),
        polygon_points=" ".join(f"{x},{_CHART_HEIGHT - height:.0f}" for x, height in enumerate([0, *heights, 0])),
    )
