"""What an agent costs while nobody asks it for anything."""

import re
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import SIZES, Row, median_row
from bench.spans import BATCHES, RUNS, SPANS, recorded
from harness import Lab, Worker

TURN_S = 4


def private_mib(worker: Worker) -> float:
    """The whole process's pages that no file backs. Other workers share the library's code."""
    text = Path(f"/proc/{worker.pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Anonymous:\s*(\d+)", text, re.M)[0]) / 1024


def idle_cost(lab: Lab, program: Path) -> Iterator[Row]:
    bare = lab.worker(program=program, args=["--no-agent"])
    groups = {"an idle agent": [lab.worker(0, program=program) for _ in range(RUNS)]}
    for size, sized in SIZES.items():
        used = groups[f"the same after a capture{sized}"] = []
        for _ in range(RUNS):
            used.append(lab.worker(0, program=program))
            count = size * SPANS
            recorded(lab, used[-1], f"against_ticks {BATCHES} {count}", BATCHES * count)
    workers = [worker for group in groups.values() for worker in group]
    if not all(worker.port for worker in workers):
        sys.exit("bench: a worker does not serve, so the figures would mean nothing")
    shares: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for _ in range(RUNS):
        before_ns = [int(worker.do("other_threads_ns")) for worker in workers]
        time.sleep(TURN_S)
        for worker, start_ns in zip(workers, before_ns, strict=True):
            shares[worker].append((int(worker.do("other_threads_ns")) - start_ns) / (TURN_S * 1e7))
    for what, group in groups.items():
        percents = [statistics.mean(shares[worker]) for worker in group]
        yield median_row(f"{what}: share of a core", percents, "%", f"in {RUNS * TURN_S} s", 0.1)
        detail = f"{private_mib(bare):.3g} MiB in a process that does not serve"
        yield median_row(
            "its process's private memory", [*map(private_mib, group)], " MiB", detail, 10
        )
    for worker in [bare, *workers]:
        worker.wait()
