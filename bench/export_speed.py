"""How fast a capture becomes a Perfetto trace."""

import re
import statistics
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from bench.rows import SIZES, Row, median_row
from bench.summary_speed import RUNS, checked_summary, read_s
from harness import Lab
from harness.large_capture import generate

SPANS = 2_000_000
_COMPRESSED_PACKETS = b"\x92\x03"
_TRACK_EVENT = 0x5A
# The end of a slice, on a track with a short id. Those for time off the CPU have long ones.
_SPAN_END = re.compile(rb"\x48\x02\x58[\x80-\xff]{0,4}[\x00-\x7f]")


def _payload(data: bytes, at: int) -> tuple[int, int]:
    """The start and the end of the field whose length is at `at`."""
    size = shift = 0
    while data[at] >= 0x80:
        size |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return at + 1, at + 1 + (size | data[at] << shift)


def count_slices(trace: bytes) -> int:
    slices = end = 0
    while end < len(trace):
        start, end = _payload(trace, end + 1)
        if trace[start] == _TRACK_EVENT:
            slices += _SPAN_END.match(trace, start + 2) is not None
        elif trace.startswith(_COMPRESSED_PACKETS, start):
            slices += count_slices(zlib.decompress(trace[_payload(trace, start + 2)[0] : end]))
    return slices


def export_s(lab: Lab, capture: Path, trace: Path) -> float:
    trace.unlink(missing_ok=True)
    start = time.monotonic()
    result = lab.run("export", capture, "--format", "perfetto", "-o", trace)
    if result.code:
        sys.exit(f"bench: the export failed:\n{result.err}")
    return time.monotonic() - start


def export_speed(lab: Lab, _program: Path) -> Iterator[Row]:
    capture, trace = lab.folder / "large.pctl", lab.folder / "large.pftrace"
    for size, sized in SIZES.items():
        generate(lab, capture, ranks=8, spans=size * SPANS)
        spans = checked_summary(lab, capture, size * SPANS).spans
        runs = [(export_s(lab, capture, trace), read_s(trace)) for _ in range(RUNS)]
        if count_slices(trace.read_bytes()) != spans:
            sys.exit("bench: the export lost spans, so the figures would mean nothing")
        seconds, plain_s = map(statistics.median, zip(*runs, strict=True))
        megabytes = trace.stat().st_size / 1e6
        yield median_row(
            f"Perfetto export, spans a second{sized}",
            [spans / each / 1e6 for each, _ in runs],
            " M",
            f"{seconds:.3g} s beside {plain_s:.3g} s to read its {megabytes:.0f} MB",
            5,
            at_least=True,
        )
    capture.unlink()
    trace.unlink()
