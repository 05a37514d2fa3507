"""A gRPC server for unary calls on loopback, with just enough HTTP/2 for profctl as its client."""

import contextlib
import socket
import struct
import threading

DATA, HEADERS, SETTINGS, PING = 0, 1, 4, 6
END_STREAM = ACK = 1
END_HEADERS = 4
STATIC_ENTRIES = 61
UNIMPLEMENTED, INTERNAL = 12, 13


class RpcError(Exception):
    """Takes a code and a message."""


def _read_headers(block, table):
    """HPACK as gRPC sends it: no Huffman codes, and no static entry that matters here."""
    rest = iter(block)

    def number(first, bits):
        value = first & (1 << bits) - 1
        shift, more = 0, value == (1 << bits) - 1
        while more:
            byte = next(rest)
            value += (byte & 0x7F) << shift
            shift, more = shift + 7, byte >= 0x80
        return value

    def text():
        return bytes([next(rest) for _ in range(number(next(rest), 7))]).decode("latin-1")

    def entry(index):
        return table[index - STATIC_ENTRIES - 1] if index > STATIC_ENTRIES else ("", "")

    headers = []
    for first in rest:
        if first & 0x80:
            headers.append(entry(number(first, 7)))
        elif first & 0xE0 == 0x20:
            number(first, 5)
        else:
            index = number(first, 6 if first & 0x40 else 4)
            headers.append((entry(index)[0] if index else text(), text()))
            if first & 0x40:
                table.insert(0, headers[-1])
    return dict(headers)


def _frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _headers(flags, stream, headers):
    texts = [(name.encode(), value.encode()[:126]) for name, value in headers.items()]
    block = b"".join(bytes([0, len(name), *name, len(value), *value]) for name, value in texts)
    return _frame(HEADERS, END_HEADERS | flags, stream, block)


class MockGrpc:
    """Answers each call, on a thread of its own, with the method that has the call's name."""

    def __init__(self):
        self.calls = []  # The headers of each.
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self._sending = threading.Lock()
        self.address = f"127.0.0.1:{self._sockets[0].getsockname()[1]}"
        self._start(self._accept)

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _start(self, work, *args):
        def run():
            with contextlib.suppress(OSError):
                work(*args)

        threading.Thread(target=run, daemon=True).start()

    def _send(self, peer, data):
        with self._sending:
            peer.sendall(data)

    def _accept(self):
        while True:
            peer = self._sockets[0].accept()[0]
            self._sockets.append(peer)
            self._start(self._serve, peer)

    def _serve(self, peer):
        self._send(peer, _frame(SETTINGS, 0, 0))
        table, calls = [], {}
        with peer.makefile("rb") as stream:
            if not stream.read(24).startswith(b"PRI "):
                return
            while len(head := stream.read(9)) == 9:
                kind, flags, number = struct.unpack(">BBI", head[3:])
                payload = stream.read(int.from_bytes(head[:3], "big"))
                if kind in (SETTINGS, PING) and not flags & ACK:
                    self._send(peer, _frame(kind, ACK, 0, payload if kind == PING else b""))
                elif kind == HEADERS:
                    self.calls.append(_read_headers(payload, table))
                    calls[number] = self.calls[-1][":path"], bytearray()
                elif kind == DATA:
                    calls[number][1].extend(payload)
                    if flags & END_STREAM:
                        self._start(self._answer, peer, number, *calls[number])

    def _answer(self, peer, stream, path, body):
        out = _headers(0, stream, {":status": "200", "content-type": "application/grpc"})
        code, text = 0, ""
        try:
            method = getattr(self, path.removeprefix("/tensorflow.ProfilerService/").lower(), None)
            if method is None:
                raise RpcError(UNIMPLEMENTED, "")
            reply = method(bytes(body[5:]))
            out += _frame(DATA, 0, stream, struct.pack(">BI", 0, len(reply)) + reply)
        except RpcError as error:
            code, text = error.args
        trailers = {"grpc-status": str(code), "grpc-message": text}
        self._send(peer, out + _headers(END_STREAM, stream, trailers))
