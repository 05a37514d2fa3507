"""The verdict on GPU jobs whose collectives overlap their work, with and without kernels."""

import functools

import pytest

from support.stream_job import MS, StreamJob, ddp, fsdp, mesh, pipeline

JOBS = {
    "ddp": functools.partial(StreamJob, ddp, 4),
    "full_queue": functools.partial(StreamJob, lambda rank: ddp(rank, synchronizes=False), 4, 100),
    "fsdp": functools.partial(StreamJob, fsdp, 4),
    "mesh": functools.partial(StreamJob, mesh, 4),
    "pipeline": functools.partial(StreamJob, pipeline, 8),
}
each_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
each_capture = pytest.mark.parametrize("with_kernels", [False, True], ids=["default", "kernels"])


def price(summary):
    """The cost of its only finding, which names the slow rank."""
    assert [finding["ranks"] for finding in summary["findings"]] == [[1]], summary["verdict"]
    return summary["findings"][0]["cost_ns_per_step"]


@each_job
@each_capture
def test_a_healthy_job_is_healthy(summarize, job, with_kernels):
    verdict = summarize(job().workers(with_kernels))["verdict"]
    assert verdict["status"] == "healthy", verdict
    assert verdict["mean_step_ns"] == pytest.approx(job().step_ns, rel=0.03)


@each_job
@each_capture
def test_a_slow_loader_has_its_true_price(summarize, job, with_kernels):
    slow = job(load_ns=30 * MS)
    true_ns = slow.step_ns - job().step_ns
    assert price(summarize(slow.workers(with_kernels))) == pytest.approx(true_ns, rel=0.15)


@each_job
def test_kernels_give_the_true_price_of_a_slow_gpu(summarize, job):
    slow = job(gpu_factor=1.4)
    true_ns = slow.step_ns - job().step_ns
    assert price(summarize(slow.workers(True))) == pytest.approx(true_ns, rel=0.15)


@each_job
@pytest.mark.parametrize("factor", [1.15, 1.4, 2])
def test_without_kernels_a_slow_gpu_is_named_and_never_overpriced(summarize, job, factor):
    slow = job(gpu_factor=factor)
    summary = summarize(slow.workers(False))
    if summary["verdict"]["status"] == "undecided":
        assert "late on rank 1," in " ".join(summary["verdict"]["caveats"])
        return
    share = price(summary) / (slow.step_ns - job().step_ns)
    assert share < 1.15
    assert share > 0.85 or "at least" in summary["findings"][0]["message"]
