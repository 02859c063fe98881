"""The model file: a header line with the versions, the SHA-256 digest of the body, and a MessagePack body."""

import hashlib
import re
from pathlib import Path

import msgspec

from monitor.common.errors import UserError
from monitor.common.files import write_atomically
from monitor.common.msgpack import decode_record, encode_record
from monitor.measurements.schema import FEATURES_VERSION
from monitor.model.camera_model import CameraModel, OriginalFile
from monitor.model.format_1 import convert_format_1

FORMAT_VERSION = 2
MAGIC = b"slda-monitor model "
MAX_BODY_BYTES = 256 << 20
_MAX_HEADER_BYTES = 64
_DIGEST_BYTES = hashlib.sha256().digest_size
_HEADER_PATTERN = re.compile(MAGIC + rb"(\d{1,6}) features (\d{1,6})\n")
_TRAINING_HINT = "Create a model with `slda-monitor train`."

type ModelVersion = tuple[int, int]
"""The format version and the features version."""
CONVERTERS = {(1, 1): convert_format_1}
"""For each released version but the current one, a function from its MessagePack body to a model and its id."""


class ModelReadError(UserError):
    """The operating system could not read the file. Its content may be valid, so a retry may succeed."""

    def __init__(self, message: str, strerror: str | None = None) -> None:
        super().__init__(message)
        self.strerror = strerror


class ModelVersionError(UserError):
    """The file has a version that this release cannot load."""


class ModelCorruptError(UserError):
    """The file was read completely, and is not a valid model."""


def save_model(model: CameraModel, path: Path) -> None:
    """Write `model` atomically. After any interruption, `path` holds either the old model or the new one.

    Raises:
        UserError: The file cannot be written.
    """
    if model.original_file:  # An unmodified model keeps its bytes, and so its id.
        content = model.original_file.content
    else:
        content = _build_file_content((FORMAT_VERSION, FEATURES_VERSION), encode_record(model))
    try:
        write_atomically(path, content)
    except OSError as error:
        raise UserError(f"{path}: cannot write the model ({error.strerror}). Choose another path.") from None


def load_model(path: Path) -> CameraModel:
    """Read a model file, and convert it in memory if it has an older version. The file is not modified.

    Raises:
        ModelReadError: The file cannot be read.
        ModelVersionError: The version is newer than this release, or has no migration.
        ModelCorruptError: The file is not a model, or is damaged.
    """
    version, digest, body = _read_model_file(path)
    format_version, features_version = version
    if format_version > FORMAT_VERSION or features_version > FEATURES_VERSION:
        raise ModelVersionError(f"{path}: this model is from a newer slda-monitor. Upgrade, or train it again.")
    corruption_message = f"{path}: the model is damaged or truncated. Copy it again, or train it again."
    if hashlib.sha256(body).digest() != digest:
        raise ModelCorruptError(corruption_message)
    is_current = version == (FORMAT_VERSION, FEATURES_VERSION)
    if not is_current and version not in CONVERTERS:
        raise ModelVersionError(
            f"{path}: this model has the older format {format_version}, features {features_version}, "
            "for which there is no migration. Train it again."
        )
    try:
        if is_current:
            return decode_record(body, CameraModel)
        model, model_id = CONVERTERS[version](body)
    except msgspec.DecodeError:
        raise ModelCorruptError(corruption_message) from None
    vars(model)["original_file"] = OriginalFile(model_id, _build_file_content(version, body))
    return model


def _build_file_content(version: ModelVersion, body: bytes) -> bytes:
    format_version, features_version = version
    return MAGIC + f"{format_version} features {features_version}\n".encode() + hashlib.sha256(body).digest() + body


def _read_model_file(path: Path) -> tuple[ModelVersion, bytes, bytes]:
    """Return the version, the stored digest and the body."""
    try:
        with path.open("rb") as file:
            header = _HEADER_PATTERN.fullmatch(file.readline(_MAX_HEADER_BYTES))
            if not header:
                raise ModelCorruptError(f"{path}: not a slda-monitor model. {_TRAINING_HINT}")
            digest = file.read(_DIGEST_BYTES)
            body = file.read(MAX_BODY_BYTES)
    except OSError as error:
        message = f"{path}: cannot read the model ({error.strerror}). {_TRAINING_HINT}"
        raise ModelReadError(message, error.strerror) from None
    return (int(header[1]), int(header[2])), digest, body
