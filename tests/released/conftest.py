"""The fixtures that each release wrote."""

import json
import lzma
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


@dataclass(frozen=True)
class Release:
    """The files that one release wrote, and the values that were recorded with them."""

    version: str

    def extract_files(self, output_directory: Path) -> Path:
        """Extract the archive into `output_directory`, and return that directory."""
        with tarfile.open(FIXTURE_DIRECTORY / f"{self.version}.tar.xz") as archive:
            archive.extractall(output_directory, filter="data")
        return output_directory

    def load_expected(self, section: str) -> dict:
        """Return one section of the recorded values."""
        return json.loads(lzma.decompress((FIXTURE_DIRECTORY / f"{self.version}.json.xz").read_bytes()))[section]


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def release(request):
    return Release(request.param)


@pytest.fixture(scope="module")
def latest_release():
    return Release("0.2.0")


@pytest.fixture(scope="module")
def released_names():
    """The names in each public interface of 0.2.0."""
    return json.loads((FIXTURE_DIRECTORY / "interfaces.json").read_text())
