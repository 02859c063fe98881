"""Format the times that reports show."""

from dataclasses import dataclass
from datetime import timedelta

from monitor.batch.recording import Recording


@dataclass(frozen=True)
class VideoTimestamp:
    """A point in a video, formatted for display.

    Attributes:
        source: Path of the file.
        offset: Time from the start of that file.
        clock_time: Wall-clock time, if the recording has one.
    """

    source: str
    offset: str
    clock_time: str | None


def format_duration(duration_s: float) -> str:
    """Format a duration as H:MM:SS, rounded down."""
    return str(timedelta(seconds=int(duration_s)))


def locate_in_video(recording: Recording, time_s: float) -> VideoTimestamp:
    """Return the file, offset and wall-clock time of `time_s` on the timeline of `recording`."""
    path, offset_s = recording.locate_time(time_s)
    clock_time = None
    if recording.start_datetime is not None:
        clock_time = f"{recording.start_datetime + timedelta(seconds=time_s):%Y-%m-%d %H:%M:%S %Z}".strip()
    return VideoTimestamp(str(path), format_duration(offset_s), clock_time)
