"""Downloading and validating the weights."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from detectors.errors import DetectorError
from detectors.factory import create_detector
from detectors.yolox import weights

FILE_CONTENT = b"network"


@pytest.fixture
def served_path(tmp_path, monkeypatch):
    """A file that a loopback server provides as the published weights. The cache directory is empty."""
    path = tmp_path / "yolox_nano.onnx"
    path.write_bytes(FILE_CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(weights, "WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}/yolox_nano.onnx")
    monkeypatch.setattr(weights, "WEIGHTS_SHA256", hashlib.sha256(FILE_CONTENT).hexdigest())
    monkeypatch.setattr(weights, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv(weights.WEIGHTS_ENVIRONMENT_VARIABLE)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield path
    server.shutdown()
    server.server_close()


def test_find_weights_caches_download(served_path):
    cached_path = weights.find_weights()
    served_path.unlink()
    assert weights.find_weights() == cached_path
    assert cached_path.read_bytes() == FILE_CONTENT


@pytest.mark.parametrize(
    ("modify_file", "expected_cause"),
    [(lambda path: path.write_bytes(b"other"), "SHA-256"), (lambda path: path.unlink(), "404")],
)
def test_find_weights_failed_download_caches_nothing_and_names_alternatives(served_path, modify_file, expected_cause):
    modify_file(served_path)
    with pytest.raises(DetectorError, match=f"{expected_cause}.*SLDA_MONITOR_WEIGHTS.*--detector motion"):
        weights.find_weights()
    assert not list(served_path.parent.glob("cache/*"))


def test_find_weights_rejects_oversized_file(tmp_path):
    path = tmp_path / "oversized.onnx"
    with path.open("wb") as file:
        file.truncate(weights.MAX_WEIGHTS_BYTES + 1)
    with pytest.raises(DetectorError, match="limit of 512 MB"):
        weights.find_weights(path)


def test_create_detector_rejects_invalid_weights(served_path):
    with pytest.raises(DetectorError, match="not a YOLOX network"):
        create_detector("yolox", served_path)
