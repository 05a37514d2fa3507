"""How often `profctl check` is right about repeated live runs of a CPU-bound job."""

import hashlib
import random
import socket
import statistics
import sys
import timeit
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.python_rows import package_env
from bench.rows import Row
from harness import Lab, Worker

RUNS = 20  # Of each kind.
STEPS = 150
STEP_S = 0.005
CHECKS = 100
EXTRA_WORK = 1.1
MAX_FALSE_ALARMS = 2  # In percent.
JOB = Path(__file__).with_name("gate_job.py")


def run_job(lab: Lab, rounds: int, path: Path) -> float:
    """Saves the summary of a job in new processes, and returns its mean step."""
    workers = []
    for rank, end in enumerate(socket.socketpair()):
        with end:
            env = package_env(lab) | {"PROFCTL_LISTEN": "127.0.0.1:0"}
            env |= {"RANK": str(rank), "WORLD_SIZE": "2"}
            words = [sys.executable, JOB, end.fileno(), rounds]
            workers.append(Worker(lab.spawn(words, env, pass_fds=[end.fileno()]), "127.0.0.1"))
    result = lab.capture(workers, "--num-steps", STEPS, "--duration", 30)
    for worker in workers:
        worker.kill()
    if result.code:
        sys.exit(
            f"bench: the capture is not whole, so the figures would mean nothing:\n{result.err}"
        )
    path.write_text(result.out)
    return float(result.column("step_time")[0]["total_ns"] / STEPS)


def exit_codes(lab: Lab, runs: list[Path], usual: list[Path], baselines: int) -> Counter[int]:
    draw = random.Random(0)
    codes: Counter[int] = Counter()
    for check in range(CHECKS):
        run = runs[check % len(runs)]
        chosen = draw.sample([each for each in usual if each != run], baselines)
        codes[lab.run("check", run, "--baseline", *chosen, "--max-regression", "5%").code] += 1
    return codes


def gate_rates(lab: Lab, _program: Path) -> Iterator[Row]:
    trial = 10_000
    times = timeit.repeat(lambda: hashlib.pbkdf2_hmac("sha256", b"a", b"b", trial), number=1)
    rounds = round(trial * STEP_S / min(times))
    usual = [lab.folder / f"usual{run}.json" for run in range(RUNS)]
    slower = [lab.folder / f"slower{run}.json" for run in range(RUNS)]
    usual_ns, slower_ns = [], []
    for run in range(RUNS):
        usual_ns.append(run_job(lab, rounds, usual[run]))
        slower_ns.append(run_job(lab, round(rounds * EXTRA_WORK), slower[run]))
    spread = statistics.stdev(usual_ns) / statistics.mean(usual_ns)
    change = statistics.median(slower_ns) / statistics.median(usual_ns) - 1
    detail = f"{RUNS} runs of {STEPS} steps; with 10% more work a step is {change:.1%} longer"
    yield Row("mean step from run to run, standard deviation", 100 * spread, "%", detail)
    for baselines, label in [(1, "1 baseline"), (5, "5 baselines")]:
        for what, runs, target in [
            ("10% regressions caught", slower, None),
            ("false alarms", usual, MAX_FALSE_ALARMS),
        ]:
            codes = exit_codes(lab, runs, usual, baselines)
            detail = f"of {CHECKS} checks, {codes[0]} passed and {codes[3]} were inconclusive"
            yield Row(f"gate with {label}: {what}", 100 * codes[4] / CHECKS, "%", detail, target)
