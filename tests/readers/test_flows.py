"""The links between ranks in the Perfetto export, as Perfetto's trace processor reads them.

In each test every part has a start of its own, which identifies it.
"""

import itertools
import random

import pytest

from readers.captures import Event, Track, Worker, gpu_stream


def part(start, sequence=0, group="dp", name="all_reduce", peer=None, length=50):
    args = [("group", group), ("sequence", sequence)] + ([] if peer is None else [("peer", peer)])
    return Event(name, start, start + length, kind="collective", args=args)


def worker(rank, *events, tid=41, **fields):
    return Worker(rank, [Track(list(events), tid=tid)], **fields)


@pytest.fixture
def arrows(write_capture, export, trace_processor):
    """Each arrow as the starts of the two slices that it joins."""

    def run(workers, *flags):
        trace = trace_processor(export(write_capture(workers), "perfetto", *flags))
        return trace.query(
            """select a.ts, b.ts from flow join slice a on a.id = slice_out
               join slice b on b.id = slice_in order by 1, 2"""
        )

    return run


@pytest.mark.parametrize("tid", [41, 0], ids=["thread", "lane"])
def test_members_are_joined_in_the_order_of_arrival_over_many_chunks(arrows, tid):
    draw = random.Random(1)
    starts = [[100 * i + late for late in draw.sample(range(40), 4)] for i in range(1, 3000)]
    workers = [
        worker(
            rank,
            *(part(each[rank], i // 2, ["dp", "tp"][i % 2]) for i, each in enumerate(starts)),
            tid=tid,
            offset=rank * 10**9,
        )
        for rank in range(4)
    ]
    assert arrows(workers) == [pair for each in starts for pair in itertools.pairwise(sorted(each))]


@pytest.mark.parametrize(
    ("send", "receive", "tid"), [("send", "receive", 41), ("gloo:send", "gloo:recv", 0)]
)
def test_a_send_points_to_its_own_receive_even_where_that_started_first(arrows, send, receive, tid):
    first = [
        part(100, name=send, peer=1),
        part(200, name=receive, peer=1),
        part(300, name=send, peer=2),
        part(400),
        part(500, 1, name=send, peer=1),
        part(600, 1, "other", name=send, peer=1),
    ]
    second = [
        part(110, name=receive, peer=0),
        part(210, name=send, peer=0),
        part(410),
        part(490, 1, name=receive, peer=0),
    ]
    third = [part(290, name=receive, peer=0), part(420), part(700, name=receive, peer=1)]
    workers = [worker(rank, *each, tid=tid) for rank, each in enumerate([first, second, third])]
    assert arrows(workers) == [
        (100, 110),
        (210, 200),
        (300, 290),
        (400, 410),
        (410, 420),
        (500, 490),
    ]


def test_jobs_are_kept_apart_and_two_with_one_name_are_not_joined_at_all(arrows):
    places = [("a", 0), ("b", 0), ("a", 1), ("b", 1), ("alone", 2)] + [("", 0), ("", 1)] * 2
    workers = [worker(rank, part(100 + i), job=job) for i, (job, rank) in enumerate(places)]
    assert arrows(workers) == [(100, 102), (101, 103)]


def test_groups_with_one_name_and_other_members_are_kept_apart(arrows):
    groups = [{"dp": [0, 2]}, {"dp": [1, 3]}, {"dp": [2, 0]}, {}]
    workers = [worker(rank, part(100 + rank), groups=each) for rank, each in enumerate(groups)]
    assert arrows(workers) == [(100, 102), (101, 103)]


def test_parts_that_do_not_say_enough_are_not_joined(arrows):
    def events(at):
        return [
            Event("unnumbered", at, at + 50, kind="collective", args=[("group", "dp")]),
            part(at + 100, -1),
            Event("plain", at + 200, at + 250, args=part(0).args),
            part(at + 300, name="send", peer=0),
            part(at + 400, 7),
        ]

    assert arrows([worker(-1, *events(100)), worker(-1, *events(101))]) == [(500, 501)]


def test_a_slice_joins_what_it_has_also_where_a_part_starts_with_its_parent(arrows):
    def events(rank):
        tied = part(1000 + rank, 1)
        return [part(100 + rank), Event("sync", tied.start, tied.end, [tied])]

    workers = [worker(rank, *events(rank)) for rank in range(3)]
    assert arrows(workers, "--ranks", "0,2", "--from", "500ns") == [(1000, 1002)]


@pytest.mark.parametrize("format_name", ["perfetto", "chrome"])
def test_a_call_points_to_its_gpu_work(write_capture, export, trace_processor, format_name):
    def event(name, kind, start, correlation):
        return Event(name, start, start + 5000, kind=kind, args=[("correlation", correlation)])

    def gpu_worker(rank):
        at = 1_000_000 * (rank + 1)
        tied = event("nested", "gpu_call", at, 1)
        late = [
            event("graph", "gpu_call", at + 20_000, 2),
            event("idle", "gpu_call", at + 30_000, 3),
        ]
        first = [
            event("gemm", "gpu_kernel", at + 50_000, 1),
            event("a", "gpu_kernel", at + 55_000, 2),
        ]
        second = [event("b", "gpu_copy", at + 70_000, 2), event("old", "gpu_copy", at + 80_000, 9)]
        host = [Track([Event("forward", at, at + 40_000, [tied])]), Track(late, "calls")]
        return Worker(rank, [gpu_stream(0, 7, first), *host, gpu_stream(0, 8, second)])

    trace = trace_processor(export(write_capture([gpu_worker(0), gpu_worker(1)]), format_name))
    # Perfetto's own format chains the parts of a graph.
    last = ("a" if format_name == "perfetto" else "graph", "b")
    assert trace.query(
        """select a.name, b.name from flow join slice a on a.id = slice_out
           join slice b on b.id = slice_in order by b.ts"""
    ) == 2 * [("nested", "gemm"), ("graph", "a"), last]
    assert trace.args("gemm")["launched_by"] == "forward"
    assert "launched_by" not in trace.args("old")
    assert trace.query(
        """select category, count(), count(distinct track_id) from slice
           where category in ('gpu_kernel', 'gpu_copy') group by 1 order by 1"""
    ) == [("gpu_copy", 4, 2), ("gpu_kernel", 4, 2)]
