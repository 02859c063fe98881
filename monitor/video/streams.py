"""Connections to live sources. FFmpeg's error messages contain the URL with its credentials, so they are replaced."""

import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import av
import certifi
from av.container import InputContainer

from monitor.common.errors import UserError
from monitor.config.urls import Address
from monitor.video.files import open_video
from monitor.video.limits import DECODER_OPTIONS, FrameSizeError, check_frame_size, limit_allocation_size

if TYPE_CHECKING:  # The schema imports pydantic, which reader processes do not need.
    from monitor.config.schema import StreamConfig

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 5.0

_MAX_PROBE_DURATION_US = 1_000_000


class LoginRefusedError(UserError):
    """The camera rejected the credentials. Frequent retries could lock its account."""


@dataclass(frozen=True)
class StreamSource:
    """The settings needed to open one camera, webcam or file.

    Attributes:
        url: The address, including any credentials.
        certificate: The path of the CA certificate for TLS. The default is the system's trust store.
        certificate_name: The host name that the certificate must have. The default is the host in `url`.
        rotation_degrees: Clockwise rotation of the frames.
        loop: Whether a file is played repeatedly.
    """

    url: Address
    certificate: str | None = None
    certificate_name: str | None = None
    rotation_degrees: int = 0
    loop: bool = False

    @classmethod
    def from_config(cls, camera: StreamConfig) -> Self:
        """Create the source for a configured camera."""
        url = camera.url
        if camera.credentials and url.host:
            url = url.with_credentials(*camera.credentials)
        certificate = str(camera.certificate) if camera.certificate else None
        return cls(url, certificate, camera.certificate_name, camera.rotate)


@contextmanager
def open_source(source: StreamSource) -> Iterator[InputContainer]:
    """Open `source` for demuxing.

    Raises:
        LoginRefusedError: The camera responded with status 401 or 403.
        UserError: Any other FFmpeg or frame size error, while opening or in the `with` block.
    """
    url = source.url
    start_monotonic_s = time.monotonic()
    is_connected = False
    try:
        with open_video(Path(url.text)) if url.is_file else _connect_to_camera(source) as container:
            is_connected = True
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise UserError(f"{url} has no video that can be decoded. Set the camera to H.264 or H.265.")
            codec = container.streams.video[0].codec_context
            check_frame_size(codec.width, codec.height)
            yield container
    except FrameSizeError as error:
        raise UserError(f"{url}: {error}") from None
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError) as error:
        status_code = 401 if isinstance(error, av.error.HTTPUnauthorizedError) else 403
        raise LoginRefusedError(
            f"{url} refused the login ({status_code}). Check the camera's `username` and `password`."
        ) from None
    except av.FFmpegError as error:
        # The RTSP demuxer reports a timeout as invalid data, so the elapsed time identifies it.
        has_timed_out = not is_connected and time.monotonic() - start_monotonic_s >= READ_TIMEOUT_S
        raise UserError(f"{url} {_describe_failure(error, url, has_timed_out)}") from None


def _hide_proxy_variables() -> None:
    """Remove the proxy variables from the C environment, so that FFmpeg connects to cameras directly.

    FFmpeg's `http_proxy` option is insufficient: it does not reach every nested connection of HLS and RTSPS.
    `os.environ` is unchanged, so the download of the detector's weights still uses the proxy.
    """
    for variable_name in list(os.environ):
        if variable_name.lower().endswith("_proxy"):
            os.unsetenv(variable_name)


def _connect_to_camera(source: StreamSource) -> InputContainer:
    _hide_proxy_variables()
    limit_allocation_size()
    timeouts_s = (OPEN_TIMEOUT_S, READ_TIMEOUT_S)
    if source.url.is_webcam:
        return av.open(source.url.text, "r", format="v4l2", timeout=timeouts_s)
    options = {
        **DECODER_OPTIONS,
        "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,http,https",
        "rtsp_transport": "tcp",  # UDP loses packets, and each loss corrupts the frames up to the next keyframe.
        "allowed_media_types": "video",
        "timeout": str(int(READ_TIMEOUT_S * 1e6)),
        "analyzeduration": str(_MAX_PROBE_DURATION_US),
        "tls_verify": "1",
        "ca_file": source.certificate or ssl.get_default_verify_paths().cafile or certifi.where(),
    }
    if source.certificate_name:
        options["verifyhost"] = source.certificate_name
    return av.open(source.url.text, "r", options=options, timeout=timeouts_s)


def _describe_failure(error: av.FFmpegError, url: Address, has_timed_out: bool) -> str:
    """Return the cause of `error` and the next step, as the text that follows `url` in a message."""
    if url.is_webcam:
        return f"cannot be read ({error.strerror}). Check that it exists, and that this user is in the `video` group."
    if url.is_file:
        return f"cannot be read to its end ({error.strerror}). Export it again."
    if isinstance(error, ConnectionRefusedError):
        return "refused the connection. Check the port, and that streaming is enabled on the camera."
    if has_timed_out or isinstance(error, TimeoutError | av.error.ExitError):
        return "does not answer. Check the address, the camera's power and the network."
    if isinstance(error, av.error.HTTPNotFoundError):
        return "has no such stream (404). Check the path in the URL."
    if isinstance(error, av.error.InvalidDataError):
        return "does not send video. Use the URL of the stream, not of the camera's web page."
    uses_tls = url.parts.scheme.endswith("s")
    if uses_tls:
        return (
            f"cannot be read ({error.strerror}). If its certificate is self-signed, set `certificate` to a copy of it "
            "and `certificate_name` to the name in it."
        )
    return f"cannot be read ({error.strerror}). Check the host name."
