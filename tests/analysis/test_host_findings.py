"""Findings on jobs whose collectives are started and awaited apart."""

import itertools

import pytest

from readers.captures import Event, Track, Worker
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


def test_two_equal_faults_say_that_both_must_be_fixed(summarize):
    workers = HostJob(
        extra_ns=lambda rank, _, part: 8 * MS * (rank % 2 and part == "mlp")
    ).workers()
    for step in workers[3].tracks[0].events:
        next(span for span in step.children if span.name == "mlp").name = "experts"
    summary = summarize(workers)
    assert sorted(story(summary)) == [("straggler", [1], "mlp"), ("straggler", [3], "experts")]
    assert "must be fixed too" in summary["findings"][0]["message"]


def lockstep(ranks, spans_of, lane_of=lambda *_: [], step_ns=30 * MS):
    """Workers whose 20 steps are alike. The two functions take a rank and a step's start."""

    def tracks(rank):
        starts = list(enumerate(range(MS, 20 * step_ns, step_ns)))
        steps = [
            Event("step", ns, ns + step_ns, spans_of(rank, ns), "step", [("step", number)])
            for number, ns in starts
        ]
        return [Track(steps), Track([e for _, ns in starts for e in lane_of(rank, ns)], tid=0)]

    return [Worker(rank, tracks(rank)) for rank in range(ranks)]


def test_a_late_call_that_overlap_hides_costs_nothing(summarize):
    def call_ns(rank, ns):
        return ns + (20 if rank == 1 else 5) * MS

    def spans(rank, ns):
        args = [("awaits", "collective"), ("group", "0"), ("sequence", ns)]
        wait = Event("Work.wait", ns + 29 * MS, ns + 29 * MS + 1000, [], "wait", args)
        return [
            Event("pre", ns, call_ns(rank, ns)),
            Event("post", call_ns(rank, ns), wait.start),
            wait,
        ]

    def lane(rank, ns):
        args = [("group", "0"), ("sequence", ns), ("async", True), ("queued_ns", 0)]
        return [Event("gloo:all_reduce", call_ns(rank, ns), ns + 21 * MS, [], "collective", args)]

    assert summarize(lockstep(4, spans, lane))["verdict"]["status"] == "healthy"


@pytest.mark.parametrize("call_times", [[], [("queued_ns", 0)]])
def test_a_finding_says_if_the_calls_of_collectives_were_guessed(summarize, call_times):
    def call_ns(rank, ns):
        return ns + (25 if rank == 1 else 5) * MS

    def lane(rank, ns):
        edges = [call_ns(rank, ns), ns + 27 * MS, ns + 29 * MS]
        shared = [("group", "0"), ("async", True), *call_times]
        return [
            Event("gloo:all_reduce", *span, [], "collective", [("sequence", ns + i), *shared])
            for i, span in enumerate(itertools.pairwise(edges))
        ]

    summary = summarize(lockstep(4, lambda rank, ns: [Event("pre", ns, call_ns(rank, ns))], lane))
    assert story(summary) == [("straggler", [1], "pre")]
    assert ("queue up" in str(summary["verdict"]["caveats"])) == (not call_times)


@pytest.mark.parametrize("clients", [1, 3])
def test_a_server_and_its_clients_are_no_pipeline(summarize, clients):
    def transfer(name, peer, ns, start_ms, end_ms):
        args = [("group", "ps"), ("sequence", ns), ("peer", peer)]
        return Event(name, ns + start_ms * MS, ns + end_ms * MS, [], "collective", args)

    def spans(rank, ns):
        if rank:
            sent = [transfer("send", 0, ns, 22, 23), transfer("receive", 0, ns, 23, 30)]
            return [Event("train", ns, ns + 22 * MS), *sent]
        peers = range(1, clients + 1)
        received = [transfer("receive", peer, ns, 23 * (peer > 1), 23) for peer in peers]
        return received + [transfer("send", peer, ns, 29, 29) for peer in peers]

    assert summarize(lockstep(clients + 1, spans))["findings"] == []


def test_ranks_in_step_with_no_wait_to_see_are_undecided(summarize):
    verdict = summarize(lockstep(2, lambda _, ns: [Event("train", ns, ns + 30 * MS)]))["verdict"]
    assert verdict["status"] == "undecided"
    assert "PROFCTL_COLLECTIVE" in verdict["caveats"][0]


@pytest.mark.parametrize(
    ("others_busy", "kind", "ranks"), [(0.0, "straggler", [1]), (1.0, "input_bound", [0, 1, 2])]
)
def test_a_wait_for_data_is_everyone_s_if_all_loaders_are_busy(summarize, others_busy, kind, ranks):
    def extra_ns(rank, _step, part):
        return 8 * MS * (rank == 1 and part == "attention")

    workers = HostJob(3, extra_ns=extra_ns).workers()
    for worker in workers:
        for step in worker.tracks[0].events:
            work = step.children[0]
            busy = [("value", 1.0 if worker.rank == 1 else others_busy)]
            work.children = [
                Event("data_loader busy", work.start, kind="counter", args=busy),
                Event(
                    "load_batch",
                    work.start,
                    work.start + 1000 + extra_ns(worker.rank, 0, work.name),
                ),
            ]
    summary = summarize(workers)
    assert story(summary) == [(kind, ranks, "load_batch")]
    assert costs(summary) == [pytest.approx(8 * MS, rel=0.05)]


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
