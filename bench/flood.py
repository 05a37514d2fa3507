"""How much a flooding client slows a CPU-bound job down."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row, median_row
from e2e.access import floods
from e2e.access.certificates import Authority
from harness import Lab, Worker

PAIRS = 7
WORK_NS = 300_000_000
# After this the steady rates hold, but for the first pair of a flood that has the token.
RAMP_S = 1.5
# The kind of flood, and how many addresses it comes from.
FLOODS = [
    ("silent connections", 1),
    ("handshakes", 1),
    ("handshakes", 200),
    ("wrong token", 1),
    ("health checks", 200),
    ("settings", 200),
    ("calls with the token", 1),
    ("clock pings with the token", 1),
]


def cpu_s(worker: Worker) -> float:
    fields = Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def flooded(worker: Worker, work: str, kind: str, sources: int) -> Row:
    ratios, shares = [], []
    for _ in range(PAIRS):
        calm_ns = int(worker.do(work))
        with floods.Flood(worker.port, kind, sources):
            time.sleep(RAMP_S / 2)
            before = cpu_s(worker)
            time.sleep(RAMP_S / 2)
            shares.append((cpu_s(worker) - before) / (RAMP_S / 2))
            ratios.append(int(worker.do(work)) / calm_ns)
        time.sleep(RAMP_S)  # The queue of connections empties.
    what = f"job's time, flood of {kind}" + (f", {sources} hosts" if sources > 1 else "")
    detail = f"the agent takes {statistics.median(shares):.0%} of the job's one core"
    return median_row(what, ratios, "x", detail)


def flood_slowdown(lab: Lab, program: Path) -> Iterator[Row]:
    """The job and its agent share one core, which is the worst case. The flood has the others."""
    cores = os.sched_getaffinity(0)
    own = min(cores)
    os.sched_setaffinity(0, cores - {own} or cores)
    pair = Authority(lab.folder, "flood").worker
    for kind, sources in FLOODS:
        env = {"PROFCTL_TOKEN": floods.TOKEN} | (pair.env if kind == "handshakes" else {})
        words = ["taskset", "-c", own, program]
        worker = Worker(lab.spawn(words, env | {"PROFCTL_LISTEN": "127.0.0.1:0"}), "127.0.0.1")
        trial = 10_000_000
        count = trial * WORK_NS // min(int(worker.do(f"work 1 1 {trial}")) for _ in range(5))
        yield flooded(worker, f"work 1 1 {count}", kind, sources)
        worker.wait()
