"""The options of a measurement extraction, and the interface that receives its progress."""

from dataclasses import dataclass
from typing import Protocol

from detectors.base import Detector
from monitor.measurements.codebook import Codebook


class ProgressReporter(Protocol):
    """Receives the progress and the messages of a long operation."""

    def report_progress(self, fraction: float) -> None:
        """Report the completed fraction, from 0 to 1. May be called from any thread."""

    def report_note(self, message: str) -> None:
        """Report an informational message."""

    def report_problem(self, message: str) -> None:
        """Report input that was not analysed. The operation continues."""


@dataclass(frozen=True)
class ExtractionJob:
    """How to extract measurements from video files.

    Attributes:
        detector_name: Name of the detector.
        codebook: Quantizes descriptors to motion words. If None, the descriptors are kept for training a codebook.
        join_files: If True, files that continue each other form one recording. Otherwise each file is exactly one.
        cluster_address: Address of a Dask scheduler whose workers read the files.
        custom_detector: A detector instance. It cannot be sent to another process, so this process reads all files.
    """

    detector_name: str
    codebook: Codebook | None = None
    join_files: bool = True
    cluster_address: str | None = None
    custom_detector: Detector | None = None
