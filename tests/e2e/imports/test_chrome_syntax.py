"""Chrome JSON in its many forms, whole and damaged."""

import gzip
import json
import random
import re

import pytest

from harness import read_events

EPOCH_US = 1_700_000_000_000_000


def span(name, ts, dur, tid=2, pid=1, **args):
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def events():
    made = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "trainer rank 3"}},
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "main"}},
    ]
    shapes = {"Input Dims": [[2000, 8]], "Input type": ["float"]}
    for step in range(5):
        ts = EPOCH_US + 1000 * step
        made += [
            span(f"ProfilerStep#{step}", ts, 1000),
            span("größe 😀", ts, 400, **shapes),
            span("inner", ts + 100, 100, flops=3000),
            span("inner", ts + 200, 200, flops=3000),
            span('say "hi" \\ {[', ts + 300, 500, tid=3),
            {"ph": "i", "name": "mark", "pid": 1, "tid": 2, "ts": ts + 500},
            {"ph": "C", "name": "queue", "pid": 1, "ts": ts + 600, "args": {"depth": 7000}},
        ]
    return made


def as_edges(made):
    """X events as B and E, in the order in which a tracer meets them."""
    keyed = []
    for event in made:
        if event["ph"] != "X":
            keyed.append(((event.get("ts", 0), 2, 0), event))
            continue
        begin = {key: value for key, value in event.items() if key != "dur"} | {"ph": "B"}
        end = begin | {"ph": "E", "ts": event["ts"] + event["dur"], "args": {}}
        keyed += [((begin["ts"], 1, -event["dur"]), begin), ((end["ts"], 0, event["dur"]), end)]
    return [event for _, event in sorted(keyed, key=lambda pair: pair[0])]


def without_end_names(made):
    return [{k: v for k, v in e.items() if k != "name" or e["ph"] != "E"} for e in made]


def shuffled(made):
    return random.Random(1).sample(made, len(made))


def document(made, **options):
    return json.dumps({"traceEvents": made}, ensure_ascii=False, **options)


def respelled(spell):
    return re.sub(r"(?<=[ \[])(\d+)(?=[,}\]])", lambda number: spell(number[1]), PLAIN)


PLAIN = document(events())
ARRAY = json.dumps(events())
VARIANTS = {
    "array": ARRAY,
    "unclosed": ARRAY[:-1],
    "unclosed_comma": ARRAY[:-1] + ",\n",
    "trailing_comma": ARRAY[:-1] + ",]",
    "empty_last": ARRAY[:-1] + ",{}]",
    "crlf_tabs": document(events(), indent="\t").replace("\n", "\r\n"),
    "compact": document(events(), separators=(",", ":")),
    "spaced": "\n " + document(events(), separators=(" , ", " : ")) + "\n\n",
    # Values then lie across the pieces in which a file is read.
    "long": document(events(), separators=("," + " " * 3001, ":" + " " * 2999)),
    "sorted_keys": document(events(), sort_keys=True),
    "other_members": json.dumps({"a": {"traceEvents": [1]}, "traceEvents": events(), "z": "]}"}),
    "bom": b"\xef\xbb\xbf" + PLAIN.encode(),
    "utf16": PLAIN.encode("utf-16"),
    "utf16_big": b"\xfe\xff" + PLAIN.encode("utf-16-be"),
    "gzip": gzip.compress(PLAIN.encode()),
    "gzip_members": gzip.compress(PLAIN.encode()[:999]) + gzip.compress(PLAIN.encode()[999:]),
    "gzip_utf16": gzip.compress(PLAIN.encode("utf-16")),
    "point_zero": respelled(lambda digits: digits + ".0"),
    "exponent": respelled(lambda digits: f"{digits[0]}.{digits[1:]}0E+{len(digits) - 1}"),
    "negative_exponent": respelled(lambda digits: digits + "000e-3"),
    "quoted": re.sub(r'("(?:ts|dur|pid|tid)": )(\d+)', r'\1"\2"', PLAIN),
    "reversed": document(events()[::-1]),
    "shuffled": document(shuffled(events())),
    "edges": document(as_edges(events())),
    "edges_without_names": document(without_end_names(as_edges(events()))),
    "edges_shuffled": document(shuffled(as_edges(events()))),
    "edges_in_pairs": document(without_end_names([e for x in events() for e in as_edges([x])])),
}


def load(lab, content, *flags):
    path = lab.folder / "trace.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return lab.run("import", path, "-o", lab.output, *flags)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_same_summary_and_events(lab, variant):
    plain = load(lab, PLAIN, "--json")
    assert plain.counts == {"step": 5, "größe 😀": 5, "inner": 10, 'say "hi" \\ {[': 5}
    assert (plain.column("rank"), plain.column("instants")) == ([3], [10])
    expected = sorted(map(repr, read_events(lab)))
    result = load(lab, VARIANTS[variant], "--json")
    assert result.code == 0, result.err
    assert result.json == plain.json
    assert sorted(map(repr, read_events(lab))) == expected


def test_epoch_times_keep_every_nanosecond(lab):
    times = [f"{EPOCH_US}.001", "1.700000000000000051e15", f'"{EPOCH_US}.1014"']
    text = ",".join(f'{{"ph":"X","name":"a","ts":{ts},"dur":5e-2}}' for ts in times)
    result = load(lab, f"[{text}]", "--json")
    assert result.json["start_unix_ns"] == EPOCH_US * 1000 + 1
    assert [(e.start_ns, e.end_ns) for e in read_events(lab)] == [(0, 50), (50, 100), (100, 150)]


def test_sloppy_json_loses_no_event(lab):
    parts = [
        b'"name":"bad \xff"',
        b'"name":"tab\tline\nend"',
        b'"name":"C:\\dir\\users"',
        b'"name":"a 3" disk"',
        b'"name":"lone \\ud800"',
        b'"name":"odd","args":{"a":NaN,"b":-Infinity,"c":[Infinity],"d":1e999}',
        b'"name":"gaps","args":{"a": ,"b":2,}',
    ]
    text = b",".join(b'{"ph":"X",%s,"ts":%d,"dur":1}' % (part, i) for i, part in enumerate(parts))
    result = load(lab, b"[" + text + b"]", "--json")
    assert result.code == 0, result.err
    assert set(result.counts) == {
        "bad \\xff",
        "tab\tline\nend",
        "C:\\dir\\users",
        'a 3" disk',
        "lone \ufffd",
        "odd",
        "gaps",
    }


def test_what_has_no_meaning_is_a_note(lab):
    others = [{"ph": phase, "name": "x", "pid": 1, "ts": EPOCH_US} for phase in "sfMNB"]
    assert load(lab, document(events() + others)).code == 0
    result = lab.run("summary", lab.output)
    said = " ".join((result.out + result.err).split())
    for words in ["2 flow events", "1 metadata event", "1 event of a type", "1 span with no end"]:
        assert words in said
    assert "clock" not in result.err
    assert [event.name for event in read_events(lab) if event.cut] == ["x"]


FIRST = json.dumps(span("first", 0, 1))
LAST = json.dumps(span("last", 5, 1))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"[{FIRST},{LAST},{FIRST[:-9]}", "skipped 1 event that the file's end cuts short"),
        (f'{{"traceEvents":[{FIRST},{LAST}', "it is cut short"),
        (f"[{FIRST},{LAST}] more", "no part of the trace"),
        (f'[{FIRST},7,{{"ph" 1}},{LAST}]', "skipped 2 malformed events"),
        (f'[{FIRST},{{"ph":"X","ts":1,\n{LAST}]', "skipped 1 malformed event"),
        (
            f'[{FIRST},{{"ph":"X","ts":1e300}},{{"ph":"X","ts":1,"dur":-1}},{{"ph":"i"}},{LAST}]',
            "skipped 3 events with a missing or impossible time",
        ),
        (f'[{FIRST},{{"ph":"E","pid":1,"ts":1}},{LAST}]', "skipped 1 end event with no beginning"),
        (gzip.compress(f"[{FIRST},{LAST}]".encode(), mtime=0)[:-6], "gzip data is cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) and value[0].isalpha() else "",
)
def test_damage_is_a_loss_and_the_rest_is_kept(lab, content, words):
    for result in [load(lab, content, "--json"), lab.run("summary", lab.output, "--json")]:
        assert result.code == 3
        assert result.counts == {"first": 1, "last": 1}
        assert words in result.out


REFUSED = {
    "is empty": lambda: "",
    "is no trace of a known format": lambda: gzip.compress(b"some words"),
    'no array "traceEvents"': lambda: '{"model": [1, 2]}',
    "its array has no events": lambda: '[1, {"a": 2}]',
    "does not begin with events": lambda: json.dumps([{"a": 1}] * 2000),
    "has no whole event": lambda: '[{"ph": "X", "na',
    "limit of 128 levels": lambda: "[" * 100_000,
    "limit of 16 MiB": lambda: json.dumps([span("x" * (17 << 20), 0, 1)]),
    "limit of 4096": lambda: json.dumps([span("a", 0, 1, pid=i) for i in range(4097)]),
    "limit of 65536": lambda: json.dumps([{"ph": "i", "ts": 0, "tid": i} for i in range(65537)]),
    "500 times its size": lambda: gzip.compress(b"[") + gzip.compress(b" " * (4 << 20)) * 4096,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause_and_keeps_the_output(lab, cause):
    earlier = b"\x89PCTL\r\n\x1a earlier"
    lab.output.write_bytes(earlier)
    result = load(lab, REFUSED[cause]())
    assert result.code == 1
    assert cause in result.err
    assert "trace.json" in result.err
    assert lab.output.read_bytes() == earlier
    assert sorted(path.name for path in lab.folder.iterdir()) == ["out.pctl", "trace.json"]


def test_overlapping_and_asynchronous_spans_keep_their_times(lab):
    made = [span("a", 0, 10, tid="io", pid="host"), span("b", 5, 10, tid="io", pid="host")]
    for phase, number, ts in [("e", "0x1", 8), ("b", "0x1", 1), ("b", "0x2", 2), ("e", "0x2", 12)]:
        made.append({"ph": phase, "name": "get", "id": number, "pid": "host", "tid": ts, "ts": ts})
    made.append(span("none", 15, 0, tid="io", pid="host"))
    assert load(lab, document(made)).code == 0
    assert [(e.name, e.start_ns // 1000, e.end_ns // 1000) for e in read_events(lab)] == [
        ("a", 0, 10),
        ("get", 1, 8),
        ("get", 2, 12),
        ("b", 5, 15),
        ("none", 15, 15),
    ]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_byte_order_mark_is_no_trace(lab, encoding):
    result = load(lab, PLAIN.encode(encoding))
    assert result.code == 1
    assert "is no trace" in result.err


def test_utf16_keeps_split_surrogate_pairs_and_replaces_lone_ones(lab):
    # The padding puts the halves of the emoji on both sides of the first 256 KiB piece's end.
    start = '{"ph":"X","ts":1,"dur":1,"name":"'
    text = "\ufeff[".ljust((128 << 10) - 1 - len(start)) + start + '😀 \ud800 \udc00"}]'
    result = load(lab, text.encode("utf-16-le", "surrogatepass"), "--json")
    assert result.counts == {"😀 \ufffd \ufffd": 1}
