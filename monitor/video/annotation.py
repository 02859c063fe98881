"""Draw track boxes on snapshots and clips."""

from collections.abc import Collection, Iterable

import cv2
import numpy as np

from monitor.video.frame import Frame

SNAPSHOT_MAX_SIDE_PX = 1280
DEFAULT_JPEG_QUALITY = 85
MAX_BOX_TIME_OFFSET_S = 0.3
"""An image gets the boxes of the nearest analysed frame only if their times differ by less than this."""

_BOX_COLOUR_BGR = (40, 40, 255)
_BOX_MARGIN_PX = 3
_IMAGE_HEIGHT_PER_LINE_PX = 300  # Lines get one pixel thicker for each multiple of this image height.

type TimedRows = Iterable[tuple[float, np.ndarray]]
"""The time in seconds and the measurement rows of each analysed frame."""


def draw_boxes(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Draw `boxes` on `image` in place, and return `image`.

    Args:
        image: BGR image. Shape (height, width, 3).
        boxes: Left, top, right and bottom, as fractions of the image size. Shape (box_count, 4).
    """
    height, width = image.shape[:2]
    thickness_px = 1 + height // _IMAGE_HEIGHT_PER_LINE_PX
    boxes_px = (boxes * np.array([width, height, width, height])).round().astype(int)
    for left, top, right, bottom in boxes_px.tolist():
        top_left = (left - _BOX_MARGIN_PX, top - _BOX_MARGIN_PX)
        bottom_right = (right + _BOX_MARGIN_PX, bottom + _BOX_MARGIN_PX)
        cv2.rectangle(image, top_left, bottom_right, _BOX_COLOUR_BGR, thickness_px)
    return image


def encode_jpeg(image: np.ndarray, quality: int = DEFAULT_JPEG_QUALITY) -> bytes:
    """Encode a BGR image as JPEG, with a `quality` from 0 to 100."""
    _, jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return jpeg.tobytes()


def render_annotated_jpeg(
    frame: Frame, boxes: np.ndarray, max_side_px: int = SNAPSHOT_MAX_SIDE_PX, quality: int = DEFAULT_JPEG_QUALITY
) -> bytes:
    """Return a JPEG snapshot of `frame` with `boxes`, which are in the format of `draw_boxes`."""
    return encode_jpeg(draw_boxes(frame.render_snapshot(max_side_px), boxes), quality)


class ClipAnnotator:
    """Draws the boxes of selected tracks on the images of a clip.

    Args:
        timed_rows: The analysed frames. The sequence is copied, so the annotator can be used on another thread.
        track_ids: The tracks to draw.
    """

    def __init__(self, timed_rows: TimedRows, track_ids: Collection[int]) -> None:
        self._timed_rows = list(timed_rows)
        self._track_ids = list(track_ids)

    def annotate_image(self, time_s: float, image: np.ndarray) -> np.ndarray:
        """Draw the boxes of the analysed frame nearest to `time_s` on `image` in place, and return `image`."""
        if not self._timed_rows:
            return image
        nearest_time_s, rows = min(self._timed_rows, key=lambda entry: abs(entry[0] - time_s))
        if abs(nearest_time_s - time_s) >= MAX_BOX_TIME_OFFSET_S:
            return image
        return draw_boxes(image, rows["box"][np.isin(rows["track"], self._track_ids)])
