"""The CURVE keys with which a scorer and its readers authenticate each other.

A key is written as a prefix that identifies it as public or secret, followed by 64 hexadecimal digits. ZeroMQ's Z85
encoding is not used, because many of its characters are syntax in YAML and in shells.
"""

import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from monitor.config.secrets import read_secret, resolve_secret_path

PUBLIC_KEY_PREFIX = "slda-public-"
SECRET_KEY_PREFIX = "slda-secret-"
KEY_SIZE_BYTES = 32


@dataclass(frozen=True, repr=False)
class PublicKey:
    """A Curve25519 public key. `str` and `repr` give the form used in config files."""

    data: bytes

    def __repr__(self) -> str:
        return f"{PUBLIC_KEY_PREFIX}{self.data.hex()}"


@dataclass(frozen=True, repr=False)
class SecretKey:
    """A Curve25519 secret key, which `str` and `repr` mask."""

    data: bytes

    @property
    def public_key(self) -> PublicKey:
        """The public key derived from this key."""
        from zmq import curve_public  # Imported here because most configs have no key.
        from zmq.utils import z85

        return PublicKey(z85.decode(curve_public(z85.encode(self.data))))

    def __repr__(self) -> str:
        return "***"


@dataclass(frozen=True)
class ReaderKeys:
    """The keys that a reader needs to connect to a remote scorer."""

    secret_key: SecretKey
    scorer_public_key: PublicKey


def generate_secret_key() -> SecretKey:
    """Return a random secret key."""
    return SecretKey(secrets.token_bytes(KEY_SIZE_BYTES))


def write_secret_key(key: SecretKey, path: Path) -> None:
    """Write `key` to a new file with mode 0600.

    Raises:
        OSError: `path` exists or cannot be written. An existing file is never replaced.
    """
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as key_file:
        try:
            print(f"{SECRET_KEY_PREFIX}{key.data.hex()}", file=key_file, flush=True)
            os.fsync(key_file.fileno())
        except OSError:
            path.unlink()
            raise


def read_secret_key(name: str, base_directory: Path) -> SecretKey:
    """Read the key file `name`, which may be relative to `base_directory` or a systemd credential.

    Raises:
        ValueError: The file is unreadable, contains no secret key, or is accessible to other users.
    """
    if SECRET_KEY_PREFIX in name or PUBLIC_KEY_PREFIX in name:
        raise ValueError("give the path of the file that `slda-monitor keys` created, not a key")
    key_data = _decode_key(read_secret(name, base_directory).value, SECRET_KEY_PREFIX)
    path = resolve_secret_path(name, base_directory)
    if key_data is None:
        raise ValueError(f"{path} is not a secret key. Create one with `slda-monitor keys`, under a new name")
    # The ACL of a systemd credential appears in its mode as group permissions.
    is_credential = str(path.parent) == os.environ.get("CREDENTIALS_DIRECTORY")
    if path.stat().st_mode & 0o077 and not is_credential:
        raise ValueError(f"{path} is accessible to other users. Run `chmod 600` on it")
    return SecretKey(key_data)


def parse_public_key(text: str) -> PublicKey:
    """Parse the output of `slda-monitor keys`.

    Raises:
        ValueError: `text` is not a public key.
    """
    if SECRET_KEY_PREFIX in text:
        raise ValueError(
            "this is a secret key, which must stay on its own machine. `slda-monitor keys FILE` prints the public key"
        )
    key_data = _decode_key(text, PUBLIC_KEY_PREFIX)
    if key_data is None:
        raise ValueError("give the whole line that `slda-monitor keys FILE` prints on the other machine")
    return PublicKey(key_data)


def _decode_key(text: str, prefix: str) -> bytes | None:
    match = re.fullmatch(rf"{prefix}([0-9a-f]{{{2 * KEY_SIZE_BYTES}}})", text.strip())
    return bytes.fromhex(match[1]) if match else None
