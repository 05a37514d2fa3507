"""What the flight recorder costs a span, and whether its memory stays level."""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row, median_row
from bench.spans import compare, require
from harness import Lab, Worker

TURNS = 30
BATCHES, SPANS = 10, 20_000
SOAK_S = 600
ON = {"PROFCTL_FLIGHT_RECORDER": "1"}


def over_ticks(worker: Worker) -> float:
    pairs = compare(worker, "ticks", SPANS, BATCHES)
    return statistics.median(span / ticks for ticks, span in pairs)


def ring_cost(lab: Lab, program: Path) -> Iterator[Row]:
    ratios, captured = [], []
    for _ in range(5):
        ring = lab.worker(0, program=program, **ON)
        plain = lab.worker(0, program=program)
        capture = lab.recording([plain])
        for _ in range(TURNS):
            captured.append(over_ticks(plain))
            ratios.append(over_ticks(ring) / captured[-1])
        result = capture.interrupt()
        require(result.counts == {"empty": TURNS * BATCHES * SPANS}, result)
        result = lab.snapshot([ring], "--last", "1h")
        require(result.counts["empty"] >= BATCHES * SPANS, result)
        ring.wait()
        plain.wait()
    detail = f"in the capture it is {statistics.median(captured):.3g}× two rdtsc reads"
    # Two processes that do the same differ by about 1%.
    yield median_row("a span in the ring, over one in a capture", ratios, "×", detail, 1.02)


def ring_memory(lab: Lab, program: Path) -> Iterator[Row]:
    """A million spans a second, with a snapshot every 5 s. The ring soon fills."""
    worker = lab.worker(0, program=program, **ON)
    worker.send("pace 1000")
    start, resident_mib = time.monotonic(), []
    while time.monotonic() - start < SOAK_S:
        time.sleep(5)
        result = lab.snapshot([worker], "--last", 2)
        if result.column("status") != ["ok"] or not result.counts.get("empty"):
            sys.exit(f"bench: a snapshot failed:\n{result.err}")
        resident_mib.append(worker.resident_mib())
    worker.kill()
    tenth = len(resident_mib) // 10
    early, late = map(statistics.median, [resident_mib[tenth : 2 * tenth], resident_mib[-tenth:]])
    detail = f"{late:.1f} MiB beside {early:.1f} MiB; {len(resident_mib)} snapshots"
    yield Row("memory with the ring, minute 10 over minute 2", late / early, "×", detail, 1.05)
