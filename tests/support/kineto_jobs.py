"""Writes made-up Kineto traces of GPU jobs whose true answers are known. Times are microseconds."""

import collections
import itertools
import json

NCCL = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"


class Trace:
    def __init__(self, rank):
        self.rank, self.events, self.ids = rank, [], itertools.count(1)

    def span(self, category, name, ts, dur, tid=100, **args):
        pid = 0 if category == "kernel" else 100 + self.rank
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self.events.append(event | {"ts": ts, "dur": dur, "args": args})

    def launch(self, name, call_ts, ts, dur, stream=7):
        link = {"correlation": next(self.ids)}
        self.span("cuda_runtime", "cudaLaunchKernel", call_ts, 2, **link)
        self.span("kernel", name, ts, dur, stream, device=0, stream=stream, **link)

    def write(self, folder, ranks, **more):
        info = {"backend": "nccl", "rank": self.rank, "world_size": ranks, **more}
        document = {"schemaVersion": 1, "distributedInfo": info, "traceEvents": self.events}
        folder.mkdir(exist_ok=True)
        (folder / f"rank{self.rank}.json").write_text(json.dumps(document))


def write_data_parallel(folder, kernel=NCCL, overlapped=(), second_at=None, late_starts=False):
    """Rank 2 of 4 takes 10 ms longer for its gemm in each step.

    On the ranks in `overlapped`, a kernel of 5 us runs beside the all-reduce. With `second_at`, a
    second all-reduce is launched that long after the first one ends, and no call shows a wait.
    """
    for rank in range(4):
        trace, work = Trace(rank), 20_000 if rank == 2 else 10_000
        for number in range(10):
            ts = 10**15 + (number + rank * late_starts) * 21_200
            end = ts + 21_100
            trace.span("user_annotation", f"ProfilerStep#{number}", ts, end + 50 - ts)
            trace.launch("gemm", ts + 20, ts + 100, work)
            if kernel == NCCL:
                trace.span("user_annotation", "nccl:all_reduce", ts + 50, 30)
            trace.launch(kernel, ts + 60, ts + 100 + work, end - ts - 100 - work)
            if rank in overlapped:
                trace.launch("scale", ts + 82, end - 900, 5, stream=9)
            if second_at is None:
                trace.span("cuda_runtime", "cudaStreamSynchronize", ts + 90, end - ts - 80)
            else:
                trace.span("user_annotation", "nccl:all_reduce", end + second_at, 8)
                trace.launch(NCCL, end + second_at + 1, end + 15, 20)
        trace.write(folder, 4)


STAGES, REPLICAS, MICROBATCHES = 4, 2, 8
GROUPS = {"0": list(range(STAGES * REPLICAS))} | {
    f"dp{stage}": [stage * REPLICAS, stage * REPLICAS + 1] for stage in range(STAGES)
}


def _one_forward_one_backward(rank, paired):
    """Gives batches of operations that start together and end together."""
    stage, up, down = rank // REPLICAS, rank - REPLICAS, rank + REPLICAS
    get_input, put_gradient = ([(op, up)] * (stage > 0) for op in ["recv", "send"])
    put_output, get_gradient = ([(op, down)] * (stage < STAGES - 1) for op in ["send", "recv"])
    forward, backward, ahead = [("forward", 10_000)], [("backward", 20_000)], STAGES - 1 - stage

    def both(first, second):
        return [first + second] if paired else [first, second]

    batches = [get_input, forward, put_output] * ahead + [get_input]
    for left in reversed(range(MICROBATCHES - ahead)):
        batches += [forward, *both(put_output, get_gradient), backward]
        batches += both(put_gradient, get_input if left else [])
    batches += [get_gradient, backward, put_gradient] * ahead
    batches += [[("all_reduce", f"dp{stage}")], [("all_reduce", "0")], [("optimizer", 2_000)]]
    return collections.deque(filter(None, batches))


def _needs(rank, op, other, number, paired):
    if op == "all_reduce":
        return [(member, op, other, number) for member in GROUPS[other]]
    if op == "recv" or (op == "send" and paired):
        return [(other, "send" if op == "recv" else "recv", rank, number)]
    return []


def _record(trace, batch, start, end):
    for i, (op, other) in enumerate(batch):
        ts, name, stream = start + 1 + 8 * i, f"{op}_kernel", 7
        if op in ("send", "recv", "all_reduce"):
            detail = {"Collective name": op, "Process Group Name": other}
            if op != "all_reduce":
                peer = "Dst Rank" if op == "send" else "Src Rank"
                detail |= {"Process Group Name": "0", peer: other}
            trace.span("cpu_op", "record_param_comms", ts, 7, **detail)
            trace.span("user_annotation", f"nccl:{op}", ts + 1, 5)
            name, stream = f"ncclDevKernel_{op}", 20 + i
        trace.launch(name, ts + 2, start + 20, end - start - 20, stream)


def write_pipeline(folder, paired, slow=(), factor=1):
    """Returns the step time. Layers take `factor` times as long on the `slow` ranks."""
    steps, traces = 6, [Trace(rank) for rank in GROUPS["0"]]
    now = [10**9] * len(traces)
    for step in range(steps):
        begins, posted, counts = list(now), {}, collections.Counter()
        programs = [_one_forward_one_backward(rank, paired) for rank in GROUPS["0"]]
        while any(programs):
            for rank, program in enumerate(programs):
                keys = (
                    [(rank, *each, counts[rank, *each]) for each in program[0]] if program else []
                )
                for key in keys:
                    posted.setdefault(key, now[rank])
                needs = [need for key in keys for need in _needs(*key, paired)]
                if not keys or not all(need in posted for need in needs):
                    continue
                op, amount = program[0][0]
                if op in ("forward", "backward", "optimizer"):
                    amount *= factor if rank in slow and op != "optimizer" else 1
                else:
                    amount = 100
                end = max([now[rank], *map(posted.get, needs)]) + 20 + amount
                _record(traces[rank], program.popleft(), now[rank], end)
                counts.update(key[:3] for key in keys)
                now[rank] = end
        for trace, begin, end in zip(traces, begins, now, strict=True):
            trace.span("user_annotation", f"ProfilerStep#{step}", begin, end - begin)
    for trace in traces:
        groups = [{"pg_name": k, "ranks": v} for k, v in GROUPS.items() if trace.rank in v]
        trace.write(folder, len(traces), pg_config=groups)
    return now[0] - begins[0]
