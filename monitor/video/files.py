"""Discovery and opening of video files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from monitor.common.errors import UserError
from monitor.common.files import MAX_DIRECTORY_DEPTH
from monitor.video.limits import DECODER_OPTIONS, MAX_PIXELS, FrameSizeError, check_frame_size

MIN_SIDE_PX = 16

_VIDEO_EXTENSION_LIST = """
    .264 .265 .3gp .asf .avi .dav .dv .f4v .flv .h264 .h265 .hevc .m2t .m2ts .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg
    .mpg .mts .mxf .nut .ogv .ts .vob .webm .wmv .y4m
"""
VIDEO_EXTENSIONS = frozenset(_VIDEO_EXTENSION_LIST.split())
_IMAGE_EXTENSIONS = frozenset((".avif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".thm"))

# Only self-contained formats are allowed, so a playlist is rejected before anything that it references is opened.
_ALLOWED_FORMAT_LIST = """
    asf av1 avi dhav dv flv h263 h264 hevc ifv ivf jpeg_pipe m4v matroska mjpeg mov mpeg mpegts mpegvideo mpjpeg mxf
    mxg nut obu ogg rm vc1 vvc wtv yuv4mpegpipe
"""
_CONTAINER_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": ",".join(_ALLOWED_FORMAT_LIST.split())}
_HEADERLESS_FORMATS = "dhav,flv,ifv,mpeg,mxg"
_STILL_IMAGE_DISPOSITIONS = Disposition.attached_pic | Disposition.still_image
_PADDED_DIGIT_COUNT = 20


def find_videos(paths: Iterable[Path]) -> list[Path]:
    """Expand each directory in `paths` to the videos below it, as `find_files` does."""
    return find_files(paths, _is_video, "no videos in this directory. Name a video file, or a directory that has one.")


def find_files(paths: Iterable[Path], is_match: Callable[[Path], bool], no_match_message: str) -> list[Path]:
    """Expand each directory in `paths` to the matching files below it, in natural order. Other paths are not checked.

    Symbolic links are followed, hidden entries are skipped, and each file is returned once.

    Raises:
        UserError: A directory contains no matching file, or is nested deeper than `MAX_DIRECTORY_DEPTH`.
    """
    files_by_real_path: dict[Path, Path] = {}
    for path in paths:
        file_paths = list(_search_directory(path, is_match, set())) if os.path.isdir(path) else [path]  # noqa: PTH112
        if not file_paths:
            raise UserError(f"{path}: {no_match_message}")
        for file_path in file_paths:
            files_by_real_path.setdefault(Path(os.path.realpath(file_path)), file_path)
    return list(files_by_real_path.values())


def get_file_size(path: Path) -> int:
    """Return the size of `path` in bytes, or 0 if it is inaccessible."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    """Open a video file for demuxing.

    Raises:
        UserError: The file is unreadable or not a video, or its frame size is outside the limits. A `FrameSizeError`
            in the `with` block is also converted, to name `path`.
    """
    try:
        with _open_container(path) as container:
            _validate_video_stream(container, path)
            yield container
    except FrameSizeError as error:
        raise UserError(f"{path}: {error}") from None


def _search_directory(
    directory: Path, is_match: Callable[[Path], bool], visited_real_paths: set[str], depth: int = 0
) -> Iterator[Path]:
    """Yield the matching files in `directory`, and then those in its subdirectories."""
    if depth > MAX_DIRECTORY_DEPTH:
        raise UserError(
            f"{directory.parents[depth - 1]}: nested deeper than the limit of {MAX_DIRECTORY_DEPTH} directory levels. "
            "Name the directories that contain the recordings."
        )
    real_path = os.path.realpath(directory)
    if real_path in visited_real_paths:
        return
    visited_real_paths.add(real_path)
    try:
        visible_entries = (entry for entry in directory.iterdir() if not entry.name.startswith("."))
        entries = sorted(visible_entries, key=_get_natural_sort_key)
        subdirectories = {entry for entry in entries if entry.is_dir()}
    except PermissionError:
        yield directory  # `open_video` reports it in the same way as an unreadable file.
        return
    for entry in entries:
        if entry not in subdirectories and is_match(entry):
            yield entry
    for entry in entries:
        if entry in subdirectories:
            yield from _search_directory(entry, is_match, visited_real_paths, depth + 1)


def _get_natural_sort_key(path: Path) -> tuple[str, str]:
    """Return a key that sorts "part9" before "part10"."""
    padded_name = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(_PADDED_DIGIT_COUNT), path.name)
    return padded_name, path.name


def _is_video(path: Path) -> bool:
    if path.suffix.lower() in VIDEO_EXTENSIONS:
        return True
    try:
        with open_video(path):
            return True
    except UserError:
        return False


def _create_not_video_error(path: Path) -> UserError:
    return UserError(f"{path}: not a video, or truncated. Export it again, for example as MP4.")


def _open_container(path: Path) -> InputContainer:
    try:
        if path.is_dir():
            os.scandir(path).close()  # Raises PermissionError for a directory that `find_videos` could not list.
        if not path.is_file():
            raise UserError(f"{path}: no such file. Check the path.")
        if not get_file_size(path):
            raise UserError(f"{path}: the file is empty. Copy or export it again.")
        if path.suffix.lower() in _IMAGE_EXTENSIONS:
            raise _create_not_video_error(path)
        _check_headerless_frame_size(path)
        return av.open(f"file:{path}", "r", options=dict(DECODER_OPTIONS), container_options=_CONTAINER_OPTIONS)
    except PermissionError:
        raise UserError(f"{path}: permission denied. Give this user read access.") from None
    except av.FFmpegError:
        raise _create_not_video_error(path) from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def _check_headerless_frame_size(path: Path) -> None:
    """Raise `FrameSizeError` for an oversized video in a container whose header declares no streams.

    FFmpeg probes such streams without `DECODER_OPTIONS`, so this reads their size with all decoders disabled.
    """
    options = _CONTAINER_OPTIONS | {"format_whitelist": _HEADERLESS_FORMATS, "codec_whitelist": "none"}
    with suppress(av.FFmpegError), av.open(f"file:{path}", "r", container_options=options) as container:
        for stream in container.streams.video:
            if stream.codec_context is not None:
                check_frame_size(stream.codec_context.width, stream.codec_context.height)


def _validate_video_stream(container: InputContainer, path: Path) -> None:
    stream = next(iter(container.streams.video), None)
    if stream is None or stream.codec_context is None or stream.disposition & _STILL_IMAGE_DISPOSITIONS:
        raise _create_not_video_error(path)
    width = stream.codec_context.width
    height = stream.codec_context.height
    if width * height > MAX_PIXELS or 0 < min(width, height) < MIN_SIDE_PX:
        raise UserError(
            f"{path}: the frame size {width}x{height} is outside the range from {MIN_SIDE_PX} pixels to 8K. "
            "Export the video at another size."
        )
    # Arbitrary bytes can be probed as a stream without a size, and a single photograph as a JPEG stream.
    is_probe_unreliable = not width or container.format.name == "jpeg_pipe"
    if is_probe_unreliable and path.suffix.lower() not in VIDEO_EXTENSIONS:
        raise _create_not_video_error(path)
