"""Locations of the checkout, and of the evaluation data and weights, which are not part of it."""

from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[1]
SHARED_DIRECTORY = REPOSITORY_DIRECTORY.parent / "shared"
DATA_DIRECTORY = SHARED_DIRECTORY / "data"
WEIGHTS_PATH = SHARED_DIRECTORY / "models" / "yolox_nano.onnx"
