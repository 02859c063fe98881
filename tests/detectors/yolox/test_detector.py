"""The YOLOX detector on an annotated image."""

import av
import cv2
import numpy as np
import pytest

from detectors.base import DetectionRequest
from detectors.boxes import Box, compute_iou, compute_sizes
from detectors.height_estimator import HeightEstimator
from detectors.yolox.detector import YoloxDetector
from monitor.video.frame import Frame
from monitor.vision.tracking.tracker import create_background_model
from testing.marks import requires_data
from testing.paths import DATA_DIRECTORY, WEIGHTS_PATH

pytestmark = requires_data


@pytest.fixture
def street_image():
    _, image = cv2.VideoCapture(str(DATA_DIRECTORY / "pets/s2l1.mp4")).read()
    return image


@pytest.fixture
def ground_truth_boxes():
    """The annotated people in `street_image`. The columns of the file are frame, id, left, top, width and height."""
    table = np.loadtxt(DATA_DIRECTORY / "pets/gt.txt", delimiter=",")
    rectangles = table[table[:, 0] == 1, 2:6]
    return np.hstack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]])


def detect_confident_boxes(image, track_boxes, search_full_frame=False):
    frame = Frame(av.VideoFrame.from_ndarray(image, format="bgr24"), 0, 0.0)
    request = DetectionRequest(
        image=frame,
        foreground=create_background_model(frame).apply_frame(frame.downscaled_planes),
        height_estimator=HeightEstimator(frame.size[1]),
        track_boxes=track_boxes,
        is_uncertain=np.zeros(len(track_boxes), bool),
        motion_boxes=np.empty((0, 4)),
        search_full_frame=search_full_frame,
    )
    detections = YoloxDetector(WEIGHTS_PATH).detect(request)
    return detections.boxes[detections.confidences > 0.5]


def test_detect_maps_mosaic_boxes_to_image_coordinates(street_image, ground_truth_boxes):
    boxes = detect_confident_boxes(street_image, ground_truth_boxes + 4)
    assert len(ground_truth_boxes) > 1
    assert (compute_iou(ground_truth_boxes, boxes).max(axis=1) > 0.5).all()


def test_detect_full_frame_search_finds_person_filling_image(street_image, ground_truth_boxes):
    left, top, right, bottom = map(round, Box(*ground_truth_boxes[0]).expand_by(25, 3))
    close_up_image = cv2.resize(street_image[top:bottom, left:right], (640, 640))
    boxes = detect_confident_boxes(close_up_image, np.empty((0, 4)), search_full_frame=True)
    assert compute_sizes(boxes)[:, 1].max() > 480
