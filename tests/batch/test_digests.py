"""Tests of the digest that invalidates checkpoints when the code changes."""

import subprocess
import sys

import pytest

from monitor.batch import digests

LIST_WORKER_MODULES = """
import sys
import detectors.factory, detectors.yolox.detector, monitor.batch.chunk_reader, monitor.batch.executors.worker
print(*(name for name in sys.modules if name.startswith(("monitor.", "detectors"))))
"""
compute_uncached_digest = digests.compute_code_digest.__wrapped__


@pytest.fixture
def source_root(tmp_path, monkeypatch):
    for package_name in digests.MEASUREMENT_PACKAGES:
        package_directory = tmp_path / package_name.replace(".", "/")
        package_directory.mkdir(parents=True)
        (package_directory / "__init__.py").touch()
    monkeypatch.setattr(digests, "_IMPORT_ROOT", tmp_path)
    return tmp_path


def test_code_digest_covers_every_module_that_a_worker_imports():
    module_names = subprocess.check_output([sys.executable, "-c", LIST_WORKER_MODULES], text=True).split()
    assert "monitor.vision.frame_analyzer" in module_names
    assert [name for name in module_names if not name.startswith(digests.MEASUREMENT_PACKAGES)] == []


def test_code_digest_changes_with_source(source_root):
    original_digest = compute_uncached_digest()
    (source_root / "monitor/measurements/schema.py").write_text("ABSENT_WORD = -2")
    assert compute_uncached_digest() != original_digest


def test_code_digest_fails_on_missing_package(source_root):
    (source_root / "monitor/vision").rename(source_root / "monitor/moved")
    with pytest.raises(FileNotFoundError, match=r"monitor\.vision"):
        compute_uncached_digest()
