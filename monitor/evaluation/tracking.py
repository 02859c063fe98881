"""Tracking accuracy against ground truth in the MOT format.

MOTA is from Bernardin and Stiefelhagen (2008), and IDF1 from Ristani et al. (2016).
"""

from collections import Counter
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from detectors.boxes import compute_iou
from detectors.factory import create_detector
from monitor.common.csv_files import read_text_file
from monitor.common.errors import UserError
from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.video.frame import Frame
from monitor.vision.frame_analyzer import FrameAnalyzer

MIN_MATCH_IOU = 0.5
CONTINUITY_BONUS = 4
"""Added to the assignment weight of a person's previous match, so that it is kept while its IoU suffices."""

PADDING_BGR = (114, 114, 114)

type BoxesByFrame = dict[int, tuple[np.ndarray, np.ndarray]]
"""By zero-based frame index: the ids, of shape (box_count,), and left, top, right and bottom in pixels."""


def read_mot_file(path: Path) -> BoxesByFrame:
    """Read a file in the MOT format, whose frames count from 1.

    Raises:
        UserError: The file cannot be read, or is not in that format.
    """
    try:
        table = np.loadtxt(read_text_file(path).splitlines(), delimiter=",", usecols=range(6), ndmin=2)
    except ValueError:
        raise UserError(f"{path}: not in the MOT format. Each line starts: frame,id,left,top,width,height") from None
    table[:, 4:] += table[:, 2:4]
    boxes_by_frame = {}
    for frame_number in np.unique(table[:, 0]):
        frame_table = table[table[:, 0] == frame_number]
        boxes_by_frame[int(frame_number) - 1] = (frame_table[:, 1].astype(int), frame_table[:, 2:])
    return boxes_by_frame


def track_video(path: Path, detector_name: str, padded_size: tuple[int, int] | None = None) -> BoxesByFrame:
    """Return the tracks in each analysed frame, in the pixel coordinates of the video.

    With `padded_size`, a width and a height in pixels, each frame is first centred in a grey image of that size.
    """
    analyzer = FrameAnalyzer(create_detector(detector_name))
    boxes_by_frame = {}
    with open_video(path) as container:
        for frame in Decoder(container).decode_all_frames():
            # Half of the added size, rounded down to an even number for chroma subsampling.
            margins_px = np.maximum(np.subtract(padded_size or frame.size, frame.size), 0) // 4 * 2
            input_frame = _pad_frame(frame, *margins_px.tolist()) if margins_px.any() else frame
            observation = analyzer.analyze_frame(input_frame)
            if observation:
                boxes_px = observation.rows["box"] * (input_frame.source_size * 2) - np.tile(margins_px, 2)
                boxes_by_frame[frame.index] = (observation.rows["track"], boxes_px)
    return boxes_by_frame


def compute_tracking_metrics(true_boxes: BoxesByFrame, predicted_boxes: BoxesByFrame) -> dict[str, float]:
    """Return MOTA, IDF1, recall and the number of identity switches, over the frames of `predicted_boxes`."""
    true_count = 0
    predicted_count = 0
    match_count = 0
    switch_count = 0
    last_track_by_person: dict[int, int] = {}
    overlap_frame_counts: Counter[tuple[int, int]] = Counter()
    for frame_index, (track_ids, track_boxes) in sorted(predicted_boxes.items()):
        person_ids, person_boxes = true_boxes.get(frame_index, (np.empty(0, int), np.empty((0, 4))))
        true_count += len(person_ids)
        predicted_count += len(track_ids)
        iou = compute_iou(person_boxes, track_boxes)
        for person_index, track_index in np.argwhere(iou >= MIN_MATCH_IOU):
            overlap_frame_counts[person_ids[person_index], track_ids[track_index]] += 1
        for person_id, track_id in _match_boxes(person_ids, track_ids, iou, last_track_by_person):
            match_count += 1
            if last_track_by_person.get(person_id, track_id) != track_id:
                switch_count += 1
            last_track_by_person[person_id] = track_id
    miss_count = true_count - match_count
    false_positive_count = predicted_count - match_count
    identity_match_count = _count_identity_matches(overlap_frame_counts)
    return {
        "mota": round(1 - (miss_count + false_positive_count + switch_count) / max(true_count, 1), 3),
        "idf1": round(2 * identity_match_count / max(true_count + predicted_count, 1), 3),
        "recall": round(match_count / max(true_count, 1), 3),
        "switches": switch_count,
    }


def _match_boxes(
    person_ids: np.ndarray, track_ids: np.ndarray, iou: np.ndarray, last_track_by_person: dict[int, int]
) -> list[tuple[int, int]]:
    """Return the matched (person id, track id) pairs of one frame. `iou` has shape (person_count, track_count)."""
    last_track_ids = [last_track_by_person.get(person_id, -1) for person_id in person_ids]
    is_continued = np.equal.outer(last_track_ids, track_ids)
    is_candidate = iou >= MIN_MATCH_IOU
    person_indices, track_indices = linear_sum_assignment(-(1 + iou + CONTINUITY_BONUS * is_continued) * is_candidate)
    return [
        (person_ids[person_index], track_ids[track_index])
        for person_index, track_index in zip(person_indices, track_indices, strict=True)
        if is_candidate[person_index, track_index]
    ]


def _count_identity_matches(overlap_frame_counts: Counter[tuple[int, int]]) -> int:
    """Return the number of matched boxes under the best one-to-one assignment of person ids to track ids (IDTP)."""
    id_pairs = np.array(list(overlap_frame_counts), int).reshape(-1, 2)
    count_matrix = np.zeros(id_pairs.max(axis=0, initial=0) + 1)
    count_matrix[id_pairs[:, 0], id_pairs[:, 1]] = list(overlap_frame_counts.values())
    return int(count_matrix[linear_sum_assignment(-count_matrix)].sum())


def _pad_frame(frame: Frame, margin_x_px: int, margin_y_px: int) -> Frame:
    image = frame.render_snapshot(max(frame.size))
    padded_image = cv2.copyMakeBorder(
        image, margin_y_px, margin_y_px, margin_x_px, margin_x_px, cv2.BORDER_CONSTANT, value=PADDING_BGR
    )
    yuv_planes = cv2.cvtColor(padded_image, cv2.COLOR_BGR2YUV_I420).astype(np.uint8, copy=False)
    return Frame(av.VideoFrame.from_ndarray(yuv_planes, format="yuv420p"), frame.index, frame.time_s)
