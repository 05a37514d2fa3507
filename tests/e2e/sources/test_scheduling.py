"""The split of a span's time into running, preempted and blocked."""

import subprocess

import pytest

MS = 1_000_000


def splits(job, kind):
    """Each row's name and its running, preempted and blocked time in ms, if it has them."""
    fields = ("running_ns", "preempted_ns", "blocked_ns")
    return [
        (row["name"], [int(row[field]) / MS for field in fields] if row["running_ns"] else None)
        for row in job.rows(kind)
    ]


def check_three_ways(sleeping, spinning, sharing):
    # On a busy machine anything may be preempted as well, and a hypervisor may take time away.
    running, _, blocked = sleeping
    assert blocked >= 95
    assert running < blocked / 4
    running, _, blocked = spinning
    assert running >= 95
    assert blocked < running / 2
    _, preempted, blocked = sharing
    assert preempted >= 90
    assert blocked < preempted / 2


def test_sleeping_spinning_and_sharing_a_core_are_told_apart(job):
    capture = job.recording()
    job.do("spin")
    job.do("three_ways")
    result = capture.interrupt()
    assert result.code == 0
    check_three_ways(*[split for _, split in splits(job, "step")][1:])
    spans = dict(splits(job, "span"))
    source = job.source(result, "scheduler")
    if job.forbidden:
        assert source["method"] == "schedstat"
        assert "only steps are split" in source["note"]
        assert set(spans.values()) == {None}
    else:
        assert source["method"] == "perf_events"
        check_three_ways(spans["sleeping"], spans["spinning"], spans["sharing"])


def test_a_time_namespace_does_not_move_switches_or_samples(start_job):
    under = ["unshare", "--user", "--map-root-user", "--time", "--monotonic", "100000"]
    under += ["--fork", "--kill-child"]
    if subprocess.run(["env", *under, "true"], capture_output=True).returncode:
        pytest.skip("time namespaces are not available")
    job = start_job(under=under)
    capture = job.recording("--sample")
    job.do("spin")
    job.do("three_ways")
    capture.interrupt()
    spans = dict(splits(job, "span"))
    check_three_ways(spans["sleeping"], spans["spinning"], spans["sharing"])
    assert {"spinning", "sharing"} <= {row["parent"] for row in job.rows("sample")}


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
    job = start_job("few_files", "no_memlock", "nobody")
    job.do("sleepers 2000")
    capture = job.recording()
    job.do("spin")
    job.do("wake")
    result = capture.interrupt()
    assert result.code == 0
    assert result.counts["woken"] == 2000
