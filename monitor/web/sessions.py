"""Issue and verify the tokens that a browser gets in exchange for the generated secret.

The tokens are not cookies, because a browser sends a cookie to every port of a host, including the servers of other
local users. The page keeps them in `localStorage`, which is separate for each port. They are signed with the secret,
so they outlive a restart and are revoked when the secret changes.
"""

import hmac
from dataclasses import dataclass
from typing import Literal

from monitor.common.clock import DAY_S
from monitor.config.secrets import Secret

type TokenKind = Literal["session", "media"]

TOKEN_LIFETIMES_S: dict[TokenKind, int] = {"session": 30 * DAY_S, "media": 7 * DAY_S}


@dataclass(frozen=True, repr=False)
class Session:
    """The tokens of one browser. Both are null if `http.password` or `http.token` is set.

    Attributes:
        session_token: Sent as the `X-Session-Token` header. It authorises every request.
        media_token: Sent as the `media_token` query parameter. It authorises only snapshots, clips and the CSV export.
    """

    session_token: str | None = None
    media_token: str | None = None


def create_session(secret: Secret, unix_time_s: float) -> Session:
    """Return tokens that expire `TOKEN_LIFETIMES_S` after `unix_time_s`."""
    return Session(
        session_token=_sign_token(secret, "session", str(int(unix_time_s) + TOKEN_LIFETIMES_S["session"])),
        media_token=_sign_token(secret, "media", str(int(unix_time_s) + TOKEN_LIFETIMES_S["media"])),
    )


def verify_token(secret: Secret, kind: TokenKind, token: str, unix_time_s: float) -> bool:
    """Return whether `token` is of `kind`, was signed with `secret`, and has not expired at `unix_time_s`."""
    expiry_text = token.partition(".")[0]
    if not token.isascii() or not hmac.compare_digest(token, _sign_token(secret, kind, expiry_text)):
        return False
    return unix_time_s < int(expiry_text)


def _sign_token(secret: Secret, kind: TokenKind, expiry_text: str) -> str:
    """Return `EXPIRY.SIGNATURE`. `expiry_text` is a Unix time in whole seconds."""
    signature = hmac.digest(secret.value.encode(), f"{kind}:{expiry_text}".encode(), "sha256")
    return f"{expiry_text}.{signature.hex()}"
