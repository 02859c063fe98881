"""Store the generated dashboard secret and the dashboard link in the state directory."""

import os
import re
import secrets
from pathlib import Path

from monitor.common.errors import UserError
from monitor.common.files import write_atomically
from monitor.config.secrets import Secret

SECRET_FILENAME = "dashboard-secret"
LINK_FILENAME = "dashboard-link"


def generate_secret() -> Secret:
    """Return a random 256-bit secret that is safe in a URL."""
    return Secret(secrets.token_hex(32))


def load_or_create_secret(state_directory: Path) -> Secret:
    """Return the stored secret, or generate and store one if there is none.

    Args:
        state_directory: The state directory. The caller holds its lock.

    Raises:
        OSError: The file cannot be read or written.
        UserError: The file is malformed, or other users have access to it.
    """
    path = state_directory / SECRET_FILENAME
    if not path.exists():
        write_private_file(path, generate_secret().value)
    remedy = "Delete the file to generate a new secret."
    file_status = path.stat()
    if file_status.st_mode & 0o077 or file_status.st_uid != os.geteuid():
        raise UserError(f"{path} must have mode 0600 and belong to user ID {os.geteuid()}. {remedy}")
    value = path.read_text(encoding="ascii", errors="replace").strip()
    if not re.fullmatch(r"[0-9a-f]{64}", value):
        raise UserError(f"{path} does not contain 64 hexadecimal digits. {remedy}")
    return Secret(value)


def write_private_file(path: Path, line: str) -> None:
    """Atomically replace `path` with a file of mode 0600 that contains `line`."""
    write_atomically(path, f"{line}\n".encode(), mode=0o600)


def format_link(base_url: str, secret: Secret | None) -> str:
    """Return the dashboard URL. `secret` goes in the fragment, which browsers do not send to servers."""
    url = f"{base_url.rstrip('/')}/"
    return f"{url}#secret={secret.value}" if secret else url
