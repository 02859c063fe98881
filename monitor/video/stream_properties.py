"""Properties of a video stream, with defaults for those that the container does not declare."""

from fractions import Fraction

import av
from av.video.stream import VideoStream

DEFAULT_FPS = 25

type VideoPacket = av.Packet[VideoStream]


def get_frame_rate(stream: VideoStream) -> float:
    """Return the nominal frame rate of `stream`, in frames per second."""
    return float(stream.guessed_rate or DEFAULT_FPS)


def get_pixel_aspect(stream: VideoStream) -> Fraction:
    """Return the width of a pixel of `stream` divided by its height."""
    aspect = stream.sample_aspect_ratio
    return Fraction(aspect.numerator, aspect.denominator) if aspect else Fraction(1)
