"""A model of many small operators, trained with and without each profiler.

It runs in the PyTorch environment, and prints its measurements as JSON. Each contender is a fork of
this process, so that all start from the same memory.
"""

import contextlib
import json
import multiprocessing
import random
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

GROUPS, ROUNDS, STEPS = 24, 4, 30
EVENTS = 1_000_000
# How many steps count as being at a start.
EDGE = 20

model = torch.nn.Sequential(
    *(part for _ in range(20) for part in [torch.nn.Linear(32, 32), torch.nn.Tanh()])
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch = torch.randn(16, 32)


def step_ns() -> int:
    start = time.perf_counter_ns()
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
    return time.perf_counter_ns() - start


def steps_ns(count: int) -> list[int]:
    return [step_ns() for _ in range(count)]


def mean_step_ns() -> float:
    steps_ns(5)
    return statistics.mean(steps_ns(STEPS))


def start_capture(*flags: str) -> "subprocess.Popen[bytes]":
    import profctl

    address = f"127.0.0.1:{profctl.serve('127.0.0.1:0').port}"
    words = ["capture", "--json", "-w", address, "-d", "1h", "-o", "ours.pctl", *flags]
    with Path("ours.json").open("wb") as output:
        return subprocess.Popen([sys.argv[1], *words], stdout=output, stderr=subprocess.PIPE)


def spans_of(capture: "subprocess.Popen[bytes]") -> int:
    _, errors = capture.communicate()
    (worker,) = json.loads(Path("ours.json").read_text())["workers"]
    if capture.returncode or any(
        source["name"] == "pytorch" and source["note"] for source in worker["sources"]
    ):
        sys.exit(f"bench: events were lost, so the figures would mean nothing:\n{errors.decode()}")
    return int(worker["spans"])


def captured_step_ns(*flags: str) -> float:
    import profctl

    capture = start_capture(*flags)
    while not profctl.is_recording():
        step_ns()
    mean_ns = mean_step_ns()
    capture.send_signal(signal.SIGINT)
    if spans_of(capture) < STEPS * (4 if flags else 1000):
        sys.exit("bench: the capture lacks steps or operators")
    return mean_ns


def idle_step_ns() -> float:
    import profctl

    profctl.serve("127.0.0.1:0")
    return mean_step_ns()


def profiled_step_ns() -> float:
    with torch.profiler.profile():
        return mean_step_ns()


def status_mib(field: str) -> float:
    (kib,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024


def long_run(record: Callable[[], dict[str, float]]) -> dict[str, float]:
    steps_ns(EDGE)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before_mib = status_mib("VmRSS")
    return record() | {"memory_mib": status_mib("VmHWM") - before_mib}


def record_ours() -> dict[str, float]:
    import profctl

    capture, edges = start_capture(), []
    while not profctl.is_recording():
        edges.append(step_ns())
    middle = steps_ns(EVENTS // 1000)
    capture.send_signal(signal.SIGINT)
    while capture.poll() is None:
        edges.append(step_ns())
    return {
        "stall_ns": max(edges + middle[:EDGE]) - statistics.median(middle),
        "events": spans_of(capture),
        "bytes": Path("ours.pctl").stat().st_size,
    }


def record_theirs() -> dict[str, float]:
    with torch.profiler.profile() as profile:
        steps_ns(EVENTS // 1000)
        stop_ns = time.perf_counter_ns()
    profile.export_chrome_trace("theirs.json")
    stall_ns = time.perf_counter_ns() - stop_ns
    size = Path("theirs.json").stat().st_size
    Path("theirs.json").unlink()
    return {"stall_ns": stall_ns, "bytes": size}


# Each measurement, and the process that makes it.
MODES: dict[str, tuple[str, Callable[[], Any]]] = {
    "off": ("off", mean_step_ns),
    "control": ("control", mean_step_ns),
    "idle": ("ours", idle_step_ns),
    "no_kernel": ("ours", lambda: captured_step_ns("--no-kernel")),
    "ours": ("ours", captured_step_ns),
    "theirs": ("theirs", profiled_step_ns),
}
LONG_RUNS = {
    "long_ours": lambda: long_run(record_ours),
    "long_theirs": lambda: long_run(record_theirs),
}


def obey(pipe: Connection) -> None:
    while mode := pipe.recv():
        pipe.send((LONG_RUNS.get(mode) or MODES[mode][1])())


@contextlib.contextmanager
def fork() -> Iterator[Callable[[str], Any]]:
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=obey, args=[far])
    process.start()
    far.close()

    def measure(mode: str) -> Any:
        near.send(mode)
        return near.recv()

    try:
        yield measure
    finally:
        process.kill()
        process.join()


def measure_group(order: random.Random) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {mode: [] for mode in MODES}
    with contextlib.ExitStack() as stack:
        forks = {name: stack.enter_context(fork()) for name in dict(MODES.values())}
        for _ in range(ROUNDS):
            for mode in order.sample(list(MODES), len(MODES)):
                times[mode].append(forks[MODES[mode][0]](mode))
    return times


def main() -> None:
    steps_ns(100)
    order = random.Random(0)
    results: dict[str, Any] = {"groups": [measure_group(order) for _ in range(GROUPS)]}
    for mode, runs in [("long_ours", 5), ("long_theirs", 1)]:
        results[mode] = []
        for _ in range(runs):
            with fork() as measure:
                results[mode].append(measure(mode))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
