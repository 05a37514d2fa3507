"""How soon after a job hangs a snapshot names the culprit."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row
from harness import Lab
from harness.hangs import hang_of, start_hanging_job

CULPRIT = 2
FAULTS = ["read", "lock", "spin", "mismatch", "cycle", "freeze", "kill"]


def seconds_to_answer(lab: Lab, fault: str, ring: bool) -> float:
    """Takes one snapshot after another, with the default timeout, from the moment of the fault."""
    ranks = start_hanging_job(lab, ring)
    addresses = ",".join(rank.address for rank in ranks)
    start = time.monotonic()
    if fault in ("freeze", "kill"):
        getattr(ranks[CULPRIT], fault)()
    else:
        ranks[CULPRIT].do(fault)
    while time.monotonic() - start < 60:
        result = lab.run("snapshot", "--json", "--workers", addresses, "-o", lab.output)
        seconds = time.monotonic() - start
        if result.json["verdict"]["status"] == "hung" and CULPRIT in hang_of(result)["ranks"]:
            for rank in ranks:
                rank.kill()
            return seconds
    sys.exit(f"bench: no snapshot named the rank with the fault {fault}")


def hang_time(lab: Lab, _program: Path) -> Iterator[Row]:
    times = {
        f"{fault} with the ring {'on' if ring else 'off'}": seconds_to_answer(lab, fault, ring)
        for fault in FAULTS
        for ring in (True, False)
    }
    worst = max(times, key=times.__getitem__)
    detail = f"for {worst}; the quickest of {len(times)} took {min(times.values()):.2g} s"
    yield Row("from a hang to its culprit's name, worst kind", times[worst], " s", detail, 5)
