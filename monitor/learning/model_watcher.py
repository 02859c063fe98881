"""Reloads a camera's model file when it changes."""

import logging
from pathlib import Path

from monitor.model.camera_model import CameraModel
from monitor.model.serialization import ModelCorruptError, ModelReadError, ModelVersionError, load_model

type _FileVersion = tuple[int, int]
"""The inode number, and the modification time in nanoseconds."""

logger = logging.getLogger(__name__)


class ModelFileWatcher:
    """Polls one model file, and handles each way in which loading it can fail.

    Attributes:
        error_message: Why the file cannot be loaded, or None if it is loaded or absent.
    """

    def __init__(self, model_path: Path, camera_name: str) -> None:
        self.error_message: str | None = None
        self._model_path = model_path
        self._camera_name = camera_name
        self._handled_version: _FileVersion | None = None
        self._is_handled_version_loaded = False
        self._corrupt_version: _FileVersion | None = None

    def load_if_changed(self) -> CameraModel | None:
        """Return the model if the file has changed and is valid, otherwise None. Updates `error_message`."""
        try:
            file_status = self._model_path.stat()
        except FileNotFoundError:
            self.error_message = None
            return None
        except OSError as error:
            self._report_error(f"{self._model_path}: cannot read the model ({error.strerror}).")
            return None
        version = (file_status.st_ino, file_status.st_mtime_ns)
        if version != self._handled_version:
            return self._load_version(version)
        if self._is_handled_version_loaded:
            self.error_message = None
        return None

    def _load_version(self, version: _FileVersion) -> CameraModel | None:
        try:
            model = load_model(self._model_path)
        except ModelCorruptError:
            self._quarantine_file(version)
            return None
        except ModelVersionError as error:
            self._handled_version = version  # A retry cannot succeed until the file changes.
            self._is_handled_version_loaded = False
            self._report_error(str(error))
            return None
        except ModelReadError as error:
            self._report_error(f"{self._model_path}: cannot read the model ({error.strerror}). Retrying.")
            return None
        self._handled_version = version
        self._is_handled_version_loaded = True
        self.error_message = None
        return model

    def _quarantine_file(self, version: _FileVersion) -> None:
        """Rename a corrupt model once it is unchanged between two reads, since a copy may still be writing it."""
        if version != self._corrupt_version:
            self._corrupt_version = version
            self.error_message = f"{self._model_path}: the model is damaged or incomplete."
            return
        quarantine_path = self._model_path.with_suffix(".damaged")
        try:
            self._model_path.replace(quarantine_path)
        except OSError as error:
            self._report_error(f"{self._model_path}: the model is damaged and cannot be renamed ({error.strerror}).")
            return
        self.error_message = None
        logger.warning(
            f"{self._camera_name}: the model is damaged. It was renamed to {quarantine_path}. A new one will be fitted."
        )

    def _report_error(self, message: str) -> None:
        if message != self.error_message:
            logger.warning(f"{self._camera_name}: {message}")
        self.error_message = message
