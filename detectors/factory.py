"""Creates a detector from its name."""

from pathlib import Path

from detectors.base import Detector
from detectors.errors import DetectorError
from detectors.motion import MotionDetector
from detectors.yolox.weights import find_weights


def create_detector(name: str, weights_path: Path | None = None) -> Detector:
    """Create a built-in detector.

    Args:
        name: "yolox" or "motion".
        weights_path: The YOLOX weights file. The default is the result of `find_weights`.

    Raises:
        DetectorError: `name` is not a built-in detector, or the weights cannot be loaded.
    """
    if name == "motion":
        return MotionDetector()
    if name != "yolox":
        raise DetectorError(
            f'The model was trained with the custom detector "{name}", which only the library can supply. '
            "Scan with monitor.library, or train again."
        )
    from detectors.yolox.detector import YoloxDetector  # Imported lazily because it loads ONNX Runtime.

    return YoloxDetector(find_weights(weights_path))
