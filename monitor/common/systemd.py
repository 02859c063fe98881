"""Service status notifications, as specified in sd_notify(3)."""

import os
import socket
from contextlib import suppress


def notify_systemd(state: str) -> None:
    """Send `state`, such as "READY=1", to systemd. Do nothing if systemd did not start this process."""
    socket_address = os.environ.get("NOTIFY_SOCKET")
    if not socket_address:
        return
    if socket_address.startswith("@"):  # A socket in the abstract namespace.
        socket_address = "\0" + socket_address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, suppress(OSError):
        notify_socket.sendto(state.encode(), socket.MSG_DONTWAIT, socket_address)
