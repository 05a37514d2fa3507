"""How fast `summary` reads a capture and judges it, and in how much memory."""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import SIZES, Row, median_row
from harness import Lab
from harness.large_capture import Cost, generate, summarize

RUNS = 7
SPANS = 10_000_000


def read_s(path: Path) -> float:
    buffer = bytearray(1 << 20)
    start = time.monotonic()
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.monotonic() - start


def checked_summary(lab: Lab, path: Path, spans: int) -> Cost:
    cost = summarize(lab, path)
    if not (cost.blames_straggler and cost.is_whole and cost.spans >= spans):
        sys.exit("bench: the summary missed spans or the straggler, so the figures mean nothing")
    return cost


def summary_speed(lab: Lab, _program: Path) -> Iterator[Row]:
    path = lab.folder / "large.pctl"
    for size, sized in SIZES.items():
        generate(lab, path, ranks=64, spans=size * SPANS)
        runs = [(read_s(path), checked_summary(lab, path, size * SPANS)) for _ in range(RUNS)]
        megabytes = path.stat().st_size / 1e6
        path.unlink()
        costs = [cost for _, cost in runs]
        seconds = statistics.median(cost.seconds for cost in costs)
        plain_s = statistics.median(plain for plain, _ in runs)
        yield median_row(
            f"summary on one core, spans a second{sized}",
            [cost.spans / cost.seconds / 1e6 for cost in costs],
            " M",
            f"{seconds:.3g} s beside {plain_s:.3g} s to read the same {megabytes:.0f} MB",
            30,
            at_least=True,
        )
        peak_mib = max(cost.peak_mib for cost in costs)
        detail = f"{costs[0].spans:,} spans of 64 ranks, with a straggler"
        yield Row("its peak memory, worst run", peak_mib, " MiB", detail, 256)
