"""Clients that misbehave as fast as they can, for a worker on loopback with the token TOKEN."""

import collections
import contextlib
import itertools
import socket
import threading
from collections.abc import Callable, Iterator

from e2e.access import wire

TOKEN = "flood-token"
SOURCE = "127.0.0.2"
_CONNECT_TIMEOUT_S = 0.2


def _calls(path: str, more: dict[str, str] | None = None) -> Iterator[bytes]:
    for stream in itertools.count(1, 2):
        yield wire.headers(stream, path, more) + wire.request(stream)


def _resets() -> Iterator[bytes]:
    for stream in itertools.count(1, 2):
        yield wire.headers(stream, wire.CHECK) + wire.frame(wire.RESET, 0, stream, (8).to_bytes(4))


def _clock_pings() -> Iterator[bytes]:
    yield wire.headers(1, wire.CLOCK, wire.bearer(TOKEN))
    for stream in (0, 1):  # Room for the answers.
        yield wire.frame(wire.WINDOW_UPDATE, 0, stream, (1 << 30).to_bytes(4))
    yield from itertools.repeat(wire.request(1, last=False))


def _endless_request() -> Iterator[bytes]:
    yield wire.headers(1, wire.CHECK) + wire.frame(wire.DATA, 0, 1, b"\0\x7f\xff\xff\xff")
    yield from itertools.repeat(wire.frame(wire.DATA, 0, 1, bytes(16384)))


# What each sends after its preface, on one connection after another.
STREAMS: dict[str, Callable[[], Iterator[bytes]]] = {
    "wrong token": lambda: _calls(wire.STATUS, wire.bearer("wrong")),
    "health checks": lambda: _calls(wire.CHECK),
    "health watches": lambda: _calls(wire.WATCH),
    "resets": _resets,
    "settings": lambda: itertools.repeat(wire.frame(wire.SETTINGS)),
    "endless request": _endless_request,
    "calls with the token": lambda: _calls(wire.STATUS, wire.bearer(TOKEN)),
    "clock pings with the token": _clock_pings,
}
KINDS = ["silent connections", "handshakes", *STREAMS]


class Flood:
    """Runs on a thread for the length of a `with`. Only "handshakes" needs a worker with TLS."""

    def __init__(self, port: int, kind: str, sources: int = 1) -> None:
        self.connections = 0
        self._port, self._kind = port, kind
        others = (f"127.0.1.{number}" for number in range(1, sources))
        self._sources = itertools.cycle([SOURCE, *others])
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> "Flood":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        held: collections.deque[socket.socket] = collections.deque()
        tls = wire.tls_context()
        while not self._stop.is_set():
            with contextlib.suppress(OSError):
                held.append(wire.connect(self._port, next(self._sources), _CONNECT_TIMEOUT_S))
                self.connections += 1
                if self._kind == "handshakes":
                    tls.wrap_socket(held.pop()).close()
                elif self._kind in STREAMS:
                    with held.pop() as connection:
                        self._pour(connection)
            if len(held) > 300:
                held.popleft().close()
        for connection in held:
            connection.close()

    def _pour(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        pieces = STREAMS[self._kind]()
        unsent = wire.PREFACE + wire.frame(wire.SETTINGS, wire.ACK)
        while not self._stop.is_set():
            unsent = unsent or b"".join(itertools.islice(pieces, 8))
            try:
                unsent = unsent[connection.send(unsent) :]
            except BlockingIOError:
                self._stop.wait(0.001)
            with contextlib.suppress(BlockingIOError):
                if not connection.recv(1 << 20):
                    return
