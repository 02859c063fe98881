"""The YOLOX-Nano detector, which runs on mosaics of crops around tracks and motion instead of on whole frames."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from detectors.base import DetectionRequest, Detections, ImageSource
from detectors.boxes import Box, Vector, compute_sizes, find_overlapping_pairs, stack_boxes, unstack_boxes
from detectors.yolox import tiling
from detectors.yolox.crop_selection import compute_crop_scale, select_crops
from detectors.yolox.onnx_model import PADDING_VALUE, YoloxModel
from detectors.yolox.tiling import Crop, Mosaic, Tile, merge_crops, pack_mosaics


@dataclass(frozen=True, slots=True)
class YoloxDetectorParameters:
    """Parameters of `YoloxDetector`.

    Attributes:
        interval_s: Base time between two detector passes for a moving person.
        min_box_side_px: A detection with a shorter side, in image pixels, is discarded.
        duplicate_iou: Two detections with a larger intersection over union are the same person.
        part_coverage: A detection is a body part if the intersection exceeds this fraction of the smaller box, and
            its confidence is below `part_confidence_ratio` times that of the other detection.
        part_confidence_ratio: See `part_coverage`.
        truncation_margin_px: A detection is truncated if it is closer to a tile edge than this many input pixels plus
            `truncation_margin_heights`.
        truncation_margin_heights: See `truncation_margin_px`. In box heights.
        max_refinement_crops: Maximum number of crops in the refinement pass.
        refinement_min_confidence: A truncated detection is refined only above this confidence.
        refinement_max_coverage: It is refined only if complete detections cover less than this fraction of it.
        refinement_min_request_coverage: It must also cover more than this fraction of a requested box.
        refinement_margin_lengths: Margin of a refinement crop, relative to the longer side of the detection.
    """

    interval_s: float = 0.28
    min_box_side_px: int = 2
    duplicate_iou: float = 0.5
    part_coverage: float = 0.9
    part_confidence_ratio: float = 0.6
    truncation_margin_px: int = 1
    truncation_margin_heights: float = 0.05
    max_refinement_crops: int = 2
    refinement_min_confidence: float = 0.25
    refinement_max_coverage: float = 0.6
    refinement_min_request_coverage: float = 0.5
    refinement_margin_lengths: float = 0.6


PARAMETERS = YoloxDetectorParameters()


class _Candidate(NamedTuple):
    """A detection in image pixels. It is truncated if it touches a tile edge that is not an image edge."""

    box: Box
    confidence: float
    is_truncated: bool


class YoloxDetector:
    """Detects people with the YOLOX network in the file `weights_path`. It implements `Detector`.

    Raises:
        DetectorError: The file is not a YOLOX network.
    """

    interval_s = PARAMETERS.interval_s
    classifies_people = True

    def __init__(self, weights_path: Path) -> None:
        self._model = YoloxModel(weights_path)

    def detect(self, request: DetectionRequest) -> Detections:
        """Return the people in the regions of `request`, in order of decreasing confidence."""
        candidates = self._detect_in_crops(request.image, select_crops(request))
        candidates += self._detect_in_crops(request.image, _select_refinement_crops(candidates, request))
        people = _remove_duplicates([candidate for candidate in candidates if not candidate.is_truncated])
        boxes = stack_boxes(person.box for person in people)
        return Detections(boxes, np.array([person.confidence for person in people]))

    def _detect_in_crops(self, image: ImageSource, crops: Iterable[Crop]) -> list[_Candidate]:
        candidates: list[_Candidate] = []
        for mosaic in pack_mosaics(crops, image.size):
            candidates += self._detect_in_mosaic(image, mosaic)
        return candidates

    def _detect_in_mosaic(self, image: ImageSource, mosaic: Mosaic) -> Iterator[_Candidate]:
        mosaic_image, tile_offsets = _render_mosaic(image, mosaic)
        boxes, confidences = self._model.predict_boxes(mosaic_image)
        rectangles = np.concatenate([boxes[:, :2], compute_sizes(boxes)], axis=1).tolist()
        for index in cv2.dnn.NMSBoxes(rectangles, confidences.tolist(), 0, PARAMETERS.duplicate_iou):
            mosaic_box = Box(*boxes[index].tolist())
            tile_index = max(bisect(tile_offsets, mosaic_box.center.x) - 1, 0)
            tile = mosaic[tile_index]
            tile_box = mosaic_box.translate_by(Vector(-tile_offsets[tile_index], 0))
            image_box = _convert_to_image_coordinates(tile_box, tile).clip_to(image.size)
            if min(image_box.width, image_box.height) >= PARAMETERS.min_box_side_px:
                yield _Candidate(image_box, confidences.item(index), _is_truncated(tile_box, tile, image.size))


def _render_mosaic(image: ImageSource, mosaic: Mosaic) -> tuple[np.ndarray, list[int]]:
    """Return the BGR image of `mosaic`, and the x offset of each tile in it."""
    gap_px = tiling.PARAMETERS.gap_px
    *tile_offsets, end_offset = accumulate((tile.width + gap_px for tile in mosaic), initial=0)
    mosaic_height = max(tile.height for tile in mosaic)
    mosaic_image = np.full((mosaic_height, end_offset - gap_px, 3), PADDING_VALUE, np.uint8)
    for (region, width, height), offset in zip(mosaic, tile_offsets, strict=True):
        mosaic_image[:height, offset : offset + width] = image.crop_bgr(np.array(region), (width, height))
    return mosaic_image, tile_offsets


def _convert_to_image_coordinates(tile_box: Box, tile: Tile) -> Box:
    region = tile.region
    scale_x = region.width / tile.width
    scale_y = region.height / tile.height
    return Box(
        region.left + tile_box.left * scale_x,
        region.top + tile_box.top * scale_y,
        region.left + tile_box.right * scale_x,
        region.top + tile_box.bottom * scale_y,
    )


def _is_truncated(tile_box: Box, tile: Tile, image_size: tuple[int, int]) -> bool:
    """Return whether `tile_box`, in tile pixels, touches an edge of `tile` that is not an edge of the image."""
    image_width, image_height = image_size
    region = tile.region
    margin = PARAMETERS.truncation_margin_px + PARAMETERS.truncation_margin_heights * tile_box.height
    return (
        (tile_box.left < margin and region.left > 0)
        or (tile_box.top < margin and region.top > 0)
        or (tile_box.right > tile.width - margin and region.right < image_width)
        or (tile_box.bottom > tile.height - margin and region.bottom < image_height)
    )


def _select_refinement_crops(candidates: list[_Candidate], request: DetectionRequest) -> list[Crop]:
    """Return larger crops for people who extend beyond their first crop, for example by a raised arm or a sprint."""
    complete_boxes = [candidate.box for candidate in candidates if not candidate.is_truncated]
    truncated_boxes = [
        candidate.box
        for candidate in candidates
        if candidate.is_truncated
        and candidate.confidence > PARAMETERS.refinement_min_confidence
        and candidate.box.max_coverage(complete_boxes) < PARAMETERS.refinement_max_coverage
    ]
    if not truncated_boxes:
        return []
    requested_boxes = unstack_boxes(request.track_boxes) + unstack_boxes(request.motion_boxes)
    min_coverage = PARAMETERS.refinement_min_request_coverage
    crops = []
    for box in truncated_boxes:
        if any(box.intersection_area(requested) > min_coverage * requested.area for requested in requested_boxes):
            margin = PARAMETERS.refinement_margin_lengths * box.longer_side
            region = box.expand_by(margin, margin).clip_to(request.image.size)
            crops.append(Crop(region, compute_crop_scale(box.longer_side)))
    return merge_crops(crops)[: PARAMETERS.max_refinement_crops]


def _remove_duplicates(candidates: list[_Candidate]) -> list[_Candidate]:
    """Apply non-maximum suppression across crops, and return the rest in order of decreasing confidence.

    Duplicates occur because crops overlap, and because the network also reports body parts with a lower confidence.
    """
    candidates = sorted(candidates, key=lambda candidate: -candidate.confidence)
    overlapping_pairs = find_overlapping_pairs([candidate.box for candidate in candidates])
    suppressed_indices: set[int] = set()
    for stronger_index, weaker_index, intersection in sorted(overlapping_pairs):
        if stronger_index in suppressed_indices:
            continue
        stronger = candidates[stronger_index]
        weaker = candidates[weaker_index]
        union = stronger.box.area + weaker.box.area - intersection
        is_body_part = (
            intersection > PARAMETERS.part_coverage * min(stronger.box.area, weaker.box.area)
            and weaker.confidence < PARAMETERS.part_confidence_ratio * stronger.confidence
        )
        if intersection > PARAMETERS.duplicate_iou * union or is_body_part:
            suppressed_indices.add(weaker_index)
    return [candidate for index, candidate in enumerate(candidates) if index not in suppressed_indices]
