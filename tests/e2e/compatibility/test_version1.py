"""Files of format version 1, which every later release must open.

The first release's agents and command wrote them. Never write them again: if a test here fails,
fix the reader. A new format version gets files of its own beside these.

In both, ranks 0 to 2 train, and rank 1 sleeps 60 ms in `read_file`. In the capture, rank 3 has a
stand-in for CUPTI, and is killed. In the snapshot, rank 1 has hung, and rank 3 does not answer.
"""

import hashlib
from collections import Counter
from pathlib import Path

import pytest

from harness import read_events, records

CAPTURE = Path(__file__).with_name("version1_capture.pctl")
SNAPSHOT = Path(__file__).with_name("version1_snapshot.pctl")
DIGESTS = {
    CAPTURE: "c8be5c9f517b98cb721c69042ed9b22c3588afb15c0df3778feee10ab4d110f1",
    SNAPSHOT: "37a2c609b7b738a12efcab0472a0dbd9d47724db7ad7660cdf5742f3e9850020",
}
each_file = pytest.mark.parametrize("path", DIGESTS, ids=lambda path: path.stem)


def moment(ns):
    """A later clock model may move a time, within the error that the file allows."""
    return pytest.approx(ns, abs=50_000)


def length(ns):
    return pytest.approx(ns, rel=1e-4, abs=2)


def summarize(lab, path):
    result = lab.run("summary", "--json", path)
    # The one loss is rank 3.
    assert (result.code, len(result.json["losses"])) == (3, 1), result.err
    return result


@each_file
def test_the_file_is_the_one_that_was_committed_and_has_every_type_of_record(path):
    data = path.read_bytes()
    assert hashlib.sha256(data).hexdigest() == DIGESTS[path]
    assert {kind for _offset, kind, _payload in records(data)} == {1, 2, 3, 4, 5}


def test_the_captures_summary(lab):
    result = summarize(lab, CAPTURE)
    assert result.column("status") == ["ok", "ok", "ok", "lost"]
    assert result.column("rank") == [0, 1, 2, 3]
    assert result.column("role") == ["trainer", "trainer", "trainer", ""]
    assert {(each["host"], each["job"]) for each in result.json["workers"]} == {
        ("node1", "example")
    }
    assert result.column("spans") == [137, 136, 137, 6]
    assert result.column("steps") == [16, 16, 16, 0]
    assert result.column("samples") == [9, 8, 8, 0]
    assert result.column("start_ns") == moment([0, 9_104_068, 28_652_175, 93_438])
    assert result.json["duration_ns"] == moment(1_603_925_117)
    assert result.json["start_unix_ns"] - 1_798_287_706_101_989_509 == moment(0)
    assert all(0 < clock["error_ns"] < 100_000 for clock in result.column("clock"))

    ops = {op["name"]: op for op in result.json["ops"]}
    for name, count, times in [
        ("all_reduce", 53, [1_658_137_266, 1_658_137_266, 1_656_251_602]),
        ("read_file", 51, [1_109_785_176, 1_109_785_176, 1_108_987_375]),
        ("step", 51, [4_561_390_556, 1_012_661_860, 3_768_263_746]),
        ("matmul", 51, [821_789_998, 538_735, 0]),
    ]:
        assert ops[name]["count"] == count
        assert [ops[name][key] for key in ("total_ns", "self_ns", "blocked_ns")] == length(times)
    hottest = result.json["functions"][0]
    assert (hottest["name"], hottest["self_samples"], hottest["span"]) == ("Multiply()", 24, "tile")

    (finding,) = result.json["findings"]
    blame = [finding[key] for key in ("kind", "ranks", "where", "cause")]
    assert blame == ["straggler", [1], "read_file", "blocked"]
    assert finding["cost_ns_per_step"] == pytest.approx(47_500_000, rel=0.1)


def test_the_captures_events(lab):
    events = read_events(lab, CAPTURE)
    assert Counter(event.kind for event in events) == {
        **{"span": 155, "phase": 102, "step": 51, "collective": 53, "verbose": 51, "counter": 53},
        **{"marker": 12, "process_counter": 600, "allocation": 104, "sample": 25, "off_cpu": 473},
        **{"gpu_kernel": 1, "gpu_copy": 1, "gpu_call": 1, "nvtx": 1},
    }
    typed = {"shard": -3, "size": 4096, "ratio": 0.5, "cached": True, "file": "café"}
    detail = {"input": "float32[64,128]", "flops": 10**6, "module": "encoder.dense"}
    launch = {"correlation": 5, "device": 1, "stream": 7, "grid": "128,2,3", "launched_by": "layer"}
    stack = "Multiply()\nmain\nlibc.so.6+0x271d0\n__libc_start_main\n_start"
    # The first whole event of each name.
    for name, rank, start_ns, duration_ns, parent, args in [
        ("step", "1", 81_628_001, 90_329_949, "", {"step": 15}),
        ("read_file", "1", 81_629_263, 60_095_850, "load_batch", typed),
        ("matmul", "1", 28_786_095, 32_723_680, "forward", detail),
        ("prefetch", "1", 28_778_964, 32_732_184, "", {"id": 9}),
        ("all_reduce", "2", 76_984_595, 4_693_776, "", {"sequence": 14, "group": "dp"}),
        ("loss", "0", 55_696_835, 0, "", {"value": 1.25}),
        ("resident_bytes", "0", 72_806_943, 0, "", {"value": 40_554_496}),
        ("checkpoint", "0", 192_058_894, 0, "step", {"epoch": 2}),
        ("host", "1", 28_792_875, 0, "matmul", {"bytes": 2048, "address": 4096, "in_use": 2048}),
        (stack, "0", 111_442_763, 0, "tile", {"duration_ns": 10_101_010}),
        ("void scale<float>(float*, int)", "3", 158_716_901, 1000, "", launch),
        ("Memcpy HtoD", "3", 158_718_601, 100, "", {"bytes": 5_000_000_000}),
    ]:
        event = next(each for each in events if each.name == name and not each.cut)
        assert (event.rank, event.start_ns, event.parent) == (rank, moment(start_ns), parent), name
        assert event.end_ns - event.start_ns == length(duration_ns), name
        assert event.args.items() >= args.items(), name


def test_the_snapshots_summary(lab):
    result = summarize(lab, SNAPSHOT)
    assert (result.json["snapshot"], result.json["absent_ranks"]) == (True, [3])
    assert result.column("status") == ["ok", "ok", "ok", "unreachable"]
    assert result.column("flight_recorder") == [True, True, True, False]
    assert result.column("spans") == [93, 94, 93, 0]
    assert result.column("steps") == [12, 12, 12, 0]
    assert [(span["name"], span["age_ns"]) for span in result.column("open_spans")[1]] == [
        ("step", 4_046_059_334),
        ("load_batch", 4_046_059_154),
        ("read_file", 4_046_058_643),
    ]
    (entered,) = result.column("last_collectives")[0]
    assert [entered[key] for key in ("group", "number", "inside")] == ["dp", 23, True]
    stack = result.json["stacks"][0]
    assert (stack["ranks"], stack["state"], stack["system_call"]) == ([1], "blocked", "read")
    assert stack["native"][:3] == ["read", "ReadShard()", "main"]

    finding = result.json["findings"][0]
    blame = [finding[key] for key in ("kind", "ranks", "where", "function")]
    assert blame == ["hang", [1], "read_file", "ReadShard()"]
    assert (finding["hang"]["kind"], finding["hang"]["waiting_ranks"]) == ("never_arrived", [0, 2])


@each_file
def test_the_file_can_be_reported_and_imported(lab, path):
    assert lab.run("report", path, "-o", "report.html", "--allow-partial").code == 0
    assert "read_file" in (lab.folder / "report.html").read_text()
    assert lab.run("import", path, "-o", lab.output, "--allow-partial").code == 0
    assert lab.run("summary", "--json", lab.output).counts == summarize(lab, path).counts
