"""A gRPC client over bare HTTP/2, which can send what a real one would not."""

import contextlib
import socket
import ssl
import struct
from collections.abc import Callable

from e2e.access.certificates import Pair
from harness import hpack
from harness.processes import LIMIT_S

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
END_STREAM, ACK, END_HEADERS, PADDED = 1, 1, 4, 8
OK, RESOURCE_EXHAUSTED, UNIMPLEMENTED, INTERNAL, UNAUTHENTICATED = 0, 8, 12, 13, 16
CHECK, WATCH = "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"
STATUS, CLOCK = "/profctl.v1.Profiler/Status", "/profctl.v1.Profiler/Clock"
REFLECT = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
_FRAME_BYTES = 16384


def frame(kind: int, flags: int = 0, stream: int = 0, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS)


def _text(text: str) -> bytes:
    size, rest = bytes([min(len(text), 127)]), len(text) - 127
    while rest >= 0:
        size += bytes([rest & 127 | (128 if rest > 127 else 0)])
        rest = rest >> 7 if rest > 127 else -1
    return size + text.encode()


def _block(fields: dict[str, str]) -> bytes:
    return b"".join(b"\0" + _text(name) + _text(value) for name, value in fields.items())


def failure(stream: int, code: int, message: str) -> bytes:
    """What a server sends to end a call without a reply."""
    fields = {":status": "200", "content-type": "application/grpc", "grpc-status": str(code)}
    fields |= {"grpc-message": message} if message else {}
    return frame(HEADERS, END_HEADERS | END_STREAM, stream, _block(fields))


def headers(stream: int, path: str, more: dict[str, str] | None = None) -> bytes:
    fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"} | (more or {})
    return frame(HEADERS, END_HEADERS, stream, _block(fields))


def request(stream: int, body: bytes = b"", *, last: bool = True, packed: bool = False) -> bytes:
    data = struct.pack(">BI", packed, len(body)) + body
    starts = range(0, len(data), _FRAME_BYTES)
    return b"".join(
        frame(DATA, last and at == starts[-1], stream, data[at : at + _FRAME_BYTES])
        for at in starts
    )


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


def connect(port: int, source: str = "127.0.0.1", timeout: float = LIMIT_S) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port), timeout, (source, 0))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def tls_context(pair: Pair | None = None) -> ssl.SSLContext:
    """It takes any worker's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    if pair:
        context.load_cert_chain(pair.cert, pair.key)
    return context


class Client:
    def __init__(
        self, port: int, tls: ssl.SSLContext | None = None, source: str = "127.0.0.1"
    ) -> None:
        self.socket = connect(port, source)
        if tls:
            self.socket = tls.wrap_socket(self.socket)
        self._input = self.socket.makefile("rb")
        self._decoder = hpack.Decoder()
        self.headers: dict[str, str] = {}
        self.farewell = ""
        self.send(PREFACE)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(data)

    def until(self, wanted: Callable[[int, int], object]) -> bytes | None:
        """The payload of the next frame of a wanted kind and flags, or None at the end."""
        with contextlib.suppress(ConnectionError):
            while len(head := self._input.read(9)) == 9:
                payload = self._input.read(int.from_bytes(head[:3]))
                kind, flags = head[3:5]
                if kind in (SETTINGS, PING) and not flags & ACK:
                    self.send(frame(kind, ACK, 0, payload if kind == PING else b""))
                if kind == HEADERS:
                    self.headers = self._decoder.decode(payload)
                if kind == GOAWAY:
                    self.farewell = payload[8:].decode()
                if wanted(kind, flags):
                    return payload
        return None

    def until_closed(self) -> str:
        self.until(lambda *_: False)
        return self.farewell

    def code(self) -> int | None:
        """Of the next call to end."""
        trailers = self.until(lambda kind, flags: kind == HEADERS and flags & END_STREAM)
        return None if trailers is None else int(self.headers["grpc-status"])

    def call(self, path: str, more: dict[str, str] | None = None, body: bytes = b"") -> int | None:
        self.send(headers(1, path, more) + request(1, body))
        return self.code()


def call(
    port: int, path: str, more: dict[str, str] | None = None, tls: ssl.SSLContext | None = None
) -> int | None:
    with Client(port, tls) as client:
        return client.call(path, more)
