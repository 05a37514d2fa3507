"""What the Python package and its PyTorch hooks cost."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row, median_row
from harness import Interpreter, Lab
from tools.checkout import environment

PAIRS, SPANS = 1000, 20_000
SPAN_LOOPS = f"""
import time
def empty():
    for _ in range({SPANS}): pass
def spans():
    for _ in range({SPANS}):
        with profctl.span("empty"): pass
def cost_ns(loop):
    start = time.thread_time_ns()
    loop()
    return (time.thread_time_ns() - start) / {SPANS}
"""


def package_env(lab: Lab) -> dict[str, str]:
    folder = lab.command.parent.parent / "lib/profctl/python"
    return {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(lab.folder)}


def python_span_cost(lab: Lab, _program: Path) -> Iterator[Row]:
    for interpreter in [sys.executable, environment("pytorch") / "bin/python"]:
        python = Interpreter(lab, interpreter, package_env(lab)).serve()
        version = python.run("import sys; result = '%d.%d' % sys.version_info[:2]")
        python.run(SPAN_LOOPS)
        measure = f"result = [(cost_ns(empty), cost_ns(spans)) for _ in range({PAIRS})]"
        off = python.run(measure)
        capture = lab.recording([python])
        on = python.run(measure)
        result = capture.interrupt()
        if result.code or result.counts["empty"] != PAIRS * SPANS:
            sys.exit(f"bench: events were lost, so the figures would mean nothing:\n{result.err}")
        python.wait()
        for state, pairs, target in [("off", off, 100), ("recording", on, 250)]:
            yield median_row(
                f"a Python {version} span while {state}, over an empty loop",
                [span - loop for loop, span in pairs],
                " ns",
                f"the loop takes {statistics.median(loop for loop, _ in pairs):.3g} ns",
                target,
            )


def pytorch_cost(lab: Lab, _program: Path) -> Iterator[Row]:
    python, env = environment("pytorch") / "bin/python", os.environ | package_env(lab)
    subprocess.check_call(
        [python, "-c", "import profctl; profctl.build_pytorch_callback()"], env=env
    )
    job = subprocess.run(
        [python, "-P", Path(__file__).with_name("pytorch_job.py"), lab.command],
        cwd=lab.folder,
        env=env,
        capture_output=True,
        text=True,
    )
    if job.returncode:
        sys.exit(job.stderr)
    results = json.loads(job.stdout)

    def ratio(what: str, mode: str, baseline: str, target: float | None = None) -> Row:
        # Turns in the same processes are alike, so each group of them is one sample.
        groups = results["light" if mode in results["light"][0] else "heavy"]
        ratios = [
            statistics.median(a / b for a, b in zip(each[mode], each[baseline], strict=True))
            for each in groups
        ]
        ms = [
            statistics.median(ns for each in groups for ns in each[name]) / 1e6
            for name in [mode, baseline]
        ]
        return median_row(what, ratios, "×", f"{ms[0]:.3f} ms beside {ms[1]:.3f} ms", target)

    yield ratio("a PyTorch step with no profiler, over another's", "control", "off")
    yield ratio("with an idle agent", "idle", "off", 1.01)
    yield ratio("the same over a process that never had a thread", "idle", "alone")
    yield ratio("with --no-kernel", "no_kernel", "off", 1.02)
    yield ratio("with the flight recorder", "ring", "off", 1.02)
    yield ratio("with operators", "ours", "off")
    yield ratio("the same over one under torch.profiler", "ours", "theirs", 0.92)

    theirs = results["long_theirs"]
    worst = {key: max(run[key] for run in results["long_ours"]) for key in results["long_ours"][0]}
    beside = (
        f"{min(run['events'] for run in results['long_ours']):,} events or more; torch.profiler"
    )
    yield Row(
        "the longest step at a start or stop, less the median",
        worst["stall_ns"] / 1e6,
        " ms",
        f"{beside} stalls {theirs['stall_ns'] / 1e6:.0f} ms; "
        f"{worst['noise_ns'] / 1e6:.3g} ms with no capture",
        10,
    )
    yield Row(
        "the worker's added memory",
        worst["memory_mib"],
        " MiB",
        f"{beside} {theirs['memory_mib']:.0f} MiB",
        100,
    )
    yield Row(
        "the file, as a share of torch.profiler's",
        100 * worst["bytes"] / theirs["bytes"],
        "%",
        f"{worst['bytes'] / 1e6:.1f} MB beside {theirs['bytes'] / 1e6:.0f} MB",
        3.33,
    )
