"""Checks `capture --gpu` against torch.profiler, and the two side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tools.gpu_checks.jobs import Check, Event, Job, equal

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

def begin():
    global profile
    profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    profile.start()
    work()

def kineto():
    begin()
    return end()

def end():
    profile.stop()
    profile.export_chrome_trace("kineto.json")
    with open("kineto.json") as file:
        events = json.load(file)["traceEvents"]
    return [[e["name"], e["dur"] * 1000] for e in events if e.get("cat") == "kernel"]

work()
server = profctl.serve()
print(server.port, flush=True)
commands = {"recording": profctl.is_recording, "work": work, "kineto": kineto}
commands |= {"begin": begin, "end": end}
for line in sys.stdin:
    print(json.dumps(commands[line.strip()]()), flush=True)
"""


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


def check_torch(job: Job) -> Iterator[Check]:
    with job.captured() as capture:
        job.do("work")
    yield capture.whole("capture of PyTorch")
    theirs = job.do("kineto")
    yield from judge_torch(capture.events, theirs)
    job.do("begin")
    with job.captured() as refused:
        pass
    yield equal("kernels of a torch.profiler around a capture", len(job.do("end")), len(theirs))
    yield Check("that capture's refusal", "is tracing" in refused.messages, "it must say why")
    with job.captured() as again:
        job.do("work")
    name = "profctl after torch.profiler"
    if "another subscriber" in again.messages:
        yield Check(name, None, "this PyTorch stays subscribed to CUPTI, and the capture says so")
    else:
        counts = [sum(e.kind == "gpu_kernel" for e in each.events) for each in (again, capture)]
        yield again.whole(name)
        yield equal("its kernels", counts[0], counts[1])


def check_torch_inside_capture(job: Job) -> Iterator[Check]:
    """`job` has not run torch.profiler, which at its first run subscribes to CUPTI."""
    with job.captured() as taken:
        inside = job.do("kineto")
    works = bool(inside) and "took CUPTI over" in taken.messages
    yield Check("torch.profiler inside a capture", works, "it must work, and the capture say so")
    yield equal("its kernels", len(inside), len(job.do("kineto")))
