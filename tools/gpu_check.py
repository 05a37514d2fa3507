#!/usr/bin/env python3
"""Checks `profctl capture --gpu` on a real GPU.

    python3 gpu_check.py --prefix PREFIX    with an installed tree
    python3 gpu_check.py                    with the wheel installed for this Python

It needs nvcc, and no other file of this project. It exits with 0 if every check passed or was
skipped, 1 if one failed, and 2 if it could not run.
"""

import argparse
import contextlib
import csv
import importlib.util
import io
import json
import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KERNELS, NODES, REPLAYS, BYTES = 50, 4, 10, 1 << 20
# The time that a launch takes, as a multiple of that before CUPTI was loaded.
MAX_SLOWDOWN_DURING, MAX_SLOWDOWN_AFTER = 3.0, 1.25
STEP_LIMIT_S, TOTAL_LIMIT_S = 120, 290

# Both jobs print their port, and then answer each line with a line of JSON.
CUDA_JOB = r"""
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <profctl/c_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#define CHECK(call)                                                      \
  if (const cudaError_t error = (call); error != cudaSuccess) {          \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error));  \
    std::exit(1);                                                        \
  }

template <int kTag>
__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}

struct Span {
  explicit Span(const char* name)
      : span(profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, profctl_text_of(name), nullptr, 0)) {}
  ~Span() { profctl_span_end(span); }
  profctl_span span;
};

cudaStream_t stream;
cudaGraphExec_t graph;
cudaEvent_t events[KERNELS + 1];
void* device_bytes;
void* host_bytes;

// Prints each kernel's nanoseconds by CUDA's events.
void Work() {
  Span whole("whole");
  nvtxRangePushA("outer_range");
  {
    Span span("launch_plain");
    nvtxRangePushA("inner_range");
    spin<3><<<1, 1, 0, stream>>>(20000000);  // The rest queue up behind it, and so have no gaps.
    CHECK(cudaEventRecord(events[0], stream));
    for (int i = 0; i < KERNELS; ++i) {
      spin<0><<<dim3(2, 3, 1), dim3(32, 2, 1), 0, stream>>>(1000000 + 50000 * i);
      CHECK(cudaEventRecord(events[i + 1], stream));
    }
    nvtxRangePop();
  }
  {
    Span span("launch_copies");
    CHECK(cudaMemsetAsync(device_bytes, 1, BYTES, stream));
    CHECK(cudaMemcpyAsync(device_bytes, host_bytes, BYTES, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(host_bytes, device_bytes, BYTES, cudaMemcpyDeviceToHost, stream));
  }
  {
    Span span("launch_graph");
    for (int i = 0; i < REPLAYS; ++i) CHECK(cudaGraphLaunch(graph, stream));
  }
  nvtxRangePop();
  CHECK(cudaStreamSynchronize(stream));
  for (int i = 0; i < KERNELS; ++i) {
    float ms = 0;
    CHECK(cudaEventElapsedTime(&ms, events[i], events[i + 1]));
    std::printf("%s%.0f", i == 0 ? "[" : ",", ms * 1e6);
  }
  std::puts("]");
}

// Prints the median nanoseconds for each launch of an empty kernel.
void Speed() {
  std::vector<double> rounds;
  for (int round = 0; round < 41; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 1000; ++i) spin<2><<<1, 1, 0, stream>>>(0);
    CHECK(cudaStreamSynchronize(stream));
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    rounds.push_back(took.count() / 1000);
  }
  std::sort(rounds.begin(), rounds.end());
  std::printf("%f\n", rounds[rounds.size() / 2]);
}

// Gives the device about two seconds of work, and does not wait for it.
void Queue() {
  for (int i = 0; i < 500; ++i) spin<4><<<1, 1, 0, stream>>>(8000000);
  std::puts("0");
}

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (const cudaError_t error = cudaFree(nullptr); error != cudaSuccess) {
    std::fprintf(stderr, "no usable GPU: %s\n", cudaGetErrorString(error));
    return 1;
  }
  CHECK(cudaStreamCreate(&stream));
  for (cudaEvent_t& event : events) CHECK(cudaEventCreate(&event));
  CHECK(cudaMalloc(&device_bytes, BYTES));
  CHECK(cudaMallocHost(&host_bytes, BYTES));
  // Loads the kernels now. The graph is older than the first capture, as in a real job.
  spin<0><<<1, 1, 0, stream>>>(0);
  spin<3><<<1, 1, 0, stream>>>(0);
  cudaGraph_t recorded;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < NODES; ++i) spin<1><<<1, 1, 0, stream>>>(100000);
  CHECK(cudaStreamEndCapture(stream, &recorded));
  CHECK(cudaGraphInstantiateWithFlags(&graph, recorded, 0));
  CHECK(cudaStreamSynchronize(stream));

  profctl_server* server = profctl_serve(nullptr);
  std::printf("%d\n", profctl_server_port(server));
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "recording") std::printf("%d\n", profctl_is_recording(~0U) != 0);
    if (line == "work") Work();
    if (line == "speed") Speed();
    if (line == "queue") Queue();
  }
  profctl_server_close(server);
}
"""

TORCH_JOB = """
import json, sys
import profctl, torch

if not torch.cuda.is_available():
    print(0, flush=True)
    sys.exit()
x = torch.randn(4096, 4096, device="cuda")

def work():
    for _ in range(20):
        torch.relu(x @ x)
    torch.cuda.synchronize()

def kineto():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    profile.export_chrome_trace("kineto.json")
    with open("kineto.json") as file:
        events = json.load(file)["traceEvents"]
    return [[e["name"], e["dur"] * 1000] for e in events if e.get("cat") == "kernel"]

work()
server = profctl.serve()
print(server.port, flush=True)
commands = {"recording": profctl.is_recording, "work": work, "kineto": kineto}
for line in sys.stdin:
    print(json.dumps(commands[line.strip()]()), flush=True)
"""


class CannotRunError(Exception):
    """Why nothing can be said, in words for the user."""


class JobEndedError(CannotRunError):
    """A job has ended or hangs."""


@dataclass
class Event:
    kind: str
    name: str
    start_ns: int
    duration_ns: int
    parent: str
    args: dict[str, Any]


@dataclass
class Check:
    name: str
    passed: bool | None  # None if it was skipped.
    detail: str

    def __str__(self) -> str:
        word = {True: "PASS", False: "FAIL", None: "SKIP"}[self.passed]
        return f"{word} {self.name}: {self.detail}"


def equal(name: str, found: object, wanted: object) -> Check:
    return Check(name, found == wanted, f"{found}" + ("" if found == wanted else f", not {wanted}"))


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
    yield equal("kernels' launch links", launchers(plain), {"launch_plain"})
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


def judge_torch(events: Sequence[Event], theirs: Sequence[tuple[str, float]]) -> Iterator[Check]:
    """`theirs` are torch.profiler's kernels and nanoseconds, for another run of the same work."""
    ours = [event for event in events if event.kind == "gpu_kernel"]
    yield Check("torch.profiler after profctl", bool(theirs), f"{len(theirs)} kernels")
    # Demanglers differ in their spaces.
    our_counts = Counter(event.name.replace(" ", "") for event in ours)
    their_counts = Counter(name.replace(" ", "") for name, _ in theirs)
    differing = list((our_counts - their_counts) + (their_counts - our_counts))
    detail = f"{len(ours)} and {len(theirs)}" + (f"; {differing} differ" if differing else "")
    yield Check("kernel counts against torch.profiler", bool(ours) and not differing, detail)
    our_ns, their_ns = sum(event.duration_ns for event in ours), sum(ns for _, ns in theirs)
    yield Check(
        "kernel time against torch.profiler",
        abs(our_ns - their_ns) < 0.1 * their_ns,
        f"{our_ns / 1e6:.2f} ms and {their_ns / 1e6:.2f} ms; the limit is 10%",
    )
    unlinked = sum("launched_by" not in event.args for event in ours)
    yield equal("PyTorch's kernels with no launch link", unlinked, 0)


def parse_events(text: str) -> list[Event]:
    events = [
        Event(
            row["kind"],
            row["name"],
            int(row["start_ns"]),
            int(row["duration_ns"]),
            row["parent"],
            json.loads(row["args"] or "{}"),
        )
        for row in csv.DictReader(io.StringIO(text))
    ]
    return sorted(events, key=lambda event: event.start_ns)


@dataclass
class Installation:
    tree: Path
    headers: Path
    python_path: Path

    @staticmethod
    def find(prefix: Path | None) -> "Installation":
        if prefix is not None:
            tree = prefix.resolve()
            found = Installation(tree, tree / "include", tree / "lib/profctl/python")
        else:
            spec = importlib.util.find_spec("profctl")
            if spec is None or spec.origin is None:
                raise CannotRunError("install profctl's wheel for this Python, or give --prefix")
            package = Path(spec.origin).parent
            found = Installation(package / "_tree", package / "_pytorch/callback", package.parent)
        if not (found.tree / "bin/profctl").exists():
            raise CannotRunError(f"{found.tree} has no bin/profctl; give the tree as --prefix")
        return found


@contextlib.contextmanager
def started(words: Sequence[object], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in words], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Capture:
    code: int = -1
    messages: str = ""
    events: Sequence[Event] = ()

    def whole(self, name: str) -> Check:
        detail = f"exit code {self.code}" + (f"\n{self.messages}" if self.code else "")
        return Check(name, self.code == 0, detail)


class Job:
    def __init__(self, process: "subprocess.Popen[str]", command: Path, folder: Path) -> None:
        self.process, self.command, self.folder = process, command, folder
        self.port = self.answer()

    def answer(self) -> Any:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], STEP_LIMIT_S)[0]:
            raise JobEndedError(f"the job has not answered for {STEP_LIMIT_S} s")
        if line := self.process.stdout.readline():
            return json.loads(line)
        code = self.process.wait()
        errors = (self.folder / "job.log").read_text(errors="replace").strip()
        raise JobEndedError(f"{errors or 'the job ended'} (exit code {code})")

    def do(self, line: str) -> Any:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        return self.answer()

    def end(self) -> int:
        assert self.process.stdin
        self.process.stdin.close()
        return self.process.wait(STEP_LIMIT_S)

    @contextlib.contextmanager
    def captured(self) -> Iterator[Capture]:
        """What it yields is filled in afterwards."""
        capture, path = Capture(), self.folder / "capture.pctl"
        path.unlink(missing_ok=True)
        words = [self.command, "capture", "--gpu", "--workers", f"127.0.0.1:{self.port}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with started([*words, "--duration", "5m", "-o", path], env=clean_env(), **pipes) as process:
            while process.poll() is None and not self.do("recording"):
                time.sleep(0.01)
            yield capture
            process.send_signal(signal.SIGINT)
            capture.messages = process.communicate(timeout=STEP_LIMIT_S)[0]
            capture.code = process.returncode
        export = [str(self.command), "export", str(path), "--format", "csv", "-o", "-"]
        capture.events = parse_events(subprocess.run(export, capture_output=True, text=True).stdout)


def clean_env() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PROFCTL_")}


@contextlib.contextmanager
def running(words: Sequence[object], tree: Path, folder: Path, **env: str) -> Iterator[Job]:
    env = clean_env() | env | {"PROFCTL_LISTEN": "127.0.0.1:0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        (folder / "job.log").open("w") as log,
        started(words, cwd=folder, env=env, stderr=log, **pipes) as process,
    ):
        yield Job(process, tree / "bin/profctl", folder)


def compile_job(nvcc: str, installation: Installation, folder: Path) -> Path:
    (folder / "job.cu").write_text(CUDA_JOB)
    sizes = {"KERNELS": KERNELS, "NODES": NODES, "REPLAYS": REPLAYS, "BYTES": BYTES}
    library = installation.tree / "lib"
    words = [nvcc, "-std=c++17", "-O2", "-arch=native", "job.cu", "-o", "job"]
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
        yield capture.whole("idle capture")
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


def check_torch(job: Job) -> Iterator[Check]:
    if not job.port:
        yield Check("torch.profiler", None, "this PyTorch has no CUDA")
        return
    with job.captured() as capture:
        job.do("work")
    yield capture.whole("capture of PyTorch")
    yield from judge_torch(capture.events, job.do("kineto"))
    with job.captured() as again:
        job.do("work")
    name = "profctl after torch.profiler"
    if "another subscriber" in again.messages:
        yield Check(name, None, "this PyTorch stays subscribed to CUPTI, and the capture says so")
    else:
        counts = [sum(e.kind == "gpu_kernel" for e in each.events) for each in (again, capture)]
        yield again.whole(name)
        yield equal("its kernels", counts[0], counts[1])
        with job.captured() as taken:
            kernels = job.do("kineto")
        works = bool(kernels) and "took CUPTI over" in taken.messages
        yield Check(
            "torch.profiler inside a capture", works, "it must work, and the capture say so"
        )


def run_checks(flags: argparse.Namespace, folder: Path) -> Iterator[Check]:
    installation = Installation.find(flags.prefix)
    nvcc = shutil.which(flags.nvcc)
    if nvcc is None:
        raise CannotRunError(f"cannot find {flags.nvcc}; put it on PATH, or give --nvcc")
    cupti = (flags.cupti or find_cupti(nvcc)).resolve()
    program = compile_job(nvcc, installation, folder)
    print(f"compiled the CUDA job; CUPTI is {cupti}", flush=True)
    with running([program], installation.tree, folder, NVTX_INJECTION64_PATH=str(cupti)) as job:
        try:
            yield from check_cuda(job)
        except (JobEndedError, subprocess.TimeoutExpired) as error:
            yield Check("the CUDA job", False, str(error))

    if importlib.util.find_spec("torch") is None:
        yield Check("torch.profiler", None, f"{sys.executable} has no PyTorch")
        return
    paths = [str(installation.python_path), *filter(None, [os.environ.get("PYTHONPATH")])]
    words = [sys.executable, "-c", TORCH_JOB]
    try:
        with running(words, installation.tree, folder, PYTHONPATH=os.pathsep.join(paths)) as job:
            yield from check_torch(job)
    except (JobEndedError, subprocess.TimeoutExpired) as error:
        yield Check("the PyTorch job", False, str(error))


def out_of_time(*_: object) -> None:
    raise CannotRunError(f"the checks took over {TOTAL_LIMIT_S} s")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--prefix", type=Path, help="the installed tree")
    parser.add_argument("--nvcc", default="nvcc", help="the CUDA compiler")
    parser.add_argument("--cupti", type=Path, help="libcupti, if it is not in nvcc's toolkit")
    flags = parser.parse_args()
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(TOTAL_LIMIT_S)
    tally: Counter[bool | None] = Counter()
    try:
        with tempfile.TemporaryDirectory() as folder:
            for check in run_checks(flags, Path(folder)):
                print(check, flush=True)
                tally[check.passed] += 1
    except CannotRunError as error:
        print(f"gpu_check: cannot run: {error}", file=sys.stderr)
        return 2
    print(f"{tally[True]} passed, {tally[False]} failed, {tally[None]} skipped")
    return 1 if tally[False] else 0


if __name__ == "__main__":
    sys.exit(main())
