"""The reduction of the published ONNX graph."""

import cv2
import numpy as np

from detectors.yolox.onnx_model import YoloxModel, onnxruntime  # That module disables telemetry before the import.
from testing.marks import requires_data
from testing.paths import DATA_DIRECTORY, WEIGHTS_PATH


@requires_data
def test_specialized_graph_matches_published_graph():
    _, image = cv2.VideoCapture(str(DATA_DIRECTORY / "pets/s2l1.mp4")).read()
    image = cv2.resize(image, (416, 416))
    published_session = onnxruntime.InferenceSession(WEIGHTS_PATH, providers=["CPUExecutionProvider"])
    predictions = published_session.run(None, {"images": image.transpose(2, 0, 1)[None].astype(np.float32)})[0][0]
    retained_prediction_count = 52**2 + 26**2  # The heads with strides 8 and 16.
    expected = (predictions[:, 4] * predictions[:, 5])[:retained_prediction_count]

    _, confidences = YoloxModel(WEIGHTS_PATH).predict_boxes(image)

    assert confidences.max() > 0.6
    np.testing.assert_allclose(confidences, expected[expected > confidences.min() - 1e-4], atol=1e-4)
