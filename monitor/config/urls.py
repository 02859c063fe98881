"""URLs, video sources and socket addresses.

The `parse_*` functions raise `ValueError` with a message that never quotes the input, which may contain a password.
"""

import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from monitor.config.paths import resolve_path

CAMERA_SCHEMES = ("rtsp", "rtsps", "http", "https")
RECEIVER_SCHEMES = ("http", "https", "mqtt", "mqtts")
MAX_PORT = 65_535
_SEPARATE_CREDENTIALS_HINT = "Give `username` and `password` as separate settings"


@dataclass(frozen=True, repr=False)
class Address:
    """A URL or a file system path.

    For a URL, `str` and `repr` show only the scheme, host and port, because the other parts often contain a secret.
    """

    text: str

    @property
    def parts(self) -> SplitResult:
        """The components of a URL. They are all empty for a path."""
        return urlsplit(self.text if "://" in self.text else "")

    @property
    def host(self) -> str:
        """The host name, followed by `:PORT` if the URL has a port."""
        return self.parts.netloc.rpartition("@")[2]

    @property
    def is_webcam(self) -> bool:
        """Whether this is the path of a Video4Linux device."""
        return self.text.startswith(("/dev/video", "/dev/v4l/"))

    @property
    def is_file(self) -> bool:
        """Whether this is the path of a video file."""
        return not self.parts.scheme and not self.is_webcam

    @property
    def credentials(self) -> tuple[str, str] | None:
        """The percent-decoded username and password in the URL, or None if it has no username."""
        parts = self.parts
        if parts.username is None:
            return None
        return unquote(parts.username), unquote(parts.password or "")

    def with_credentials(self, username: str, password: str) -> Address:
        """Return this URL with its credentials replaced by the percent-encoded `username` and `password`."""
        user_info = f"{quote(username, safe='')}:{quote(password, safe='')}"
        return Address(self.parts._replace(netloc=f"{user_info}@{self.host}").geturl())

    def __repr__(self) -> str:
        parts = self.parts
        if not parts.scheme:
            return self.text
        masked_suffix = "/***" if parts.path.strip("/") or parts.query else ""
        return f"{parts.scheme}://{self.host}{masked_suffix}"


def parse_url(text: str, schemes: tuple[str, ...]) -> Address:
    """Parse a URL that has a host and one of `schemes`."""
    address = Address(text.strip())
    try:
        parts = address.parts
        _ = parts.port  # The property validates the port.
    except ValueError:
        raise ValueError(f"the URL's host or port is invalid. {_SEPARATE_CREDENTIALS_HINT}") from None
    if parts.scheme not in schemes or not parts.hostname:
        prefixes = " or ".join(f"{scheme}://" for scheme in schemes)
        raise ValueError(f"give a URL that starts with {prefixes} and a host")
    if "@" in parts.path + parts.query or "#" in address.text:
        raise ValueError(
            f"a `#`, or an `@` after the host, is ambiguous. {_SEPARATE_CREDENTIALS_HINT}, or write %23 and %40"
        )
    if not address.text.isprintable() or " " in address.host:
        raise ValueError("the URL contains a space or a non-printable character")
    return Address(parts.geturl())


def parse_source(text: str, base_directory: Path) -> Address:
    """Parse a camera URL, a webcam number or device, or a video file path relative to `base_directory`."""
    if text.isdecimal():
        return Address(f"/dev/video{int(text)}")
    path = resolve_path(text.removeprefix("file://"), base_directory)
    # A mistyped URL must not become a path, because paths are printed unmasked.
    has_url_syntax = any(character in text for character in "@:?") and not text.startswith("file://")
    if has_url_syntax and not os.path.lexists(path):
        return parse_url(text, CAMERA_SCHEMES)
    return Address(str(path))


def parse_external_url(text: str) -> str:
    """Parse the public base URL of the dashboard, and return it without a trailing slash."""
    address = parse_url(text, ("http", "https"))
    if address.credentials or address.parts.query or not address.text.isascii() or " " in address.text:
        raise ValueError("give an ASCII URL with no credentials or query, such as https://monitor.example.org")
    return address.text.rstrip("/")


def parse_listen_address(text: str) -> tuple[str, int]:
    """Parse `HOST:PORT`, `[IPV6]:PORT` or `PORT` into a host and a port. The default host is 127.0.0.1."""
    host, _, port = text.strip().rpartition(":")
    if not port.isdecimal() or int(port) > MAX_PORT or not re.fullmatch(r"[\w.-]*|\[[\da-fA-F:]+]", host):
        raise ValueError("give an address and a port, such as 127.0.0.1:9180")
    return host.strip("[]") or "127.0.0.1", int(port)


def parse_scorer_address(text: str) -> tuple[str, int]:
    """Parse `[tcp://]HOST:PORT` into the host and port to which a reader connects."""
    with suppress(ValueError):
        host, port = parse_listen_address(text.strip().removeprefix("tcp://"))
        has_host = bool(text.strip().rpartition(":")[0])
        if port and has_host and host not in ("0.0.0.0", "::"):
            return host, port
    raise ValueError("give the scorer's address and the port of its `listen`, such as 192.0.2.1:9181")


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback IP address or `localhost`. No name is resolved."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
