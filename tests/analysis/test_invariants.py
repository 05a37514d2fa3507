"""What holds of the verdict on every input, tried on random jobs."""

import random

import pytest

from readers.captures import Event, Track, gpu_stream
from support.gpu_job import GEMM, MS, US, GpuJob
from support.host_job import PARTS, HostJob

each_job = pytest.mark.parametrize("seed", range(24))


def random_job(seed):
    draw = random.Random(seed)
    ranks = draw.choice([2, 3, 4, 6])
    size_ns = draw.randrange(2 * MS, 8 * MS)
    if seed % 2:
        slow = draw.sample(range(ranks), draw.randrange(ranks + 1))
        parts = {rank: draw.choice(PARTS) for rank in slow}
        period = draw.choice([1, 1, 3, 15])

        def extra_ns(rank, step, part):
            return size_ns * (parts.get(rank) == part and step % period == 0)

        return HostJob(ranks, 30, seed, draw.random() < 0.5, extra_ns).workers()
    fault = draw.choice([{}, {"slow_kernels": {GEMM: size_ns // 2}}, {"slow_load_ns": 4 * size_ns}])
    style = {each: draw.random() < 0.5 for each in ["overlaps", "runs_ahead", "nested"]}
    shows = draw.choice(["kernels", "kernels", "collectives", "nothing"])
    job = GpuJob(ranks, seed=seed, shows=shows, slow_rank=draw.randrange(ranks), **style, **fault)
    return job.workers()


def assert_alike(summary, other, rank_of, within_ns):
    assert summary["verdict"]["status"] == other["verdict"]["status"]
    found = {(f["kind"], f["where"], *f["ranks"]): f["cost_ns_per_step"] for f in other["findings"]}
    assert found == {
        (f["kind"], f["where"], *sorted(map(rank_of, f["ranks"]))): pytest.approx(
            f["cost_ns_per_step"], abs=within_ns
        )
        for f in summary["findings"]
    }


@each_job
def test_renumbering_the_ranks_renumbers_the_verdict(summarize, seed):
    workers = random_job(seed)
    before = summarize(workers)
    numbers = random.Random(seed).sample(range(len(workers)), len(workers))
    for worker in workers:
        worker.rank = numbers[worker.rank]
    after = summarize(sorted(workers, key=lambda worker: worker.rank))
    assert_alike(before, after, numbers.__getitem__, within_ns=1 * US)


@each_job
def test_an_event_of_microseconds_changes_a_price_by_about_that(summarize, seed):
    workers = random_job(seed)
    before = summarize(workers)
    draw = random.Random(seed)
    worker = draw.choice(workers)
    steps = next(track for track in worker.tracks if track.events[0].kind == "step").events
    has_kernels = any(track.events[0].kind == "gpu_kernel" for track in worker.tracks)
    calls, added = [], []
    for number, step in enumerate(steps):
        call_ns = draw.randrange(step.start, step.end - 20 * US)
        start_ns = draw.randrange(call_ns + 5 * US, step.end - 10 * US)
        args = [("correlation", 10**6 + number)]
        calls.append(Event("cudaLaunchKernel", call_ns, call_ns + US, [], "gpu_call", args))
        kind = "gpu_kernel" if has_kernels else "span"
        added.append(Event("tiny", start_ns, start_ns + 5 * US, [], kind, args))
    if has_kernels:
        worker.tracks += [gpu_stream(0, 9, added), Track(calls, "more calls")]
    else:
        worker.tracks.append(Track(added, "other", tid=42))
    assert_alike(before, summarize(workers), int, within_ns=25 * US)


@each_job
def test_the_parts_add_up_and_a_straggler_stands_out(summarize, seed):
    summary = summarize(random_job(seed))
    verdict = summary["verdict"]
    for worker in summary["workers"]:
        assert min(worker["time_use"].values()) >= 0
        step_ns = sum(worker["time_use"].values()) / verdict["steps"]
        assert step_ns == pytest.approx(verdict["mean_step_ns"], rel=0.2)
    assert sum(f["cost_ns_per_step"] for f in summary["findings"]) <= verdict["mean_step_ns"]
    for finding in summary["findings"]:
        assert finding["cost_ns_per_step"] >= 0
        if finding["kind"] == "straggler":
            assert len(finding["ranks"]) < len(summary["workers"])
            assert finding["there_ns"] > finding["elsewhere_ns"]


@each_job
def test_the_breakdown_adds_up_and_the_savings_fit_in_a_step(summarize, seed):
    summary = summarize(random_job(seed))
    step_ns = summary["verdict"]["mean_step_ns"]
    assert min(summary["breakdown"].values()) >= 0
    assert sum(summary["breakdown"].values()) == step_ns
    savings_ns = [advice["saving_ns_per_step"] for advice in summary["advice"]]
    assert savings_ns == sorted(savings_ns, reverse=True)
    assert sum(savings_ns) < step_ns
