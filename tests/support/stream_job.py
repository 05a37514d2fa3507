"""Simulates GPU jobs stream by stream, as workers for captures.script.

A program is a generator that makes one rank's calls for one step, and yields while it is blocked.
Kernels vary by 2%.
"""

import collections
import random
from dataclasses import dataclass, field

from readers.captures import Event, Track, Worker, gpu_stream

US = 1000
MS = 1_000_000
MAIN = 7  # The stream that computes.
STEPS = 12


@dataclass
class Work:
    name: str
    stream: int
    ns: int
    call: int
    after: list["Work"]
    # For each collective that it carries: its identity, size, operation and arguments.
    collectives: list[tuple] = field(default_factory=list)
    start: int | None = None
    end: int | None = None


class Rank:
    def __init__(self, number, size, queue, gpu_factor, load_ns):
        self.number, self.size, self.queue = number, size, queue
        self.gpu_factor, self.load_ns = gpu_factor, load_ns
        self.random = random.Random(number)
        self.now = MS
        self.steps, self.spans, self.calls, self.work = [], [], [], []
        self.streams = collections.defaultdict(collections.deque)  # What has not ended.
        self.last = {}  # By stream.
        self.awaited = []  # By the next kernel.
        self.counts = collections.Counter()

    def run(self, program):
        for number in range(STEPS):
            start, self.spans = self.now, []
            self._span("load_batch", self.now + self.load_ns)
            yield from program(self)
            self.steps.append(
                Event("step", start, self.now, self.spans, "step", [("step", number)])
            )

    def compute(self, ns):
        ns = int(ns * self.gpu_factor * self.random.gauss(1, 0.02))
        after, self.awaited = self.awaited, []
        yield from self._launch(Work("gemm", MAIN, ns, 0, after), "aten::mm")

    def collective(self, operation, members, ns, stream=20):
        group = "-".join(map(str, members))
        identity = (group, operation, self._count(group, operation))
        args = [("group", group), ("sequence", identity[2]), ("group_size", len(members))]
        return self._communicate([(identity, len(members), operation, args)], ns, stream)

    def exchange(self, *transfers):
        """Starts a batch of (operation, peer), of which those with no peer are left out."""
        batch = []
        for operation, peer in transfers:
            if peer is not None:
                pair = (self.number, peer) if operation == "send" else (peer, self.number)
                identity = (pair, self._count(pair))
                args = [("group", "pp"), ("sequence", identity[1]), ("peer", peer)]
                batch.append((identity, 2, operation, [*args, ("group_rank", self.number)]))
        if batch:
            self.wait((yield from self._communicate(batch, 100 * US, 22)))

    def wait(self, work):
        self.awaited.append(work)
        self._span("Work.wait", self.now + US, "wait", [("awaits", "collective")])

    def synchronize(self):
        while self.last[MAIN].end is None:
            yield
        end = max(self.now, self.last[MAIN].end) + 10 * US
        self.calls.append(Event("cudaStreamSynchronize", self.now, end, kind="gpu_call"))
        self._span("item", end, "wait", [("awaits", "device")])

    def _count(self, *series):
        self.counts[series] += 1
        return self.counts[series]

    def _span(self, name, end, kind="span", args=()):
        self.spans.append(Event(name, self.now, end, kind=kind, args=list(args)))
        self.now = end

    def _communicate(self, carried, ns, stream):
        after = [self.last[MAIN]] if MAIN in self.last else []
        work = Work("ncclDevKernel", stream, ns, 0, after + self.awaited, carried)
        yield from self._launch(work, "c10d::collective")
        return work

    def _launch(self, work, operator):
        work.call, end = self.now + US, self.now
        if len(self.work) >= self.queue:
            while self.work[-self.queue].end is None:
                yield
            end = max(end, self.work[-self.queue].end)
        link = [("correlation", len(self.work) + 1)]
        self.calls.append(Event("cudaLaunchKernel", work.call, end + 9 * US, [], "gpu_call", link))
        self._span(operator, end + 15 * US)
        work.after += [Work("launch", 0, 0, 0, [], end=end + 9 * US)]
        work.after += [self.last[work.stream]] if work.stream in self.last else []
        self.last[work.stream] = work
        self.work.append(work)
        self.streams[work.stream].append(work)

    def worker(self, with_kernels):
        kernels, runs = collections.defaultdict(list), collections.defaultdict(list)
        for correlation, work in enumerate(self.work, 1):
            link = [("correlation", correlation)]
            kernels[work.stream].append(
                Event(work.name, work.start, work.end, [], "gpu_kernel", link)
            )
            for lane, (_, _, operation, args) in enumerate(work.collectives):
                timed = [*args, ("queued_ns", work.start - work.call)]
                run = Event(operation, work.start, work.end, [], "gpu_collective", timed)
                runs[work.stream, lane].append(run)
        tracks = [Track(self.steps), *(Track(each, "nccl", tid=0) for each in runs.values())]
        if with_kernels:
            tracks.append(Track(self.calls, "CUDA calls"))
            tracks += [gpu_stream(0, stream, each) for stream, each in kernels.items()]
        return Worker(self.number, tracks)


def _advance(stream, starts):
    """Ends the stream's first work if it can. Returns whether anything changed."""
    work, started = stream[0], False
    if work.start is None:
        if any(each.end is None for each in work.after):
            return False
        work.start, started = max(each.end for each in work.after) + 3 * US, True
        for identity, *_ in work.collectives:
            starts[identity].append(work.start)
    if any(len(starts[identity]) < size for identity, size, *_ in work.collectives):
        return started
    last_start = max([work.start, *(max(starts[identity]) for identity, *_ in work.collectives)])
    stream.popleft().end = last_start + work.ns
    return True


class StreamJob:
    def __init__(self, program, size, queue=10**6, slow_rank=1, gpu_factor=1, load_ns=0):
        self.ranks = [Rank(number, size, queue, 1, MS // 2) for number in range(size)]
        self.ranks[slow_rank].gpu_factor = gpu_factor
        self.ranks[slow_rank].load_ns += load_ns
        hosts, starts = [rank.run(program) for rank in self.ranks], collections.defaultdict(list)
        moved = True
        while moved:
            hosts = [host for host in hosts if next(host, "done") is None]
            streams = [stream for rank in self.ranks for stream in rank.streams.values()]
            moved = sum(_advance(stream, starts) for stream in streams if stream) > 0
        assert not hosts, "deadlock"
        self.step_ns = max(work.end for rank in self.ranks for work in rank.work) / STEPS

    def workers(self, with_kernels):
        return [rank.worker(with_kernels) for rank in self.ranks]


def ddp(rank, synchronizes=True):
    for _ in range(24):
        yield from rank.compute(MS // 4)
    for _ in range(6):
        for _ in range(8):
            yield from rank.compute(MS // 4)
        bucket = yield from rank.collective("all_reduce", range(rank.size), MS)
    rank.wait(bucket)
    yield from rank.compute(MS)
    if synchronizes:
        yield from rank.synchronize()


def fsdp(rank):
    def gather():
        return rank.collective("all_gather", range(rank.size), 700 * US)

    for layer_ns in [MS, 2 * MS]:
        prefetched = yield from gather()
        for left in reversed(range(6)):
            current = prefetched
            if left:
                prefetched = yield from gather()
            rank.wait(current)
            yield from rank.compute(layer_ns)
            if layer_ns > MS:
                last = yield from rank.collective("reduce_scatter", range(rank.size), 700 * US)
    rank.wait(last)
    yield from rank.compute(MS)
    yield from rank.synchronize()


def mesh(rank):
    pair, replicas = [rank.number & ~1, rank.number | 1], range(rank.number % 2, rank.size, 2)
    for is_backward in [False] * 4 + [True] * 4:
        yield from rank.compute((1 + is_backward) * MS)
        rank.wait((yield from rank.collective("all_reduce", pair, 200 * US, stream=21)))
        if is_backward:
            yield from rank.compute(MS)
            bucket = yield from rank.collective("all_reduce", replicas, MS)
    rank.wait(bucket)
    yield from rank.compute(MS)
    yield from rank.synchronize()


def pipeline(rank, stages=4, microbatches=8):
    """One forward, one backward, with batched sends."""
    stage = rank.number % stages
    up = rank.number - 1 if stage > 0 else None
    down = rank.number + 1 if stage < stages - 1 else None
    ahead = stages - 1 - stage
    for _ in range(ahead):
        yield from rank.exchange(("recv", up))
        yield from rank.compute(MS)
        yield from rank.exchange(("send", down))
    yield from rank.exchange(("recv", up))
    for left in reversed(range(microbatches - ahead)):
        yield from rank.compute(MS)
        yield from rank.exchange(("send", down), ("recv", down))
        yield from rank.compute(2 * MS)
        yield from rank.exchange(("send", up), ("recv", up if left else None))
    for _ in range(ahead):
        yield from rank.exchange(("recv", down))
        yield from rank.compute(2 * MS)
        yield from rank.exchange(("send", up))
    rank.wait((yield from rank.collective("all_reduce", range(stage, rank.size, stages), MS)))
    yield from rank.compute(MS)
    yield from rank.synchronize()
