"""The frame size limit, which decoders enforce before they allocate a frame."""

import ctypes

import av
import av._core

from monitor.common.errors import UserError

MAX_PIXELS = 8192 * 4320

DECODER_MAX_PIXELS = MAX_PIXELS * 21 // 20
"""5% higher, because FFmpeg compares the size after padding it for alignment."""

DECODER_OPTIONS = {"max_pixels": str(DECODER_MAX_PIXELS)}
MAX_ALLOCATION_BYTES = 4 * DECODER_MAX_PIXELS


class FrameSizeError(UserError):
    """A frame exceeds `MAX_PIXELS`. The code that opened the source prefixes the message with the source's name.

    `width` and `height` are 0 if the decoder does not report the size that it rejected.
    """

    def __init__(self, width: int, height: int) -> None:
        size = f" {width}x{height}" if width else ""
        super().__init__(f"the frame size{size} exceeds the limit of 8K (8192x4320). Use a lower resolution.")


def check_frame_size(width: int, height: int) -> None:
    """Raise `FrameSizeError` if `width` x `height` exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise FrameSizeError(width, height)


def is_frame_size_failure(codec: av.VideoCodecContext, error: av.FFmpegError) -> bool:
    """Return whether `codec` raised `error` because of the frame size.

    The H.264 and H.265 decoders keep the rejected size. The others reset it to 0 and return EINVAL.
    """
    return codec.width * codec.height > MAX_PIXELS or (codec.width == 0 and isinstance(error, av.error.ArgumentError))


def limit_allocation_size() -> None:
    """Limit each FFmpeg allocation in this process to `MAX_ALLOCATION_BYTES`.

    FFmpeg does not apply `DECODER_OPTIONS` while it probes a stream that the container header did not declare, as in
    FLV. PyAV has no binding for `av_max_alloc`, so the symbol is resolved through its extension module.
    """
    ctypes.CDLL(av._core.__file__).av_max_alloc(ctypes.c_size_t(MAX_ALLOCATION_BYTES))
