"""How soon a watch alerts, and whether it stays quiet and level beside a healthy job."""

import random
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row
from harness import Lab, wait_until
from harness.watch import Watch, start_job

RANKS = 4
TRIALS = 3
QUIET_S = 1800
USUAL = ["--interval", "500ms"]


def _alert_s(lab: Lab, step_ms: int, share: float) -> float:
    """From the order for the fault until the command has run."""
    workers, mark = start_job(lab, RANKS), lab.folder / "alerted"
    mark.unlink(missing_ok=True)
    for worker in workers:
        worker.do(f"every 1 {step_ms - 10} none")
    watch = Watch(lab, workers, *USUAL, "--alert", f"touch {mark.name}")
    time.sleep(max(3, 20 * step_ms / 1000) + random.random())
    began = time.monotonic()
    workers[1].do(f"every 1 {round(share * step_ms)} load_batch")
    wait_until(mark.exists, "the command has run")
    seconds = time.monotonic() - began
    if [each["ranks"] for each in watch.events("finding_began")] != [[1]]:
        sys.exit(f"bench: the alert is wrong: {watch.events('finding_began')}")
    for process in [watch.run, *workers]:
        process.kill()
    return seconds


def alert_time(lab: Lab, _program: Path) -> Iterator[Row]:
    for step_ms, share in [(10, 0.3), (100, 0.3), (100, 1), (500, 0.3)]:
        seconds = [_alert_s(lab, step_ms, share) for _ in range(TRIALS)]
        what = f"until the alert, for {share:.0%} more on steps of {step_ms} ms"
        limit = max(5, round(10 * step_ms * (1 + share) / 1000, 2))
        yield Row(what, max(seconds), " s", f"the worst of {TRIALS}", limit)


def quiet_watch(lab: Lab, _program: Path) -> Iterator[Row]:
    workers = start_job(lab, RANKS)
    for worker in workers:
        worker.do("every 1 20 none")
        worker.do("every 500 3000 evaluation")
    workers[0].do("every 1300 6000 checkpoint")
    watch = Watch(lab, workers, *USUAL, "--alert", "true", "--metrics", 0, "--on-slow-step", "1s")
    resident_mib = []
    for _ in range(QUIET_S // 10):
        time.sleep(10)
        resident_mib.append(watch.run.resident_mib())
    if watch.run.interrupt().code:
        sys.exit("bench: the watch failed")
    alerts = [each["message"] for each in watch.events("finding_began")]
    what = f"alerts in {QUIET_S // 60} minutes of a job that evaluates and saves"
    yield Row(what, len(alerts), "", " ".join(alerts), 0)
    yield Row("snapshots", len(watch.events("snapshot")), "", "", 0)
    sixth = len(resident_mib) // 6
    early, late = map(statistics.median, [resident_mib[sixth : 2 * sixth], resident_mib[-sixth:]])
    yield Row("growth of the watch's memory", late - early, " MiB", f"from {early:.3g} MiB", 1)
