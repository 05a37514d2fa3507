"""What a native span costs: while off, while recording, and after many captures."""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row, median_row
from harness import Lab, Result, Worker

RUNS = 5


def compare(
    worker: Worker, baseline: str, count: int, batches: int = 100
) -> list[tuple[float, float]]:
    """Pairs of the baseline's and a span's cost, each over `count` iterations."""
    costs = [float(word) for word in worker.do(f"against_{baseline} {batches} {count}").split()]
    return list(zip(costs[::2], costs[1::2], strict=True))


def medians(pairs: list[tuple[float, float]], baseline: str) -> str:
    first, second = (statistics.median(column) for column in zip(*pairs, strict=True))
    return f"{second:.3g} ns beside {first:.3g} ns for {baseline}"


def require(holds: bool, result: Result) -> None:
    if not holds or result.code != 0:
        sys.exit(f"bench: events were lost, so the figures would mean nothing:\n{result.err}")


def span_cost(lab: Lab, program: Path) -> Iterator[Row]:
    off: list[tuple[float, float]] = []
    on: list[tuple[float, float]] = []
    for _ in range(RUNS):
        worker = lab.worker(0, program=program)
        off += compare(worker, "empty_loop", 2_000_000)
        capture = lab.recording([worker])
        on += compare(worker, "ticks", 20_000)
        result = capture.interrupt()
        require(result.counts == {"empty": 100 * 20_000}, result)
        worker.wait()
    yield median_row(
        "a span while off, over an empty loop",
        [span - loop for loop, span in off],
        " ns",
        medians(off, "the loop"),
        0.5,
    )
    yield median_row(
        "a span while recording, over two rdtsc reads",
        [span / ticks for ticks, span in on],
        "×",
        medians(on, "the reads"),
        1.3,
    )


def wear(lab: Lab, program: Path) -> Iterator[Row]:
    """A worker that has been captured 1,000 times, in turns with one that has been once."""
    fresh, worn = (lab.worker(rank, program=program) for rank in range(2))
    for _ in range(1000):
        lab.capture([worn], "--duration", "1ms")
    ratios: dict[Worker, list[float]] = {fresh: [], worn: []}
    for worker in [fresh, worn] * RUNS:
        capture = lab.recording([worker])
        ratios[worker] += [span / ticks for ticks, span in compare(worker, "ticks", 20_000)]
        result = capture.interrupt()
        require(result.counts == {"empty": 100 * 20_000}, result)
    for worker in ratios:
        worker.wait()
    baseline = statistics.median(ratios[fresh])
    yield median_row(
        "a span after 1,000 captures, over a fresh worker's",
        [ratio / baseline for ratio in ratios[worn]],
        "×",
        f"the fresh one's is {baseline:.3g}× the reads",
        1.1,
    )
