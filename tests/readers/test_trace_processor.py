"""The Perfetto and Chrome exports, as Perfetto's trace processor reads them."""

import math

import pytest

from readers.captures import (
    END_NS,
    Event,
    Track,
    Worker,
    allocation,
    off_cpu,
    sample,
    tied_spans,
    walk,
)
from readers.trace_processor import Slice

RANK_0 = "rank 0 (host0, pid 41)"
MAIN = "main (tid 41)"


@pytest.fixture(params=["perfetto", "chrome"])
def format_name(request):
    return request.param


@pytest.fixture
def view(format_name, write_capture, export, trace_processor):
    """Takes one thread's events or a list of workers, and the command's flags."""

    def run(contents, *flags, **options):
        workers = contents if isinstance(contents[0], Worker) else [Worker(0, [Track(contents)])]
        return trace_processor(export(write_capture(workers), format_name, *flags, **options))

    return run


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_names_kinds_times_and_nesting(view, suffix):
    forward = Event("forward", 2000, 5000, [Event("tiny", 2500, 2550)], kind="phase")
    saved = Event("saved", 5500, kind="marker")
    reduce = Event("all_reduce", 6000, 8000, kind="collective")
    trace = view([Event("step", 1000, 9000, [forward, saved, reduce], kind="step")], suffix=suffix)
    assert trace.slices() == [
        Slice("step", 1000, 8000, None, "step", RANK_0, MAIN),
        Slice("forward", 2000, 3000, "step", "phase", RANK_0, MAIN),
        Slice("tiny", 2500, 50, "forward", "span", RANK_0, MAIN),
        Slice("saved", 5500, 0, "step", "marker", RANK_0, MAIN),
        Slice("all_reduce", 6000, 2000, "step", "collective", RANK_0, MAIN),
    ]


def test_workers_with_one_pid_and_skewed_clocks_line_up_apart(view):
    offsets = [0, 10**10, -(10**10)]
    workers = [
        Worker(7 - i, [Track([Event("work", 1000 + i, 2000 + i)])], offset=offset)
        for i, offset in enumerate(offsets)
    ]
    assert view(workers).slices() == [
        Slice("work", 1000 + i, 1000, None, "span", f"rank {7 - i} (host{i}, pid 41)", MAIN)
        for i in range(3)
    ]


def test_lanes_and_threads_with_a_reused_tid_have_tracks_of_their_own(view):
    tracks = [("old", 50), ("new", 50), ("copies", 0), ("copies", 0)]
    overlapping = [
        Track([Event("work", 1000 * i, 1000 * i + 5000)], name, tid)
        for i, (name, tid) in enumerate(tracks)
    ]
    trace = view([Worker(0, overlapping)])
    assert trace.slices() == [
        Slice("work", 1000 * i, 5000, None, "span", RANK_0, name)
        for i, name in enumerate(["old (tid 50)", "new (tid 50)", "copies", "copies"])
    ]
    assert trace.query("select count(distinct track_id) from slice") == [(4,)]


@pytest.mark.parametrize("unit", [1, 337])
def test_spans_that_start_and_end_together_nest(view, format_name, unit):
    events = tied_spans(1, unit)
    slices = view(events).slices()
    by_name = {s.name: s for s in slices}
    assert len(slices) == len(list(walk(events))) > 2000
    for event, parent in walk(events):
        seen, duration = by_name[event.name], event.end - event.start
        assert seen.start == event.start
        # The importer takes a JSON duration through a double, and rounds down.
        assert duration - seen.duration in ((0, 1) if format_name == "chrome" else (0,))
        # An `X` event of no length cannot say which side of a boundary it is on.
        if duration > 0 or format_name == "perfetto":
            assert seen.parent == (parent and parent.name)


def test_a_marker_at_a_spans_start_is_inside_it(view):
    inner = Event("inner", 1000, 2000, [Event("marker", 1000, kind="marker")])
    slices = view([Event("outer", 1000, 3000, [inner])]).slices()
    assert [(s.name, s.parent) for s in slices] == [
        ("outer", None),
        ("inner", "outer"),
        ("marker", "inner"),
    ]


def test_more_names_than_the_writer_remembers(view):
    # The first child is held back from the first chunk to the last.
    children = [Event(f"op{i % 40_000}", 1000 * i, 1000 * i + 500) for i in range(45_000)]
    events = [Event("all", 0, END_NS, children)]
    assert [s[:4] for s in view(events).slices()] == [
        (e.name, e.start, e.end - e.start, parent and parent.name) for e, parent in walk(events)
    ]


def test_arguments_keep_their_types(view, format_name):
    args = {"n": -3, "zero": 0, "real": 2.0, "flag": True, "text": 'a"\né'}
    extreme = [("n", 4), ("max", 2**64 - 1), ("inf", math.inf)]
    seen = view([Event("work", 10, 20, args=[*args.items(), *extreme])]).args("work")
    if format_name == "perfetto":
        args |= {"n#2": 4, "max": 2**64 - 1, "inf": math.inf}
    else:
        args |= {"n#2": 4, "max": str(2**64 - 1), "inf": "Infinity"}
    assert seen == args
    assert seen["flag"] is True


def test_counters_belong_to_their_worker(view, format_name):
    def counter(time, value):
        return Event("loss", time, kind="counter", args=[("value", value)])

    workers = [
        Worker(0, [Track([counter(1000, 0.0)]), Track([counter(2000, -2.5)], "other", 42)]),
        Worker(1, [Track([counter(3000, math.inf), counter(4000, math.nan)])]),
    ]
    trace = view(workers)
    name = "loss" if format_name == "perfetto" else "loss value"
    assert trace.query(
        """select process.name, track.name, ts, value from counter
           join process_counter_track track on track.id = track_id join process using (upid)
           order by ts"""
    ) == [
        (RANK_0, name, 1000, 0.0),
        (RANK_0, name, 2000, -2.5),
        ("rank 1 (host1, pid 41)", name, 3000, math.inf),
        ("rank 1 (host1, pid 41)", name, 4000, None),
    ]
    assert trace.query("select count(distinct track_id) from counter") == [(2,)]
    assert trace.slices() == []


def test_the_split_and_the_stretches_off_the_cpu(view, format_name):
    inner = Event("read", 1000, 6000, [off_cpu("blocked", 2000, 5000)], args=[("blocked_ns", "x")])
    load = Event("load", 1000, 9000, [inner, off_cpu("preempted", 6000, 7000)])
    events = [off_cpu("blocked", -500, 500), off_cpu("preempted", 500, 1000), load]
    trace = view([Worker(0, [Track(events, scheduled=True)])])
    slices = trace.slices()
    assert [s[:4] for s in slices if s.category == "span"] == [
        ("load", 1000, 8000, None),
        ("read", 1000, 5000, "load"),
    ]
    stretches = [s for s in slices if s.category == "off_cpu"]
    assert [s[:4] for s in stretches] == [
        ("blocked", 0, 500, None),
        ("preempted", 500, 500, None),
        ("blocked", 2000, 3000, None),
        ("preempted", 6000, 1000, None),
    ]
    assert {s.process for s in stretches} == {RANK_0}
    if format_name == "perfetto":
        assert trace.query(
            """select distinct track.name from slice join track on track.id = track_id
               where category = 'off_cpu' """
        ) == [(f"{MAIN} off CPU",)]
        assert trace.args("load") == {"running_ns": 4000, "preempted_ns": 1000, "blocked_ns": 3000}
        assert trace.args("read") == {
            "running_ns": 2000,
            "preempted_ns": 0,
            "blocked_ns": 3000,
            "blocked_ns#2": "x",
        }


def test_samples_allocators_and_process_counters(view, format_name):
    inside = [
        sample(2000, "gemm", "main"),
        allocation(3000, 1, 64, 64),
        allocation(4000, 1, -64, 0),
    ]
    resident = Event("resident_bytes", 5000, kind="process_counter", args=[("value", 4096.0)])
    op = Event("mm", 1000, 9000, inside, args=[("input", "int8[2]"), ("input", "int8[3]")])
    trace = view([Worker(0, [Track([op]), Track([resident], "", tid=0, process=True)])])
    assert trace.slices() == [
        Slice("mm", 1000, 8000, None, "span", RANK_0, MAIN),
        Slice("gemm", 2000, 0, "mm", "sample", RANK_0, MAIN),
    ]
    assert trace.args("mm") == {"input": "int8[2]", "input#2": "int8[3]"}
    assert trace.args("gemm") == {"stack": "gemm\nmain", "duration_ns": 10_000_000}
    suffix = "" if format_name == "perfetto" else " value"
    assert trace.query(
        """select track.name, ts, value from counter
           join process_counter_track track on track.id = track_id order by ts"""
    ) == [
        (f"cpu bytes in use{suffix}", 3000, 64),
        (f"cpu bytes in use{suffix}", 4000, 0),
        (f"resident_bytes{suffix}", 5000, 4096),
    ]
    assert trace.query("select name from thread where name is not null and tid != 0") == [(MAIN,)]


def test_hostile_names(view, format_name):
    names = {
        b'"quoted" \\ {[': '"quoted" \\ {[',
        b"two\nlines\r\x1b": "two\nlines\r\x1b",
        b"bad\xff\xc0": "bad\\xff\\xc0",
        "é😀\u2028".encode(): "é😀\u2028",
        b"long" * 20_000: "long" * 20_000,
        # The JSON holds all of the name, and this reader stops at the NUL.
        b"nul\0after": "nul\\x00after" if format_name == "perfetto" else "nul",
    }
    events = [Event(n, 1000 * i, 1000 * i + 500, args=[(n, n)]) for i, n in enumerate(names)]
    slices = view([Worker(0, [Track(events, b'"\n\xff')])]).slices()
    assert [s.name for s in slices] == list(names.values())
    assert {s.track for s in slices} == {'"\n\\xff (tid 41)'}


def test_a_slice_cuts_and_marks_spans(view):
    ms = 1_000_000
    inside = [Event("first", 2 * ms, 4 * ms), Event("whole", 4 * ms, 5 * ms), Event("open", 6 * ms)]
    workers = [Worker(rank, [Track([Event("outer", ms, children=inside)])]) for rank in (0, 1)]
    trace = view(workers, "--ranks", "1", "--from", "3ms", "--to", "7ms")
    assert [(*s[:4], trace.args(s.name)) for s in trace.slices()] == [
        ("outer", 3 * ms, 4 * ms, None, {"cut": "both"}),
        ("first", 3 * ms, ms, "outer", {"cut": "start"}),
        ("whole", 4 * ms, ms, "outer", {}),
        ("open", 6 * ms, ms, "outer", {"cut": "end"}),
    ]
    assert trace.query("select name from process where pid != 0") == [("rank 1 (host1, pid 41)",)]


def test_losses_show_on_the_timeline(format_name, write_capture, export, trace_processor):
    worker = Worker(0, [Track([Event("work", 10, 20)])], dropped=12)
    capture = write_capture([worker], unreachable=["down:7470"])
    capture.write_bytes(capture.read_bytes()[:-1])
    slices = trace_processor(export(capture, format_name, partial=True)).slices()
    damage, dropped, missing = (s.name for s in slices if s.category == "loss")
    assert "cut short" in damage
    assert dropped.startswith("rank 0: 12 events were dropped")
    assert missing == "down:7470: the connection was refused"
    assert [s.name for s in slices if s.category != "loss"] == ["work"]


def test_a_process_is_labelled_with_its_clock_error(write_capture, export, trace_processor):
    trace = trace_processor(export(write_capture([Worker(0, [])]), "perfetto", partial=True))
    [(label,)] = trace.query(
        "select string_value from process join args using (arg_set_id) where key like '%label%'"
    )
    assert label.startswith("clock error at most ")


def test_the_critical_path_goes_through_the_rank_that_comes_last(
    write_capture, export, trace_processor
):
    def steps(work_ns):
        for number in range(6):
            start, args = 1_000_000 * (1 + 10 * number), [("group", "dp"), ("sequence", number)]
            end = start + 10_000_000
            inside = [Event("all_reduce", start + work_ns, end, [], "collective", args)]
            yield Event("step", start, end, inside, "step", [("step", number)])

    works_ns = [2_000_000, 9_000_000]
    workers = [Worker(rank, [Track(list(steps(ns)))]) for rank, ns in enumerate(works_ns)]
    slices = trace_processor(export(write_capture(workers), "perfetto")).slices()
    hosts = [each for each in slices if each.name == "host"]
    assert {each.process[:6] for each in hosts} == {"rank 1"}
    assert [each.duration for each in hosts] == [9_000_000] * 6
    assert all("critical path" in each.track for each in hosts)
