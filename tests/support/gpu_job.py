"""Simulates a data-parallel job on GPUs, as workers for captures.script.

A step loads a batch, computes four layers with an all-reduce after each, and updates the weights.
Kernels vary by 2%, and the host only queues them.
"""

import random
from dataclasses import dataclass, field

from readers.captures import Event, Track, Worker, gpu_stream

US = 1000
MS = 1_000_000
GEMM = "void cutlass::Kernel<cutlass::gemm<float, 128>>(cutlass::Params)"
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
LAYERS = 4


@dataclass
class GpuJob:
    ranks: int = 4
    steps: int = 12
    seed: int = 1
    overlaps: bool = True  # Only the update waits for the all-reduces.
    runs_ahead: bool = False  # The host waits for the step before, and not for its own.
    nested: bool = False  # Calls are on the thread's own track, as in an import.
    marked: bool = True  # The host has a span for each collective.
    # What the capture has of the GPU: "kernels", the NCCL plugin's "collectives", or "nothing".
    shows: str = "kernels"
    throttles: dict[int, int] = field(default_factory=dict)  # NVML's reasons, by rank.
    load_ns: int = 500 * US
    transfer_ns: int = 700 * US
    slow_rank: int = 2
    slow_kernels: dict[str, int] = field(default_factory=dict)  # What each launch adds there.
    slow_load_ns: int = 0

    def workers(self):
        ranks = [_Rank(self, rank) for rank in range(self.ranks)]
        for number in range(self.steps):
            for rank in ranks:
                rank.begin_step()
            for layer in range(LAYERS):
                for rank in ranks:
                    rank.compute("aten::mm", {GEMM: 3 * MS})
                kernels = [rank.all_reduce(number * LAYERS + layer) for rank in ranks]
                end = max(kernel.start for kernel in kernels) + self.transfer_ns
                for rank, kernel in zip(ranks, kernels, strict=True):
                    kernel.end = rank.reduced = end
                    if not self.overlaps or layer == LAYERS - 1:
                        rank.computed = end
            for rank in ranks:
                rank.compute("optimizer", {"scale": 500 * US, "add": 500 * US})
                rank.end_step(number)
        return [rank.worker() for rank in ranks]


class _Rank:
    def __init__(self, job, rank):
        self.job = job
        self.rank = rank
        self.random = random.Random(1000 * job.seed + rank)
        self.now = MS  # These three are when the host and each stream are free.
        self.computed = self.reduced = 0
        self.step_done = self.step_start = self.correlation = 0
        self.steps, self.spans, self.calls, self.kernels, self.reductions = [], [], [], [], []

    def vary(self, ns):
        return int(ns * self.random.gauss(1, 0.02))

    def call(self, name, inside, until=0):
        """Returns the arguments that it shares with its work."""
        self.correlation += 1
        args = [("correlation", self.correlation)]
        end = max(self.now + 10 * US, until)
        call = Event(name, self.now + US, end, kind="gpu_call", args=args)
        if self.job.shows == "kernels":
            (inside if self.job.nested else self.calls).append(call)
        elif "Synchronize" in name:
            inside.append(Event(name, call.start, end, kind="wait", args=[("awaits", "device")]))
        self.now = end + US
        return args

    def begin_step(self):
        self.step_start, self.spans = self.now, []
        extra = self.job.slow_load_ns if self.rank == self.job.slow_rank else 0
        self.now += self.vary(self.job.load_ns) + extra
        self.spans.append(Event("load_batch", self.step_start, self.now))

    def compute(self, name, kernels):
        span = Event(name, self.now)
        for kernel, ns in kernels.items():
            args = self.call("cudaLaunchKernel", span.children)
            extra = self.job.slow_kernels.get(kernel, 0) if self.rank == self.job.slow_rank else 0
            start = max(self.now, self.computed)
            self.computed = start + self.vary(ns) + extra
            self.kernels.append(Event(kernel, start, self.computed, kind="gpu_kernel", args=args))
        span.end = self.now
        self.spans.append(span)

    def all_reduce(self, sequence):
        span = Event("c10d::allreduce_", self.now)
        if self.job.marked:
            identity = [("group", "world"), ("sequence", sequence)]
            span = Event("nccl:all_reduce", self.now, kind="collective", args=identity)
        args = self.call("cuLaunchKernelEx", span.children)
        span.end = self.now
        self.spans.append(span)
        start = max(self.now, self.computed, self.reduced)
        kernel = Event(NCCL, start, kind="gpu_kernel", args=args)
        if self.job.shows == "collectives":
            args = [("group", "c0ffee"), ("sequence", sequence), ("queued_ns", start - self.now)]
            kernel = Event("all_reduce", start, kind="gpu_collective", args=args)
        self.reductions.append(kernel)
        return self.reductions[-1]

    def end_step(self, number):
        until = self.step_done if self.job.runs_ahead else self.computed
        self.call("cudaEventSynchronize", self.spans, until)
        self.step_done = self.computed
        args = [("step", number)]
        self.steps.append(Event("step", self.step_start, self.now, self.spans, "step", args))

    def worker(self):
        host = [Track(self.steps)] + ([Track(self.calls, "CUDA calls")] if self.calls else [])
        streams = [gpu_stream(0, 7, self.kernels), gpu_stream(0, 20, self.reductions)]
        streams = {"kernels": streams, "collectives": streams[1:], "nothing": []}[self.job.shows]
        if self.rank in self.job.throttles:
            args = [("value", float(self.job.throttles[self.rank]))]
            reading = Event("gpu0 throttle_reasons", MS, kind="gpu_counter", args=args)
            host.append(Track([reading], "process", tid=0, process=True))
        # Any order is possible.
        return Worker(self.rank, streams + host if self.rank % 2 else host + streams)
