"""Checks `capture --gpu` against a CUDA program whose work is known."""

import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.gpu_checks.jobs import CannotRunError, Check, Event, Installation, Job, equal

# What NVML reads of every GPU.
READINGS = {"sm_clock_mhz", "temperature_c", "throttle_reasons"}
KERNELS, NODES, REPLAYS, BYTES = 50, 4, 10, 1 << 20
# The time that a launch takes, as a multiple of that before CUPTI was loaded.
MAX_SLOWDOWN_DURING, MAX_SLOWDOWN_AFTER = 3.0, 1.25


def judge_times(found_ns: Sequence[int], wanted_ns: Sequence[float]) -> Check:
    """CUDA's events also cover the gap before a kernel, which is some microseconds."""
    name = "kernel times against CUDA events"
    if len(found_ns) != len(wanted_ns) or not found_ns:
        return Check(name, False, f"{len(found_ns)} kernels for {len(wanted_ns)} events")
    pairs = list(zip(found_ns, wanted_ns, strict=True))
    off = sum(abs(found - wanted) > 0.02 * wanted + 30_000 for found, wanted in pairs)
    median_us = statistics.median(found - wanted for found, wanted in pairs) / 1000
    detail = f"{off} differ by over 2% + 30 us; the median difference is {median_us:.1f} us"
    return Check(name, off <= len(pairs) // 20, detail)


def judge_work(events: Sequence[Event], event_ns: Sequence[float]) -> Iterator[Check]:
    """Compares a capture with what the CUDA job's `work` did."""

    def named(name: str) -> list[Event]:
        return [event for event in events if event.name == name]

    def launchers(work: Sequence[Event]) -> set[object]:
        return {event.args.get("launched_by") for event in work}

    plain, nodes = named("void spin<0>(long long)"), named("void spin<1>(long long)")
    copies = [event for event in events if event.kind == "gpu_copy"]
    yield equal("kernel count", len(plain), KERNELS)
    shapes = {(event.args.get("grid"), event.args.get("block")) for event in plain}
    yield equal("grid and block", shapes, {("2,3,1", "32,2,1")})
    yield judge_times([event.duration_ns for event in plain], event_ns)
    # The NVTX range is inside the span `launch_plain`, and the innermost is the launcher.
    yield equal("kernels' launch links", launchers(plain), {"inner_range"})
    yield equal(
        "copies and sets",
        [(event.name, event.args.get("bytes")) for event in copies],
        [("Memset", BYTES), ("Memcpy HtoD", BYTES), ("Memcpy DtoH", BYTES)],
    )
    yield equal("copies' launch links", launchers(copies), {"launch_copies"})
    by_launch = Counter(event.args.get("correlation") for event in nodes if "graph" in event.args)
    yield equal("graph nodes in each launch", list(by_launch.values()), [NODES] * REPLAYS)
    yield equal("graphs' launch links", launchers(nodes), {"launch_graph"})
    ranges = [(event.name, event.parent) for event in events if event.kind == "nvtx"]
    yield equal("NVTX", sorted(ranges), [("inner_range", "outer_range"), ("outer_range", "")])

    # The span `whole` begins before the first launch, and ends just after the last node.
    wholes = named("whole")
    if not (wholes and plain and nodes):
        yield Check("clock", False, "the span or the kernels are missing")
        return
    lead_ns = plain[0].start_ns - wholes[0].start_ns
    lag_ns = wholes[0].start_ns + wholes[0].duration_ns - nodes[-1].start_ns - nodes[-1].duration_ns
    detail = f"the CPU's wait ended {lag_ns / 1000:.0f} us after the last kernel"
    yield Check("clock", lead_ns > 0 and -50_000 < lag_ns < 5_000_000, detail)


def judge_speed(before_ns: float, during_ns: float, after_ns: float) -> Iterator[Check]:
    for when, ns, limit in [
        ("during", during_ns, MAX_SLOWDOWN_DURING),
        ("after", after_ns, MAX_SLOWDOWN_AFTER),
    ]:
        detail = f"{ns:.0f} ns a launch, and {before_ns:.0f} ns before; the limit is {limit} times"
        yield Check(f"speed {when} a capture", ns <= limit * before_ns, detail)


def compile_job(nvcc: str, installation: Installation, folder: Path) -> Path:
    source = Path(__file__).with_name("cuda_job.cu")
    sizes = {"KERNELS": KERNELS, "NODES": NODES, "REPLAYS": REPLAYS, "BYTES": BYTES}
    library = installation.tree / "lib"
    words = [nvcc, "-std=c++17", "-O2", "-arch=native", str(source), "-o", "job"]
    words += [f"-D{name}={value}" for name, value in sizes.items()]
    words += [f"-I{installation.headers}", f"-L{library}", "-lprofctl", "-ldl"]
    words += ["-Xlinker", f"-rpath={library}"]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise CannotRunError(f"nvcc failed:\n{result.stdout}{result.stderr}")
    return folder / "job"


def find_cupti(nvcc: str) -> Path:
    root = Path(nvcc).resolve().parent.parent
    for folder in ["extras/CUPTI/lib64", "lib64", "lib", "targets/x86_64-linux/lib"]:
        for path in sorted((root / folder).glob("libcupti.so.1[23]")):
            return path
    raise CannotRunError(f"{root} has no libcupti.so.12 or .13; install it, or give --cupti")


def check_cuda(job: Job) -> Iterator[Check]:
    before_ns = job.do("speed")
    with job.captured() as capture:
        time.sleep(5)
    if "slow to start" in capture.messages:
        yield Check("CUPTI's first start", None, "it took over a second, and the capture says so")
    else:
        says_so = capture.code == 3 and "nothing was recorded" in capture.messages
        yield Check("idle capture", says_so, f"exit code {capture.code}; it must be 3, and say why")
    counters = {event.name.partition(" ")[2] for event in capture.events}
    yield equal("NVML's readings that are missing", READINGS - counters, set())
    # The pause lets a clock that drifts from the worker's show.
    for which, pause_s in [("first", 0), ("second", 10)]:
        with job.captured() as capture:
            time.sleep(pause_s)
            event_ns = job.do("work")
        yield capture.whole(f"{which} capture")
        for check in judge_work(capture.events, event_ns):
            yield Check(f"{which} capture, {check.name}", check.passed, check.detail)
    with job.captured() as capture:
        during_ns = job.do("speed")
    yield capture.whole("capture of launches at full speed")
    yield equal("their count", sum(event.kind == "gpu_kernel" for event in capture.events), 41_000)
    yield from judge_speed(before_ns, during_ns, job.do("speed"))
    with job.captured() as capture:
        job.do("queue")
        time.sleep(0.2)
    yield capture.whole("capture that ends while the GPU is busy")
    kernels = sum(event.kind == "gpu_kernel" for event in capture.events)
    yield Check("it did not wait for the GPU", 0 < kernels < 500, f"{kernels} of 500 kernels")
    with job.captured():
        job.do("queue")
        code = job.end()
    yield equal("the job's exit code, during a capture", code, 0)
