"""How much the sources slow a CPU-bound job down."""

import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row, median_row
from harness import Lab, Worker

PAIRS = 30
PIECE_NS = 10_000
PIECES = 50_000
STEPS = 50
# It leaves steps, and the wall samples that come with them.
WALL_ONLY = "--no-kernel"


def captured_ns(lab: Lab, worker: Worker, command: str, flag: str) -> int:
    capture = lab.recording([worker], flag)
    elapsed_ns = int(worker.do(command))
    result = capture.interrupt()
    spans = PIECES if command.startswith("work_in_spans") else 0
    sources = [each["name"] for each in result.column("sources")[0]]
    sampled = "wall_sample" in sources if flag == WALL_ONLY else result.column("samples")[0]
    if result.code or not sampled or result.counts.get("piece", 0) != spans:
        sys.exit(f"bench: events were lost, so the figures would mean nothing:\n{result.err}")
    worker.wait_recording(False)
    return elapsed_ns


def slowdown(
    lab: Lab, worker: Worker, what: str, command: str, flag: str, target: float | None
) -> Row:
    off: list[int] = []
    on: list[int] = []
    for pair in range(PAIRS):
        for captured in (pair % 2 == 0, pair % 2 != 0):
            if captured:
                on.append(captured_ns(lab, worker, command, flag))
            else:
                off.append(int(worker.do(command)))
    percents = [100 * (with_it / without - 1) for with_it, without in zip(on, off, strict=True)]
    on_s, off_s = statistics.median(on) / 1e9, statistics.median(off) / 1e9
    return median_row(what, percents, "%", f"{on_s:.4f} s beside {off_s:.4f} s while off", target)


def source_overhead(lab: Lab, program: Path) -> Iterator[Row]:
    worker = lab.worker(0, program=program)
    trial = 10_000_000
    count = trial * PIECE_NS // min(int(worker.do(f"work 1 1 {trial}")) for _ in range(10))
    cores = len(os.sched_getaffinity(0))
    for what, work, flag, target in [
        ("a CPU-bound job with --sample, slower by", "work 1", "--sample", 1),
        (f"the same with a thread on each of {cores} cores", f"work {cores}", "--sample", None),
        ("with --all at 100,000 spans a second, slower by", "work_in_spans 1", "--all", 2),
    ]:
        yield slowdown(lab, worker, what, f"{work} {PIECES} {count}", flag, target)
    steps = f"work_in_steps {STEPS} {count * PIECES // STEPS}"
    yield slowdown(lab, worker, "with steps and their wall samples, slower by", steps, WALL_ONLY, 1)
    worker.wait()
