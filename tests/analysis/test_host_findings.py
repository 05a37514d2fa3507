"""Findings on jobs whose collectives are started and awaited apart."""

import pytest

from support.host_job import MS, HostJob

with_and_without_waits = pytest.mark.parametrize("records_waits", [True, False])


def story(summary):
    return [(f["kind"], f["ranks"], f["where"]) for f in summary["findings"]]


def costs(summary):
    return [finding["cost_ns_per_step"] for finding in summary["findings"]]


@with_and_without_waits
def test_a_healthy_job_has_no_finding(summarize, records_waits):
    summary = summarize(HostJob(records_waits=records_waits).workers())
    assert summary["verdict"]["status"] == "healthy"


@with_and_without_waits
@pytest.mark.parametrize(("ranks", "slow"), [(2, [1]), (4, [2]), (3, [0, 1]), (4, [0, 1, 3])])
def test_the_slow_ranks_are_named_however_many_they_are(summarize, records_waits, ranks, slow):
    def extra_ns(rank, _step, part):
        return 8 * MS * (rank in slow and part == "attention")

    summary = summarize(HostJob(ranks, records_waits=records_waits, extra_ns=extra_ns).workers())
    assert story(summary) == [("straggler", slow, "attention")]
    assert costs(summary) == [pytest.approx(8 * MS, rel=0.05)]


@pytest.mark.parametrize("slow", [[2], [0, 2, 3]])
def test_a_fault_that_begins_late_says_since_when(summarize, slow):
    def extra_ns(rank, step, part):
        return 8 * MS * (rank in slow and part == "mlp" and step >= 30)

    summary = summarize(HostJob(steps=40, extra_ns=extra_ns).workers())
    assert story(summary) == [("straggler", slow, "mlp")]
    assert costs(summary) == [pytest.approx(2 * MS, rel=0.05)]
    assert "10 of 40 steps, from step 30 on" in summary["findings"][0]["message"]


def test_one_rank_s_stall_is_told_from_that_of_all_in_the_same_step(summarize):
    def extra_ns(rank, step, part):
        evaluates = step in (10, 30) and part == "attention"
        saves = step == 30 and part == "mlp" and rank == 0
        return 60 * MS * evaluates + 200 * MS * saves

    summary = summarize(HostJob(ranks=2, steps=40, extra_ns=extra_ns).workers())
    assert story(summary) == [("stall", [0], "mlp"), ("stall", [0, 1], "attention")]
    assert costs(summary) == pytest.approx([5 * MS, 3 * MS], rel=0.05)


def test_workers_of_one_rank_are_not_judged_as_one_job(summarize):
    workers = HostJob(2).workers() + HostJob(2, extra_ns=lambda *_: 5 * MS).workers()
    summary = summarize(workers)
    assert (summary["verdict"]["status"], summary["findings"]) == ("undecided", [])
    assert "PROFCTL_JOB" in summary["verdict"]["caveats"][0]


def test_collectives_that_are_matched_wrongly_fail_the_replay(summarize):
    workers = HostJob(2).workers()
    for collective in workers[1].tracks[1].events:
        collective.args[1] = ("sequence", 39 - collective.args[1][1])
    summary = summarize(workers)
    assert (summary["verdict"]["status"], summary["findings"]) == ("undecided", [])
    assert "replay" in summary["verdict"]["caveats"][0]


def test_a_long_wait_for_a_rank_that_was_not_captured_is_not_healthy(summarize):
    workers = HostJob(3, extra_ns=lambda rank, *_: 8 * MS * (rank == 2)).workers()[:2]
    for worker in workers:
        worker.groups = {"0": [0, 1, 2]}
    summary = summarize(workers)
    assert (summary["verdict"]["status"], summary["findings"]) == ("undecided", [])
    assert "capture all ranks" in " ".join(summary["verdict"]["caveats"])
