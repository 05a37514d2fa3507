"""Listeners that are no workers, and that keep whatever they are sent."""

import contextlib
import select
import socket
import ssl
import threading
from collections.abc import Callable

from e2e.access import wire
from e2e.access.certificates import Pair

Serve = Callable[[socket.socket, bytearray], None]


def silently(connection: socket.socket, heard: bytearray) -> None:
    while data := connection.recv(65536):
        heard += data


def in_plain_text(connection: socket.socket, heard: bytearray) -> None:
    connection.sendall(wire.frame(wire.SETTINGS))
    silently(connection, heard)


def in_tls(pair: Pair) -> Serve:
    """Keeps what is inside the encryption."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair.cert, pair.key)
    context.set_alpn_protocols(["h2"])

    def serve(connection: socket.socket, heard: bytearray) -> None:
        with context.wrap_socket(connection, server_side=True) as inside:
            in_plain_text(inside, heard)

    return serve


def as_tunnel_to(port: int) -> Serve:
    """Does what `ssh -L` and `kubectl port-forward` do. The far end sees this process's user."""

    def serve(connection: socket.socket, heard: bytearray) -> None:
        with wire.connect(port) as worker:
            while True:
                source = select.select([connection, worker], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is connection:
                    heard += data
                (worker if source is connection else connection).sendall(data)

    return serve


class Listener:
    def __init__(self, serve: Serve, host: str = "127.0.0.1", port: int = 0) -> None:
        self.heard: list[bytearray] = []  # From each connection.
        self._serve = serve
        self._socket = socket.create_server((host, port))
        self.address = f"{host}:{self._socket.getsockname()[1]}"
        self._threads = [threading.Thread(target=self._accept, daemon=True)]
        self._threads[0].start()

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *_: object) -> None:
        """Waits until the clients have closed their connections, so that `heard` is whole."""
        self._socket.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._socket.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = self._socket.accept()[0]
                self.heard.append(bytearray())
                thread = threading.Thread(target=self._take, args=(connection, self.heard[-1]))
                thread.daemon = True
                thread.start()
                self._threads.append(thread)

    def _take(self, connection: socket.socket, heard: bytearray) -> None:
        with connection, contextlib.suppress(OSError):
            self._serve(connection, heard)
