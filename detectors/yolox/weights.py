"""Locates the YOLOX-Nano weights: a file that the user names, or a verified download from the publisher."""

import hashlib
import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from detectors.errors import DetectorError

WEIGHTS_URL = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx"
WEIGHTS_SHA256 = "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d"
WEIGHTS_ENVIRONMENT_VARIABLE = "SLDA_MONITOR_WEIGHTS"
MISSING_WEIGHTS_HINT = (
    f"Set {WEIGHTS_ENVIRONMENT_VARIABLE} to a copy of yolox_nano.onnx, "
    "or use --detector motion, which needs no weights."
)
DOWNLOAD_TIMEOUT_S = 20
MAX_WEIGHTS_BYTES = 512 << 20


def find_weights(explicit_path: Path | None = None) -> Path:
    """Return `explicit_path`, else the path in `SLDA_MONITOR_WEIGHTS`, else the cached file, downloading it if needed.

    Raises:
        DetectorError: The named file does not exist or exceeds `MAX_WEIGHTS_BYTES`, or the download failed.
    """
    if explicit_path is None and os.environ.get(WEIGHTS_ENVIRONMENT_VARIABLE):
        explicit_path = Path(os.environ[WEIGHTS_ENVIRONMENT_VARIABLE]).expanduser()
    if explicit_path is None:
        cached_path = user_cache_path("slda-monitor") / "yolox_nano.onnx"
        if not cached_path.is_file():
            _download_weights(WEIGHTS_URL, WEIGHTS_SHA256, cached_path)
        return cached_path
    if not explicit_path.is_file():
        raise DetectorError(f"{explicit_path}: no such weights file. {MISSING_WEIGHTS_HINT}")
    if explicit_path.stat().st_size > MAX_WEIGHTS_BYTES:
        raise DetectorError(
            f"{explicit_path}: larger than the limit of {MAX_WEIGHTS_BYTES >> 20} MB for weights. "
            f"{MISSING_WEIGHTS_HINT}"
        )
    return explicit_path


def _download_weights(url: str, expected_sha256: str, output_path: Path) -> None:
    """Download `url`, verify its checksum, and write it atomically to `output_path`."""
    import httpx  # Imported lazily because a reader that has the weights does not need it.

    try:
        content = httpx.get(url, follow_redirects=True, timeout=DOWNLOAD_TIMEOUT_S).raise_for_status().content
        if hashlib.sha256(content).hexdigest() != expected_sha256:
            raise DetectorError(
                f"The file at {url} is not the published YOLOX-Nano (wrong SHA-256). {MISSING_WEIGHTS_HINT}"
            )
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=output_path.parent, delete=False) as temporary_file:
            temporary_file.write(content)
        Path(temporary_file.name).replace(output_path)
    except (httpx.HTTPError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise DetectorError(
            f"Cannot download {url} to {output_path.parent} ({cause}). {MISSING_WEIGHTS_HINT}"
        ) from None
