"""Encoding of images as H.264 in MP4, which all browsers can play."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

_TIME_BASE = Fraction(1, 1000)
_KEYFRAME_INTERVAL_S = 2
_MAX_FRAME_RATE_DENOMINATOR = 1001  # As in the NTSC rate, 30000/1001.


def write_video(path: Path, timed_images: Iterable[tuple[float, np.ndarray]], fps: float) -> None:
    """Write an MP4 file.

    Args:
        path: The output file.
        timed_images: Pairs of a time in seconds and a BGR image. All images are scaled to the size of the first,
            whose sides must be even.
        fps: The nominal frame rate.
    """
    keyframe_interval = max(1, round(_KEYFRAME_INTERVAL_S * fps))
    encoder_options = {"preset": "ultrafast", "crf": "25", "g": str(keyframe_interval)}
    frame_rate = Fraction(fps).limit_denominator(_MAX_FRAME_RATE_DENOMINATOR)
    with av.open(f"file:{path}", "w", format="mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate=frame_rate, options=encoder_options)
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = _TIME_BASE
        encoder.thread_count = 1
        for time_s, image in timed_images:
            if not encoder.is_open:
                encoder.height, encoder.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts = round(time_s / _TIME_BASE)
            frame.time_base = _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
