"""What step summaries cost a worker."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.idle import private_mib
from bench.python_rows import package_env
from bench.rows import Row, median_row
from harness import Lab
from tools.checkout import environment

STEP_NS = 10_000_000
STEPS = 1_000_000


def step_summary_cost(lab: Lab, program: Path) -> Iterator[Row]:
    words = [
        environment("pytorch") / "bin/python",
        "-P",
        Path(__file__).with_name("summarized_job.py"),
    ]
    job = lab.spawn(
        words, package_env(lab) | {"GLOO_SOCKET_IFNAME": "lo"}, stderr=subprocess.STDOUT
    )
    output, _ = job.communicate()
    if job.returncode:
        sys.exit(output)
    shares = [100 * (on - off) / STEP_NS for on, off in json.loads(output.splitlines()[-1])]
    yield median_row("summaries, in a DDP step of 10 ms", shares, "%", "", 0.2)

    workers = [lab.worker(0, program=program, PROFCTL_STEP_SUMMARIES=on) for on in "10"]
    ns = [int(worker.do(f"bare_steps {STEPS}")) / STEPS for worker in workers]
    yield Row("in a C++ step with a phase and a collective", ns[0] - ns[1], " ns", "")
    on, off = map(private_mib, workers)
    yield Row(f"their memory after {STEPS:,} steps", on - off, " MiB", f"{on:.3g} MiB in all", 2)
