"""Which files `profctl import` takes, and what it makes of their names and neighbours."""

import gzip
import json

import pytest

from e2e.imports.tensorflow_messages import event, plane, xspace
from harness import read_events

XSPACE = xspace(plane("/host:CPU", [(1, "main", [event("work", 10, 5)])]))
WORK = {"ph": "X", "name": "work", "pid": 1, "tid": 1, "ts": 10, "dur": 5}


def chrome(*more, **members):
    return gzip.compress(json.dumps({**members, "traceEvents": [WORK, *more]}).encode())


def load(lab, files, *paths, output="out.pctl"):
    for name, content in files.items():
        (lab.folder / name).write_bytes(content)
    return lab.run("import", *(paths or ["."]), "-o", output, "--json")


def test_the_twins_of_an_xspace_are_skipped_unless_named(lab):
    names = ["a.trace.json.gz", "perfetto_trace.json.gz", "other.trace.json.gz"]
    result = load(lab, {"a.xplane.pb": XSPACE} | dict.fromkeys(names, chrome()))
    assert (result.code, result.counts) == (0, {"work": 2})
    assert "skipped 2 files with a copy of an XSpace" in result.out
    assert load(lab, {}, "a.xplane.pb", names[0]).counts == {"work": 2}


def test_a_twin_stands_in_for_an_xspace_that_cannot_be_read(lab):
    result = load(lab, {"a.xplane.pb": XSPACE[:30], "a.trace.json.gz": chrome()})
    assert result.counts == {"work": 1}


@pytest.mark.parametrize("name", ["z.json.gz", "z.pt.trace.json.gz"])
def test_an_earlier_import_in_the_folder_is_not_counted_again(lab, name):
    assert load(lab, {name: chrome()}, output="first.pctl").code == 0
    result = load(lab, {})
    assert (result.code, result.counts) == (0, {"work": 1})
    assert "skipped 1 file of profctl's own" in result.out
    assert load(lab, {}, ".", "first.pctl").counts == {"work": 2}


def test_the_output_may_not_replace_a_trace_in_the_folder(lab):
    files = {"rank0.json.gz": chrome(), "rank1.json.gz": chrome()}
    result = load(lab, files, ".", "--force", output="rank1.json.gz")
    assert result.code == 1
    assert "both an input and the output" in result.err
    named = lab.run("import", "rank1.json.gz", "-o", "rank1.json.gz")
    assert (named.code, "is one of the inputs" in named.err) == (2, True)
    assert (lab.folder / "rank1.json.gz").read_bytes() == files["rank1.json.gz"]


def test_absent_ranks_are_not_among_the_files(lab):
    result = load(lab, {"a.json.gz": chrome(distributedInfo={"rank": 1, "world_size": 3})})
    assert result.json["absent_ranks"] == [0, 2]
    text = " ".join(lab.run("summary", "out.pctl").out.split())
    assert "ranks that are not among these files: 0, 2" in text
    assert "did not answer" not in text


def test_a_local_rank_is_not_the_rank(lab):
    assert load(lab, {"rank5_local_rank1.xplane.pb": XSPACE}).column("rank") == [5]


def test_cut_json_is_a_loss_only_if_it_is_a_trace(lab):
    result = load(lab, {"a.json.gz": chrome(), "config.json": b'{"layers": [1, '})
    assert result.code == 0, result.err
    assert "skipped 1 file of no known format" in result.out
    assert load(lab, {"b.json": b'{"distributedInfo": {"rank": 1}, "trace'}).code == 3


def test_a_loss_instant_is_a_loss_only_in_an_export(lab):
    loss = {"ph": "i", "s": "g", "name": "spike", "cat": "loss", "ts": 12}
    assert load(lab, {"a.json.gz": chrome(loss)}).code == 0
    assert [(e.kind, e.name) for e in read_events(lab)] == [("span", "work"), ("marker", "spike")]
    result = load(lab, {"a.json.gz": chrome(loss, otherData={"start_wall_ns": "5"})})
    assert result.code == 3
    assert "an export of a partial capture: spike" in result.err


@pytest.mark.parametrize("text", [b"[2024-05-01 10:00:00] began\n", b"[train]\nrate = 1\n"])
def test_text_that_begins_with_a_bracket_is_no_trace(lab, text):
    result = load(lab, {"notes": text}, "notes")
    assert result.code == 1
    assert "notes is no trace" in result.err


def test_a_message_that_unpacks_to_too_much_is_refused(lab):
    packed = gzip.compress(XSPACE) + gzip.compress(bytes(4 << 20)) * 32
    result = load(lab, {"a.pb.gz": packed}, "a.pb.gz")
    assert result.code == 1
    assert "a.pb.gz unpacks to more than the limit of 500 times its size" in result.err
