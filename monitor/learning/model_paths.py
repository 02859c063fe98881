"""Locations of a camera's learned models in the state directory."""

from pathlib import Path

from monitor.common.text import make_slug


def get_model_path(state_directory: Path, camera_name: str) -> Path:
    """Return the path of the camera's current model."""
    return state_directory / "models" / f"{make_slug(camera_name)}.model"


def get_previous_model_path(state_directory: Path, camera_name: str) -> Path:
    """Return the path of the model that the last fit replaced."""
    return get_model_path(state_directory, camera_name).with_suffix(".previous")
