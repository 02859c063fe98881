"""Reads the labels of the KTH actions dataset as distributed: from the file names and from `00sequences.txt`."""

import re
from collections.abc import Sequence
from pathlib import Path

from monitor.common.csv_files import read_text_file
from monitor.common.errors import UserError
from monitor.training.annotations import Annotation, resolve_path

SEQUENCES_FILENAME = "00sequences.txt"
FPS = 25

_CLIP_NAME_PATTERN = re.compile(r"(?P<subject>person\d\d)_(?P<action>[a-z]+)_d\d")
_FRAME_RANGE_PATTERN = re.compile(r"(\d+)\s*-\s*(\d+)")


def read_kth_annotations(sequences_path: Path, video_paths: Sequence[Path]) -> list[Annotation]:
    """Return an annotation for each frame range that `sequences_path` lists for `video_paths`. Frames count from 1.

    Raises:
        UserError: The file cannot be read, or lists none of the videos.
    """
    frame_ranges_by_clip = {}
    for line in read_text_file(sequences_path).splitlines():
        name_match = _CLIP_NAME_PATTERN.match(line)
        if name_match:
            frame_ranges_by_clip[name_match[0]] = _FRAME_RANGE_PATTERN.findall(line)
    annotations = []
    for video_path in video_paths:
        name_match = _CLIP_NAME_PATTERN.match(video_path.name)
        if not name_match:
            continue
        clip_name = name_match[0]
        for first_frame, last_frame in frame_ranges_by_clip.get(clip_name, ()):
            annotations.append(
                Annotation(
                    video_path=resolve_path(video_path),
                    label=name_match["action"],
                    start_s=(int(first_frame) - 1) / FPS,
                    end_s=int(last_frame) / FPS,
                    subject=name_match["subject"],
                    origin=f"{sequences_path}, {clip_name}",
                )
            )
    if not annotations:
        raise UserError(
            f"{sequences_path}: lists none of these videos. Their names must be like person01_boxing_d1_uncomp.avi."
        )
    return annotations
