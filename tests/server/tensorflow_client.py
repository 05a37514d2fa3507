"""Calls /tensorflow.ProfilerService/ over bare HTTP/2, and reads XSpaces, by field number alone."""

import re
import socket
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator

from harness import hpack
from harness.processes import LIMIT_S

OK, INVALID_ARGUMENT, ALREADY_EXISTS, RESOURCE_EXHAUSTED, UNAUTHENTICATED = 0, 3, 6, 8, 16
HOUR_MS = 3_600_000
_DATA, _HEADERS, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 4, 6, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def encode(fields: dict[int, int | bytes]) -> bytes:
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields.items()
    )


def _fields(message: bytes) -> Iterator[tuple]:
    at = 0

    def varint():
        nonlocal at
        number = shift = 0
        while True:
            byte = message[at]
            at += 1
            number |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return number

    while at < len(message):
        tag = varint()
        if tag & 7 == 0:
            yield tag >> 3, varint()
        else:
            size = 8 if tag & 7 == 1 else varint()
            at += size
            assert at <= len(message)
            yield tag >> 3, message[at - size : at]


def decode(message: bytes) -> dict[int, list]:
    fields = defaultdict(list)
    for number, value in _fields(message):
        fields[number].append(value)
    return fields


def profile_request(duration_ms=HOUR_MS, *, host=2, device=1, python=0, start_ns=0, more=None):
    opts = encode({2: host, 3: device, 4: python, 5: 1, 8: start_ns, 9: duration_ms})
    return encode({4: opts, 6: b"session"} | (more or {}))


class XSpace:
    def __init__(self, data: bytes) -> None:
        space = decode(data)
        self.size = len(data)
        self.warnings = [warning.decode() for warning in space[3]]
        self.counts = Counter()
        self.stats = {}  # Of all planes.
        for plane in map(decode, space[1]):
            names, stat_names = (
                {entry[1][0]: decode(entry[2][0])[2][0].decode() for entry in map(decode, table)}
                for table in (plane[4], plane[5])
            )
            for line in map(decode, plane[3]):
                self.counts.update(names[next(_fields(event))[1]] for event in line[4])
            for (_, name), (_, value) in map(_fields, plane[6]):
                self.stats[stat_names[name]] = value

    def lost(self) -> int:
        found = (re.search(r"(\d+) events (are left out|were dropped)", w) for w in self.warnings)
        return sum(int(each[1]) for each in found if each)


class Call:
    """Sends the request at once, and takes little of the reply before `finish`."""

    def __init__(self, worker, method: str, request: bytes, **metadata: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", worker.port), LIMIT_S)
        self._input = self._socket.makefile("rb")
        self._data = bytearray()
        self._headers = hpack.Decoder()
        path = method if "/" in method else f"/tensorflow.ProfilerService/{method}"
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        headers |= {name.replace("_", "-"): value for name, value in metadata.items()}
        block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items())
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._send(_SETTINGS, 0, 0, b"")
        self._send(_HEADERS, _END_HEADERS, 1, block.encode())
        self._send(_DATA, _END_STREAM, 1, struct.pack(">BI", 0, len(request)) + request)
        self.code: int | None = None
        self.message = ""
        self.reply = b""

    def _send(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        head = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        self._socket.sendall(head + payload)

    def _read_frame(self) -> None:
        head = self._input.read(9)
        assert head, "the worker closed the connection"
        payload = self._input.read(int.from_bytes(head[:3]))
        kind, flags = head[3:5]
        if kind in (_SETTINGS, _PING) and not flags & _ACK:
            self._send(kind, _ACK, 0, payload if kind == _PING else b"")
        elif kind == _DATA:
            self._data += payload
        elif kind == _HEADERS and "grpc-status" in (headers := self._headers.decode(payload)):
            self.code = int(headers["grpc-status"])
            self.message = headers.get("grpc-message", "")

    def wait_for_first_bytes(self) -> None:
        while not self._data:
            self._read_frame()

    def finish(self) -> "Call":
        for stream in (0, 1):
            self._send(_WINDOW_UPDATE, 0, stream, (1 << 30).to_bytes(4))
        while self.code is None:
            self._read_frame()
        self.close()
        if self.code == OK:
            self.reply = bytes(self._data[5:])
            assert self._data[:5] == struct.pack(">BI", 0, len(self.reply))
        return self

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    @property
    def empty_trace(self) -> bool:
        return any(decode(self.reply)[7])

    def xspace(self) -> XSpace:
        assert self.code == OK, self.message
        (tool,) = map(decode, decode(self.reply)[6])
        assert tool[1] == [b"xplane.pb"]
        return XSpace(tool[2][0])
