"""The HTML report of `motifs`, which is a single self-contained file."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from monitor.batch.recording import Recording
from monitor.common.errors import UserError
from monitor.common.files import create_directory
from monitor.features.localized_actions import LocalizedActions
from monitor.features.motion_topics import MOTION_TOPICS
from monitor.model.motifs import MotifModel
from monitor.reports.episode_clips import decode_from_frame
from monitor.reports.pages import PAGE_NAME, has_generator_tag, render_template, translate_write_errors
from monitor.reports.timestamps import VideoTimestamp, format_duration, locate_in_video
from monitor.training.motif_occurrences import MotifOccurrences, count_motif_steps, describe_motif
from monitor.video.annotation import encode_jpeg

GENERATOR = "slda-monitor motifs"
MAX_PANELS = 6
MAX_LISTED_OCCURRENCES = 30

_BACKGROUND_SIDE_PX = 720
_BACKGROUND_FRAME_COUNT = 150
_BACKGROUND_FRAME_STRIDE = 15
_BACKGROUND_JPEG_QUALITY = 80
_TIMELINE_WIDTH = 1000  # in SVG units
_AXIS_LABEL_COUNT = 5
_LEGEND_COLOUR_COUNT = 6

# A marker has full size at the reference weight, which is a quantile of the weights that are not negligible.
_NEGLIGIBLE_WEIGHT = 1e-3
_REFERENCE_WEIGHT_QUANTILE = 0.9
_MIN_REFERENCE_WEIGHT = 0.01
_MIN_RELATIVE_WEIGHT = 0.15


@dataclass(frozen=True)
class _Marker:
    """A localized action, drawn on the background image."""

    x: float
    y: float
    scale: float
    shape: str  # ID of an SVG shape in the template
    rotation_degrees: int  # clockwise from the positive x axis
    colour: str


@dataclass(frozen=True)
class _Panel:
    start_s: float
    end_s: float
    markers: list[_Marker]


@dataclass(frozen=True)
class _MotifCard:
    description: str
    duration_s: float
    markers: list[_Marker]
    panels: list[_Panel]
    occurrence_count: int
    timeline_positions: list[int]
    timestamps: list[VideoTimestamp]


def prepare_report_path(output_directory: Path) -> Path:
    """Create `output_directory` and return the path of the page. Call it first, so that a bad path fails early.

    Raises:
        UserError: The directory cannot be created, or it has a page that is not a motif report.
    """
    page_path = output_directory / PAGE_NAME
    with translate_write_errors(output_directory):
        create_directory(output_directory)
        if page_path.exists() and not has_generator_tag(page_path, GENERATOR):
            raise UserError(
                f"{page_path}: --report would overwrite a file that it did not write. Choose another directory."
            )
    return page_path


def write_motif_report(
    page_path: Path,
    motif_model: MotifModel,
    recordings: Sequence[Recording],
    occurrences: MotifOccurrences,
    problems: Sequence[str],
) -> None:
    """Write the page.

    Args:
        page_path: The result of `prepare_report_path`.
        motif_model: The motifs to show.
        recordings: Recordings of one view. The first one provides the background image.
        occurrences: The starts of the motifs in `recordings`.
        problems: Messages about the input that was not analysed.
    """
    background = _estimate_background(recordings[0])
    image_size = (background.shape[1], background.shape[0])
    recording_starts_s = np.cumsum([0, *(recording.duration_s for recording in recordings)])
    total_duration_s = recording_starts_s[-1]
    occurrence_times_s = recording_starts_s[occurrences.recording_indices] + occurrences.times_s
    timeline_positions = (occurrence_times_s / total_duration_s * _TIMELINE_WIDTH).round().astype(int)

    cards = []
    for motif_index, motif in enumerate(motif_model.plsm.motifs):
        steps = np.arange(count_motif_steps(motif))
        occurrence_indices = np.flatnonzero(occurrences.motif_indices == motif_index)
        timestamps = [
            locate_in_video(recordings[occurrences.recording_indices[index]], occurrences.times_s[index])
            for index in occurrence_indices[:MAX_LISTED_OCCURRENCES]
        ]
        card = _MotifCard(
            description=describe_motif(motif, motif_model.actions),
            duration_s=len(steps) * motif_model.step_s,
            markers=_build_markers(motif, steps, motif_model.actions, image_size),
            panels=_build_panels(motif, steps, motif_model, image_size),
            occurrence_count=len(occurrence_indices),
            timeline_positions=np.unique(timeline_positions[occurrence_indices]).tolist(),
            timestamps=timestamps,
        )
        cards.append(card)

    html = render_template(
        "motif_report.html",
        generator=GENERATOR,
        cards=cards,
        background_base64=base64.b64encode(encode_jpeg(background, _BACKGROUND_JPEG_QUALITY)).decode(),
        image_size=image_size,
        video_count=sum(len(recording.files) for recording in recordings),
        total_duration=format_duration(total_duration_s),
        first_timestamp=locate_in_video(recordings[0], 0),
        axis_labels=[format_duration(time_s) for time_s in np.linspace(0, total_duration_s, _AXIS_LABEL_COUNT)],
        boundary_positions=np.unique((recording_starts_s[1:-1] / total_duration_s * _TIMELINE_WIDTH).round()).tolist(),
        timeline_width=_TIMELINE_WIDTH,
        legend_colours=[_compute_colour(fraction) for fraction in np.linspace(0, 1, _LEGEND_COLOUR_COUNT)],
        problems=problems,
    )
    with translate_write_errors(page_path):
        page_path.write_text(html, encoding="utf-8", errors="replace")


def _estimate_background(recording: Recording) -> np.ndarray:
    """Return the median of the recording's first frames, which removes people who pass through."""
    first_index = int(recording.frame_indices[0])
    frames = (frame for frame in decode_from_frame(recording.path, first_index) if frame.index >= first_index)
    sampled_frames = islice(frames, 0, _BACKGROUND_FRAME_COUNT, _BACKGROUND_FRAME_STRIDE)
    images = [frame.render_snapshot(_BACKGROUND_SIDE_PX) for frame in sampled_frames]
    median = np.median([image for image in images if image.shape == images[0].shape], axis=0).astype(np.uint8)
    scale = _BACKGROUND_SIDE_PX / max(median.shape)
    return cv2.resize(median, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


def _build_panels(
    motif: np.ndarray, steps: np.ndarray, motif_model: MotifModel, image_size: tuple[int, int]
) -> list[_Panel]:
    panels = []
    for panel_steps in np.array_split(steps, min(MAX_PANELS, len(steps))):
        start_s = panel_steps[0] * motif_model.step_s
        end_s = (panel_steps[-1] + 1) * motif_model.step_s
        panels.append(_Panel(start_s, end_s, _build_markers(motif, panel_steps, motif_model.actions, image_size)))
    return panels


def _build_markers(
    motif: np.ndarray, steps: np.ndarray, actions: LocalizedActions, image_size: tuple[int, int]
) -> list[_Marker]:
    """Return a marker for each likely action in `steps`, sized by its weight and coloured by its most likely step.

    Args:
        motif: Probability of each action at each step. Shape (step_count, action_count).
        steps: Indices of the steps to draw.
        actions: The position and heading of each action.
        image_size: Width and height of the background image.
    """
    weights = motif[steps].sum(axis=0)
    peak_time_fractions = steps[motif[steps].argmax(axis=0)] / max(count_motif_steps(motif) - 1, 1)
    significant_weights = weights[weights > _NEGLIGIBLE_WEIGHT]
    reference_weight = _MIN_REFERENCE_WEIGHT
    if len(significant_weights):
        reference_weight = max(np.quantile(significant_weights, _REFERENCE_WEIGHT_QUANTILE), reference_weight)
    markers = []
    for action in np.flatnonzero(weights > _MIN_RELATIVE_WEIGHT * reference_weight):
        x, y = (actions.centers[action] * image_size).round().tolist()
        shape = MOTION_TOPICS[int(actions.motion_topics[action])].split()[0]  # "standing", "walking" or "running"
        marker = _Marker(
            x=x,
            y=y,
            scale=round(min(weights[action] / reference_weight, 1) ** 0.5, 2),
            shape=shape,
            rotation_degrees=0 if shape == "standing" else round(np.degrees(actions.headings_rad[action])),
            colour=_compute_colour(peak_time_fractions[action]),
        )
        markers.append(marker)
    return markers


def _compute_colour(fraction: float) -> str:
    """Map 0 to 1 onto a CSS colour from blue through red to yellow, which also runs from dark to light."""
    hue_degrees = (215 + 200 * fraction) % 360
    lightness_percent = 52 + 10 * fraction
    return f"hsl({hue_degrees:.0f} 95% {lightness_percent:.0f}%)"
