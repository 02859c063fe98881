"""Convert track files to recordings, which training and scanning use like those of video."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.batch.job import ProgressReporter
from monitor.batch.recording import Recording, RecordingFile
from monitor.batch.track_files import TrackBoxes, read_track_file
from monitor.common.errors import UserError
from monitor.measurements.box_tracks import build_box_measurements
from monitor.measurements.view import THUMBNAIL_SIZE, View
from monitor.model.camera_model import CameraModel

TRACKS_DETECTOR_NAME = "tracks"
"""`CameraModel.detector` of a model that was trained on track files."""

ASPECT_RATIO_TOLERANCE = 0.02
"""Allows for a frame size that was rounded after scaling, or padded as 1080 is to 1088."""


@dataclass(frozen=True)
class TrackFormat:
    """The properties of the tracked video, which a track file does not contain.

    Attributes:
        fps: The rate at which the frame numbers advance.
        frame_size: Width and height in pixels.
    """

    fps: float
    frame_size: tuple[int, int]

    @property
    def view(self) -> View:
        """A blank view. All blank views match each other, so all track files are recordings of one view."""
        width, height = self.frame_size
        return View(np.zeros(THUMBNAIL_SIZE[::-1], np.uint8), width / height)


def validate_track_model(model: CameraModel, model_path: Path | None, track_format: TrackFormat) -> None:
    """Raise `UserError` unless `model` was trained on track files with the aspect ratio of `track_format`."""
    if model.detector != TRACKS_DETECTOR_NAME:
        raise UserError(f"{model_path}: trained on video, so it cannot score track files. Train with --tracks.")
    width, height = track_format.frame_size
    for scene in model.scenes:
        if not math.isclose(scene.view.aspect_ratio, width / height, rel_tol=ASPECT_RATIO_TOLERANCE):
            raise UserError(
                f"{model_path}: trained on frames with an aspect ratio of {scene.view.aspect_ratio:.2f}, but "
                f"--frame-size {width}x{height} has {width / height:.2f}. Check --frame-size, or train on this view."
            )


def iterate_track_recordings(
    paths: Sequence[Path], track_format: TrackFormat, reporter: ProgressReporter
) -> Iterator[Recording]:
    """Yield the recording of each track file. An invalid file is reported as a problem, and skipped."""
    for file_count, path in enumerate(paths, start=1):
        try:
            recording = read_track_recording(path, track_format)
        except UserError as error:
            reporter.report_problem(str(error))
        else:
            if not len(recording.rows):
                reporter.report_note(f"{path}: contains no tracks.")
            yield recording
        reporter.report_progress(file_count / len(paths))


def read_track_recording(path: Path, track_format: TrackFormat, min_frame_count: int = 1) -> Recording:
    """Read a track file. The recording lasts from frame 1 to its last box, or for `min_frame_count` frames.

    Raises:
        UserError: The file is unreadable or invalid.
    """
    boxes = read_track_file(path, track_format.frame_size)
    rows = _build_rows(boxes, track_format)
    frame_count = max(min_frame_count, int(boxes.frame_indices.max(initial=0)) + 1)
    return Recording(
        rows=rows,
        duration_s=frame_count / track_format.fps,
        view=track_format.view,
        path=path,
        frame_size=track_format.frame_size,
        frame_indices=_list_analysed_frames(rows, frame_count),
        frame_count=frame_count,
        start_datetime=None,
        descriptor_extents=(),
        problems=(),
        files=(RecordingFile(path, 0.0, 0),),
        has_video=False,
    )


def _build_rows(boxes: TrackBoxes, track_format: TrackFormat) -> np.ndarray:
    """Convert `boxes` at the rate of the tracker, which may have processed only every nth frame.

    Subsampling such a file by its frame numbers would drop most of its boxes, or all of them.
    """
    frame_step = int(np.gcd.reduce(np.diff(np.unique(boxes.frame_indices)))) or 1
    step_indices, frame_offsets = np.divmod(boxes.frame_indices, frame_step)
    tracker_fps = track_format.fps / frame_step
    rows = build_box_measurements(step_indices, boxes.track_ids, boxes.boxes_px, tracker_fps, track_format.frame_size)
    rows["frame"] = rows["frame"] * frame_step + frame_offsets.max(initial=0)
    rows["time_s"] = rows["frame"] / track_format.fps
    return rows


def _list_analysed_frames(rows: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the indices of the sampled frames. Of consecutive empty frames, only the first is listed."""
    occupied_indices = np.unique(rows["frame"])
    frame_stride = np.diff(occupied_indices).min() if len(occupied_indices) > 1 else 1
    frame_indices: np.ndarray = np.unique(np.concatenate([[0], occupied_indices, occupied_indices + frame_stride]))
    return frame_indices[frame_indices < frame_count]
