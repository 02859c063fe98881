"""`slda-monitor keys`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.output import print_error
from monitor.common.errors import UserError
from monitor.common.files import create_directory


def create_keys(
    key_path: Annotated[Path, typer.Argument(metavar="FILE", help="The secret key file. It is never replaced.")],
) -> None:
    """Create the secret key of a reader or a scorer, unless FILE exists, and print its public key.

    Example: slda-monitor keys /etc/slda-monitor/secrets/reader.key
    """
    from monitor.config.curve_keys import generate_secret_key, read_secret_key, write_secret_key

    try:
        if not key_path.exists():
            create_directory(key_path.parent, 0o700)
            write_secret_key(generate_secret_key(), key_path)
            print_error(
                f"Created {key_path}. Keep it on this machine. The other machine's config needs its public key:"
            )
        print(read_secret_key(str(key_path), Path()).public_key)
    except OSError as error:
        raise UserError(f"{key_path}: cannot be written ({error.strerror}). Choose another path.") from None
    except ValueError as error:
        raise UserError(f"{error}.") from None
