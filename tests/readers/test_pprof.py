"""The pprof export, as the real pprof reads it."""

import pytest

from readers.captures import END_NS, Event, Track, Worker, sample, tied_spans, walk

MS = 1_000_000
GEMM = "blas::Gemm<float>(int, int)"


@pytest.fixture(scope="module")
def sampled(write_capture):
    forward = Event("forward", MS, 9 * MS, [sample(i * MS, GEMM, "main") for i in (2, 3, 4)])
    loader = Track([sample(MS, "read", "[incomplete]", cpu=MS)], "loader", tid=42)
    workers = [
        Worker(0, [Track([forward, sample(10 * MS, "main")])]),
        Worker(1, [Track([forward]), loader]),
    ]
    return write_capture(workers)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_samples_add_up_by_stack(sampled, export, pprof, suffix):
    profile = export(sampled, "pprof", suffix=suffix)
    assert pprof.top(profile) == {
        GEMM: (60 * MS, 60 * MS),
        "main": (10 * MS, 70 * MS),
        "read": (MS, MS),
        "[incomplete]": (0, MS),
    }
    assert pprof.top("-sample_index=samples", profile)["main"] == (1, 7)
    assert "Type: cpu" in pprof.run("-top", profile)


def test_labels_choose_a_rank_a_thread_or_a_span(sampled, export, pprof):
    profile = export(sampled, "pprof")
    assert pprof.top("-tagfocus=rank=^0$", profile)["main"] == (10 * MS, 40 * MS)
    assert set(pprof.top("-tagfocus=thread=loader", profile)) == {"read", "[incomplete]"}
    assert pprof.top("-tagfocus=span=forward", profile)["main"] == (0, 60 * MS)


def test_slices_merge_even_if_one_has_no_sample(sampled, export, pprof):
    edges = [("--to", "2.5ms"), ("--from", "2.5ms", "--to", "20ms"), ("--from", "20ms")]
    slices = [export(sampled, "pprof", *flags) for flags in edges]
    assert pprof.top(*slices) == pprof.top(export(sampled, "pprof"))


def test_without_samples_spans_give_self_time_by_their_nesting(write_capture, export, pprof):
    events = tied_spans(3, unit=100)
    expected = {}
    for event, _ in walk(events):
        if event.end > event.start:
            inside = sum(child.end - child.start for child in event.children)
            expected[event.name] = (event.end - event.start - inside, event.end - event.start)
    profile = export(write_capture([Worker(0, [Track(events)])]), "pprof")
    assert {name: row for name, row in pprof.top(profile).items() if row != (0, 0)} == expected
    assert "Type: wall" in pprof.run("-top", profile)


def test_more_names_than_the_writer_remembers(write_capture, export, pprof):
    names = [f"{i % 20_000:0200}" for i in range(40_000)]
    children = [Event(name, 1000 * i, 1000 * i + 500) for i, name in enumerate(names)]
    capture = write_capture([Worker(0, [Track([Event("all", 0, END_NS, children)])])])
    top = pprof.top(export(capture, "pprof"))
    assert top.pop("all") == (END_NS - 20 * MS, END_NS)
    assert top == dict.fromkeys(names, (1000, 1000))


def test_names_stay_text_and_losses_are_comments(write_capture, export, pprof):
    events = [Event(b"\x1b[2J\xff\n", 0, 10), Event("", 10, 30)]
    profile = export(write_capture([Worker(0, [Track(events)], dropped=12)]), "pprof", partial=True)
    assert pprof.top(profile) == {"\\x1b[2J\\xff\\x0a": (10, 10), "[unnamed]": (20, 20)}
    assert pprof.run("-comments", profile).startswith("loss: rank 0: 12 events were dropped")
