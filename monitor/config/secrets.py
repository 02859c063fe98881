"""Passwords and tokens, and the files that store them."""

import os
from dataclasses import dataclass
from pathlib import Path

from monitor.config.paths import resolve_path

MAX_SECRET_LENGTH = 16_384


@dataclass(frozen=True, repr=False)
class Secret:
    """A password or token that `str` and `repr` mask."""

    value: str

    def __repr__(self) -> str:
        return "***"


def resolve_secret_path(name: str, base_directory: Path) -> Path:
    """Return the path of the secret file `name`, preferring a systemd credential.

    `LoadCredential=` exposes the file `secrets/gate` as the credential `secrets_gate`.
    """
    path = resolve_path(name, base_directory)
    credentials_directory = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials_directory and path.is_relative_to(base_directory):
        credential_path = Path(credentials_directory, "_".join(path.relative_to(base_directory).parts))
        if credential_path.is_file():
            return credential_path
    return path


def read_secret(name: str, base_directory: Path) -> Secret:
    """Return the content of the secret file `name`, without trailing line breaks.

    Raises:
        ValueError: The file is unreadable, is not UTF-8, or has more than MAX_SECRET_LENGTH characters.
    """
    path = resolve_secret_path(name, base_directory)
    try:
        with path.open(encoding="utf-8-sig") as secret_file:
            text = secret_file.read(MAX_SECRET_LENGTH + 1)
    except OSError as error:
        message = f"cannot read {path} ({error.strerror})"
        if "CREDENTIALS_DIRECTORY" in os.environ:
            message += ". Under systemd, put the file in `secrets/` and restart the service"
        raise ValueError(message) from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None
    if len(text) > MAX_SECRET_LENGTH:
        raise ValueError(f"{path} exceeds the limit of {MAX_SECRET_LENGTH} characters for a secret. Check the path")
    return Secret(text.rstrip("\r\n"))
