"""A model of many small operators, trained with and without each profiler.

It runs in the PyTorch environment, and prints its measurements as JSON. Each contender is a fork of
this process, so that all start from the same memory.
"""

import contextlib
import json
import multiprocessing
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

GROUPS = 30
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


@contextlib.contextmanager
def threaded() -> Iterator[None]:
    """malloc and shared_ptr are quicker in a process that has only ever had one thread.

    No job with a process group, a GPU or a thread pool is such a process.
    """
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    yield


@contextlib.contextmanager
def idle() -> Iterator[None]:
    import profctl

    with profctl.serve("127.0.0.1:0"):
        yield


@contextlib.contextmanager
def in_ring() -> Iterator[None]:
    import profctl

    with profctl.serve("127.0.0.1:0", flight_recorder=True) as server:
        yield
        words = ["snapshot", "--json", "-w", f"127.0.0.1:{server.port}", "-o", "ring.pctl"]
        (worker,) = json.loads(subprocess.check_output([sys.argv[1], *words]))["workers"]
        if worker["steps"] < 100:
            sys.exit("bench: the ring lacks steps")


@contextlib.contextmanager
def captured(*flags: str) -> Iterator[None]:
    import profctl

    capture = start_capture(*flags)
    while not profctl.is_recording() and capture.poll() is None:
        time.sleep(0.01)
    yield
    capture.send_signal(signal.SIGINT)
    if spans_of(capture) < (200 if flags else 100_000):
        sys.exit("bench: the capture lacks steps or operators")


@contextlib.contextmanager
def profiled() -> Iterator[None]:
    profile = torch.profiler.profile()
    profile.start()
    yield  # Stopping takes longer than all the turns, and is measured apart.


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

    profctl.serve("127.0.0.1:0")
    quiet = steps_ns(2 * EDGE + 250)[2 * EDGE :]
    capture, edges = start_capture(), []
    while not profctl.is_recording() and capture.poll() is None:
        edges.append(step_ns())
    middle = steps_ns(EVENTS // 1000)
    capture.send_signal(signal.SIGINT)
    while capture.poll() is None:
        edges.append(step_ns())
    if (events := spans_of(capture)) < EVENTS:
        sys.exit(f"bench: the capture has only {events:,} events")
    return {
        "stall_ns": max(edges + middle[:EDGE]) - statistics.median(middle),
        "noise_ns": max(quiet) - statistics.median(quiet),
        "events": events,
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


CONTENDERS: dict[str, Callable[[], contextlib.AbstractContextManager[None]]] = {
    "alone": contextlib.nullcontext,
    "off": threaded,
    "control": threaded,
    "idle": idle,
    "no_kernel": lambda: captured("--no-kernel"),
    "ring": in_ring,
    "ours": captured,
    "theirs": profiled,
}


def take_turns(name: str, pipe: Connection) -> None:
    with CONTENDERS[name]():
        # Only this thread, and to the same core as its rivals.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        pipe.send(steps_ns(10))
        while count := pipe.recv():
            step_ns()  # Its rivals have had the caches.
            pipe.send(statistics.mean(steps_ns(count)))
    pipe.send(None)


@contextlib.contextmanager
def fork(work: Callable[..., None], *args: object) -> Iterator[Connection]:
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=work, args=[*args, far])
    process.start()
    far.close()
    try:
        yield near
    finally:
        process.kill()
        process.join()


def compare(names: list[str], turns: int, steps: int) -> dict[str, list[float]]:
    """Each contender's mean step time in each turn."""
    times: dict[str, list[float]] = {name: [] for name in names}
    with contextlib.ExitStack() as stack:
        pipes = {
            name: stack.enter_context(fork(take_turns, name))
            for name in random.sample(names, len(names))
        }
        for pipe in pipes.values():
            pipe.recv()
        for _ in range(turns):
            for name in random.sample(names, len(names)):
                pipes[name].send(steps)
                times[name].append(pipes[name].recv())
        for pipe in pipes.values():
            pipe.send(0)
            pipe.recv()
    return times


def in_fork(record: Callable[[], dict[str, float]]) -> Any:
    with fork(lambda pipe: pipe.send(long_run(record))) as pipe:
        return pipe.recv()


def main() -> None:
    steps_ns(100)
    results = {
        # Short turns cancel the machine's changes of speed.
        "light": [
            compare(["alone", "off", "control", "idle", "no_kernel", "ring"], 50, 2)
            for _ in range(3 * GROUPS)
        ],
        # In long ones the drain works during our own turn, and not a rival's.
        "heavy": [compare(["off", "ours", "theirs"], 5, 30) for _ in range(GROUPS)],
        "long_ours": [in_fork(record_ours) for _ in range(5)],
        "long_theirs": in_fork(record_theirs),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
