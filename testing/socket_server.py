"""A minimal TCP server on the loopback interface, for mocking cameras."""

import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def serve_connections(handle_connection):
    """Yield the port of a server that calls `handle_connection(connection)` for each client, one at a time."""

    def accept_connections():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(ConnectionError):
                    handle_connection(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield listener.getsockname()[1]
