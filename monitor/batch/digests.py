"""Digests of the code and the weights that measurements depend on.

They invalidate stale checkpoints, and detect cluster workers with a different installation.
"""

import hashlib
from functools import cache
from pathlib import Path

from detectors.errors import DetectorError
from detectors.yolox.weights import MISSING_WEIGHTS_HINT, find_weights

MEASUREMENT_PACKAGES = (
    "detectors",
    "monitor.batch",
    "monitor.common",
    "monitor.measurements",
    "monitor.video",
    "monitor.vision",
)
"""Every package that reading a chunk imports. A test compares this list with the actual imports."""

_IMPORT_ROOT = Path(__file__).parents[2]
_DIGEST_LENGTH = 12


@cache
def compute_code_digest() -> str:
    """Return a digest of the source of MEASUREMENT_PACKAGES. A version number would miss installs from Git.

    Raises:
        FileNotFoundError: One of the packages has no source files.
    """
    digest = hashlib.sha256()
    for package_name in MEASUREMENT_PACKAGES:
        package_directory = _IMPORT_ROOT.joinpath(*package_name.split("."))
        source_paths = sorted(package_directory.rglob("*.py"))
        if not source_paths:
            raise FileNotFoundError(
                f"MEASUREMENT_PACKAGES lists {package_name}, but {package_directory} has no source."
            )
        for source_path in source_paths:
            digest.update(source_path.read_bytes())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def compute_weights_digest(detector_name: str) -> str:
    """Return a digest of the detector's weights, or "" if it has none. Missing weights are downloaded.

    Raises:
        DetectorError: The weights cannot be found or read.
    """
    if detector_name != "yolox":
        return ""
    weights_path = find_weights()
    try:
        return hashlib.sha256(weights_path.read_bytes()).hexdigest()[:_DIGEST_LENGTH]
    except OSError as error:
        message = f"{weights_path}: cannot read the weights ({error.strerror}). {MISSING_WEIGHTS_HINT}"
        raise DetectorError(message) from None
