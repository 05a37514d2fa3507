"""Reads a capture file as docs/reference/protocol.md describes it, without profctl's code."""

import itertools
import json
import struct
from collections.abc import Iterator
from pathlib import Path

from harness.processes import Lab

PREAMBLE = b"\x89PCTL\r\n\x1a" + struct.pack("<I", 1)
_HEAD = struct.Struct("<IBII")


def records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Gives each record's offset, type and payload."""
    assert data.startswith(PREAMBLE)
    offset = len(PREAMBLE)
    while offset < len(data):
        size, kind, _worker, _checksum = _HEAD.unpack_from(data, offset)
        start = offset + _HEAD.size
        yield offset, kind, data[start : start + size]
        offset = start + size


def _numbers(message: bytes) -> dict[int, int]:
    """The varint fields of a protobuf message that has only those and strings."""
    rest = iter(message)

    def varint() -> int | None:
        value = 0
        for position, byte in enumerate(rest):
            value |= (byte & 0x7F) << (7 * position)
            if byte < 0x80:
                return value
        return None

    numbers = {}
    while (tag := varint()) is not None:
        value = varint() or 0
        if tag & 7 == 0:
            numbers[tag >> 3] = value
        else:
            bytes(next(rest) for _ in range(value))
    return numbers


def origin_ns(path: Path, start_unix_ns: int) -> int:
    """The zero of a capture's timeline, on this host's raw monotonic clock."""
    header = _numbers(next(records(path.read_bytes()))[2])
    return start_unix_ns - header[3] + header[2]


def true_clock_errors_ns(lab: Lab, rank: int) -> list[int]:
    """How far from the truth each of a `tell_time` worker's markers is in the lab's capture."""
    start_unix_ns = lab.run("summary", "--json", lab.output).json["start_unix_ns"]
    origin = origin_ns(lab.output, start_unix_ns)
    trace = lab.run("export", lab.output, "--format", "chrome", "--ranks", rank, "-o", "-")
    markers = [e for e in json.loads(trace.out)["traceEvents"] if e["name"] in ("before", "after")]
    errors = []
    for marker, following in itertools.pairwise(markers):
        if marker["name"] == "before":
            shown = origin + round(marker["ts"] * 1000)
            earliest, latest = (int(each["args"]["true_ns"]) for each in (marker, following))
            errors.append(max(earliest - shown, shown - latest, 0))
    return errors
