"""The split of a span's time into running, preempted and blocked."""

import subprocess
from collections import namedtuple

import pytest

from e2e.timing import SANITIZED
from harness.repeats import assert_measured

pytestmark = pytest.mark.serial

MS = 1_000_000
Split = namedtuple("Split", ["running", "preempted", "blocked"])


def splits(job, kind):
    """Each row's name and its running, preempted and blocked time in ms, if it has them."""
    fields = ("running_ns", "preempted_ns", "blocked_ns")
    return [
        (row["name"], [int(row[field]) / MS for field in fields] if row["running_ns"] else None)
        for row in job.rows(kind)
    ]


def are_told_apart(rounds):
    """Each round has the splits of sleeping, spinning and sharing, for 100 ms each.

    On a busy machine anything may be preempted as well. Time that a hypervisor takes away counts as
    running or as blocked, so the upper bounds are on the sums, where more rounds outweigh it.
    """
    print(rounds[-1])
    (_, _, blocked), (running, _, _), (_, preempted, _) = rounds[-1]
    assert blocked >= 95
    assert running >= 95
    assert preempted >= 90
    sleeping, spinning, sharing = (
        Split(*map(sum, zip(*load, strict=True))) for load in zip(*rounds, strict=True)
    )
    return (
        sleeping.running < sleeping.blocked / 4
        and spinning.blocked < spinning.running / 2
        and sharing.blocked < sharing.preempted / 2
    )


def three_ways(job, *flags):
    capture = job.recording(*flags)
    job.do("spin")
    job.do("three_ways")
    return capture.interrupt()


def three_spans(job):
    spans = dict(splits(job, "span"))
    return [spans[name] for name in ("sleeping", "spinning", "sharing")]


def test_sleeping_spinning_and_sharing_a_core_are_told_apart(job):
    steps, spans = [], []

    def tells_apart():
        result = three_ways(job)
        assert result.code == 0
        steps.append([split for _, split in splits(job, "step")][1:])
        spans.append(three_spans(job))
        source = job.source(result, "scheduler")
        if job.forbidden:
            assert source["method"] == "schedstat"
            assert "only steps are split" in source["note"]
            assert spans[-1] == [None] * 3
        else:
            assert source["method"] == "perf_events"
        return are_told_apart(steps) and (job.forbidden or are_told_apart(spans))

    assert_measured(tells_apart, "they are told apart")


def test_a_time_namespace_does_not_move_switches_or_samples(start_job):
    under = ["unshare", "--user", "--map-root-user", "--time", "--monotonic", "100000"]
    under += ["--fork", "--kill-child"]
    if subprocess.run(["env", *under, "true"], capture_output=True).returncode:
        pytest.skip("time namespaces are not available")
    job = start_job(under=under)
    spans, sampled = [], set()

    def tells_apart():
        three_ways(job, "--sample")
        spans.append(three_spans(job))
        sampled.update(row["parent"] for row in job.rows("sample"))
        return are_told_apart(spans) and {"spinning", "sharing"} <= sampled

    assert_measured(tells_apart, "they are told apart, and both that run are sampled")


def test_a_thread_that_was_blocked_at_the_start_has_a_split_for_its_first_span(start_job):
    job = start_job()
    job.do("sleepers 1")
    capture = job.recording()
    job.do("spin")
    job.lab.wait_for_spans([1])
    job.do("wake")
    capture.interrupt()
    assert dict(splits(job, "span"))["woken"][2] >= 19


def test_a_span_that_is_stuck_at_the_close_is_blocked(start_job):
    job = start_job()
    capture = job.recording()
    job.do("spin")
    job.lab.wait_for_spans([1])
    job.do("stick")
    job.lab.wait_for_spans([3])
    capture.interrupt()
    running, _, blocked = dict(splits(job, "span"))["stuck"]
    assert blocked > running


def test_thousands_of_threads_and_low_limits_leave_a_default_capture_complete(start_job):
    threads = 300 if SANITIZED else 2000
    job = start_job("few_files", "no_memlock", "nobody")
    job.do(f"sleepers {threads}")
    capture = job.recording()
    job.do("spin")
    job.do("wake")
    result = capture.interrupt()
    assert result.code == 0
    assert result.counts["woken"] == threads
