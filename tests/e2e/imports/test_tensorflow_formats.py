"""`profctl import` of XSpace and RunMetadata files."""

import gzip
import random
from pathlib import Path

import pytest

from e2e.imports.tensorflow_messages import (
    START_NS,
    Parsed,
    event,
    message,
    node,
    output,
    plane,
    run_metadata,
    varint,
    xspace,
)
from harness import read_events

SAMPLES = Path(__file__).parents[4] / "shared/samples"
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
MEMORY = {"allocator_name": "bfc", "allocation_bytes": 256, "addr": 64}
HOST = plane(
    "/host:CPU",
    [
        (
            -5,
            "python",
            [
                event("train", 10, 100, step_num=3, _r=1),
                event("inner", 11, 98, step_num=3),
                event("dense:MatMul", 20, 30, shape="(float[2,3];int32[])", rate=0.5, note="hi"),
                event("MemoryAllocation", 25, bytes_allocated=256, **MEMORY),
                event("all-reduce.1", 60, 10),
                event("all-reduce.2", 80, 10),
                event("MemoryDeallocation", 95, bytes_allocated=0, **MEMORY),
                event("all-reduce.1", 200, 10),
                event("summed", None, 5),
            ],
        )
    ],
    process_id=41,
)


def sample(name):
    if not (SAMPLES / name).exists():
        pytest.skip("the folder of sample traces is absent")
    return SAMPLES / name


def load(lab, data, name="trace.pb"):
    (lab.folder / name).write_bytes(data)
    return lab.run("import", name, "-o", lab.output, "--json")


def export(lab, format_name):
    flags = ["--format", format_name, "-o", "back.pb", "--force"]
    assert lab.run("export", lab.output, *flags).code == 0
    return (lab.folder / "back.pb").read_bytes()


def nodes_of(data):
    """What must survive of each node: its times, outputs and allocation records."""

    def describe(out):
        tensor = out.part(3)
        shape, block = tensor.part(2), tensor.part(4)
        sizes = [each[1] for each in shape.every(2)]
        return out[1], tensor[1], sizes, shape[3], block[1], block[3], block[6]

    return {
        each[1]: {
            "micros": [each[number] for number in (2, 3, 4, 5)],
            "outputs": [describe(out) for out in each.every(7)],
            "records": [(use[1], at[1], at[2]) for use in each.every(6) for at in use.every(6)],
        }
        for device in Parsed(data).part(1).every(1)
        for each in device.every(2)
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_host_plane_has_steps_collectives_shapes_and_memory(lab, pack):
    result = load(lab, pack(xspace(HOST, warnings=["mind the gap"])), "job-rank_2.anything")
    assert result.code == 0, result.err
    (worker,) = result.json["workers"]
    assert [worker[key] for key in ["host", "pid", "rank", "steps"]] == ["host7", 41, 2, 1]
    assert worker["clock"]["aligned_by"] == "wall_clock"
    assert "skipped aggregated events, which have no times: 1" in result.out
    assert "mind the gap" in result.out
    events = read_events(lab)
    assert [(e.kind, e.name, e.start_ns, e.end_ns) for e in events] == [
        ("step", "train", 10_500, 110_500),
        ("span", "inner", 11_500, 109_500),
        ("span", "dense:MatMul", 20_500, 50_500),
        ("allocation", "bfc", 25_500, 25_500),
        ("collective", "all-reduce.1", 60_500, 70_500),
        ("collective", "all-reduce.2", 80_500, 90_500),
        ("allocation", "bfc", 95_500, 95_500),
        ("span", "all-reduce.1", 200_500, 210_500),
    ]
    assert events[2].every("input") == ["float32[2,3]", "int32[]"]
    assert (events[2].args["rate"], events[2].args["note"]) == (0.5, "hi")
    assert [events[i].args["bytes"] for i in (3, 6)] == [256, -256]
    assert [events[i].args["sequence"] for i in (4, 5)] == [30_000, 30_001]
    assert nodes_of(export(lab, "runmetadata"))[b"train"]["micros"][0] == START_NS // 1000 + 10


def test_a_gpu_plane_has_streams_and_its_derived_lines_are_no_kernels(lab):
    kernel = event("gemm", 20, 30, correlation_id=9, kernel_details="regs:8 grid:4,1,1 block:2,1,1")
    copy = event("MemcpyH2D", 60, 5, memcpy_details="kind_src:pinned size:512 dest:0")
    lines = [
        (14, "Stream #14(Compute,MemcpyH2D)", [kernel, copy]),
        (0xDEADBEEF, "Steps", [event("0", 20, 45, step_num=0)]),
        (7, "XLA Ops", [event("fusion", 20, 30)]),
    ]
    host = plane("/host:CPU", [(1, "main", [event("cuLaunchKernel", 10, 2, correlation_id=9)])])
    result = load(lab, xspace(host, plane("/device:GPU:1", lines)))
    assert (result.code, result.column("steps")) == (0, [0])
    events = {e.name: e for e in read_events(lab)}
    assert {name: e.kind for name, e in events.items()} == {
        "cuLaunchKernel": "gpu_call",
        "gemm": "gpu_kernel",
        "MemcpyH2D": "gpu_copy",
        "0": "span",
        "fusion": "span",
    }
    wanted = {"device": 1, "stream": 14, "grid": "4,1,1", "block": "2,1,1", "correlation": 9}
    assert wanted.items() <= events["gemm"].args.items()
    assert events["cuLaunchKernel"].args["correlation"] == 9
    assert events["MemcpyH2D"].args["bytes"] == 512


def test_errors_and_impossible_events_are_losses(lab):
    events = [event("good", 1, 1), event("backwards", 9, -5)]
    result = load(lab, xspace(plane("/host:CPU", [(1, "", events)]), errors=["tracer broke"]))
    assert (result.code, result.counts) == (3, {"good": 1})
    assert "tracer broke" in result.err
    assert "events with impossible times: 1" in result.err


@pytest.mark.parametrize("count", [1, 2])
def test_an_exported_xspace_comes_back(lab, count):
    workers = [lab.worker(rank + 3) for rank in range(count)]
    capture = lab.recording(workers)
    for worker in workers:
        worker.do("one_of_each")
        worker.do("begin unfinished")
    before = capture.interrupt()

    def seen():
        events = [e for e in read_events(lab) if e.kind != "off_cpu"]
        return sorted((e.rank, e.kind, e.name, e.cut, e.args.get("step")) for e in events)

    events = seen()
    after = load(lab, export(lab, "xspace"))
    assert (after.code, after.counts) == (0, before.counts)
    for field in ["rank", "host", "pid", "spans", "steps"]:
        assert after.column(field) == before.column(field)
    assert seen() == events


def test_an_exported_run_metadata_comes_back(lab):
    workers = [lab.worker(rank) for rank in (1, 4)]
    capture = lab.recording(workers)
    for worker in workers:
        worker.do("one_of_each")
    before = capture.interrupt()
    after = load(lab, export(lab, "runmetadata"))
    assert (after.code, after.counts) == (0, before.counts)
    for field in ["rank", "host", "pid", "steps", "collective_ns"]:
        assert after.column(field) == before.column(field)


def test_run_metadata_survives_with_overlapping_nodes_and_late_frees(lab):
    nodes = [
        node(
            "a", 0, 100, output(0, 1, [2, -1], 8), records=[(0, 8), (50, 16), (60, -16), (300, -8)]
        ),
        node("within", 40, 20, output(1, 109, None, 4), records=[(45, 8), (210, -8)]),
        node("across", 90, 50, records=[(140, 32)]),
        node("instant", 200, 0, records=[(200, 4), (200, -4)]),
        node("last", 205, 10, output(0, 19, [], 2)),
    ]
    data = run_metadata({CPU: nodes})
    result = load(lab, data)
    assert (result.code, result.column("spans")) == (0, [5])
    assert {e.parent for e in read_events(lab) if e.kind == "span"} == {""}
    assert nodes_of(export(lab, "runmetadata")) == nodes_of(data)


def test_tasks_are_workers_and_streams_are_counted_once(lab):
    task = "/job:worker/replica:0/task:"
    kernel, copy = node("mm:MatMul", 5, 5), node("edge", 12, 2)
    devices = {
        task + "0/device:CPU:0": [node("a", 0, 4)],
        task + "0/device:GPU:0": [node("mm", 1, 2)],
        task + "1/device:CPU:0": [node("a", 0, 4)],
        "/device:GPU:0/stream:all": [kernel],
        "/device:GPU:0/stream:7": [kernel],
        "/device:GPU:0/stream:8<MemcpyH2D>": [copy],
        "/device:GPU:0/memcpy": [copy],
    }
    result = load(lab, run_metadata(devices))
    assert (result.code, result.column("rank"), result.column("spans")) == (0, [0, 1], [4, 1])
    assert "repeat the streams': 2" in result.out
    on_gpu = [(e.kind, e.args["stream"]) for e in read_events(lab) if e.kind != "span"]
    assert on_gpu == [("gpu_kernel", 7), ("gpu_copy", 8)]


def test_a_cut_file_is_read_up_to_the_cut_or_refused(lab):
    cut = load(lab, run_metadata({CPU: [node(name, 0, 4) for name in "abc"]})[:-3])
    assert (cut.code, cut.counts) == (3, {"a": 1, "b": 1})
    cut = load(lab, xspace(HOST)[:-20])
    assert (cut.code, cut.column("steps")) == (3, [1])
    assert "cut or corrupt" in cut.err
    cut = load(lab, xspace(HOST)[:100])
    assert cut.code == 1
    assert "cut or corrupt" in cut.err


@pytest.mark.parametrize(
    "data",
    [
        message((1, message((1, "x"), (2, "Placeholder"))), (4, message((1, 27)))),
        message((1, "a name"), (2, 5)),
        b"\nSome text that begins with an empty line.\n" * 200,
        b"\n" + random.Random(1).randbytes(9000),
    ],
    ids=["graph", "protobuf", "text", "random"],
)
def test_other_files_are_refused(lab, data):
    result = load(lab, data)
    assert result.code == 1
    assert "XSpace" in result.err
    assert not lab.output.exists()


def test_a_file_past_the_limit_is_refused(lab):
    with open(lab.folder / "huge.pb", "wb") as file:
        file.write(
            b"\n" + varint(3 << 30) + message((2, "/host:CPU"), (3, message((2, "x" * 5000))))
        )
        file.truncate(3 << 30)
    result = lab.run("import", "huge.pb", "-o", lab.output)
    assert result.code == 1
    assert "more than 2 GiB" in result.err


def test_a_file_too_large_to_hold_is_read_whole(lab):
    events = [event("op", i, 1, text="x" * 4000) for i in range(5000)]
    result = load(lab, xspace(plane("/host:CPU", [(1, "main", events)])))
    assert (result.code, result.counts) == (0, {"op": 5000})
    assert sorted(path.name for path in lab.folder.iterdir()) == ["out.pctl", "trace.pb"]


def test_damaged_files_never_crash_it(lab):
    chance = random.Random(7)
    run = run_metadata(
        {CPU: [node("a", 0, 9, output(0, 1, [2], 8), records=[(1, 8), (20, -8)])] * 3}
    )
    for i in range(300):
        data = bytearray([xspace(HOST), run][i % 2])
        for _ in range(2):
            data[chance.randrange(len(data))] = chance.choice(
                [0, 0x7F, 0xFF, chance.randrange(256)]
            )
        (lab.folder / f"{i}.pb").write_bytes(data)
    result = lab.run("import", ".", "-o", lab.output, "--json")
    assert result.code == 3, result.err
    assert len(result.json["workers"]) > 50


@pytest.mark.parametrize(
    ("name", "spans", "names", "op"),
    [("tf", 300, 35, "matmul:MatMul"), ("jax", 174, 27, "dot")],
)
def test_real_xspaces(lab, name, spans, names, op):
    result = load(lab, sample(f"{name}_worker0.xplane.pb").read_bytes())
    assert (result.code, result.column("spans"), result.column("steps")) == (0, [spans], [6])
    assert (len(result.counts), result.counts["train"], result.counts[op]) == (names, 6, 6)


def test_a_real_run_metadata_survives(lab):
    data = sample("tf_run_metadata.pb").read_bytes()
    result = load(lab, data)
    assert (result.code, result.column("spans")) == (0, [53])
    nodes = nodes_of(export(lab, "runmetadata"))
    assert nodes == nodes_of(data)
    devices = [Parsed(each).part(1).part(1) for each in (data, export(lab, "runmetadata"))]
    before, after = (sorted(each[8] for each in device.every(2)) for device in devices)
    assert after == before
    assert sum(len(each["outputs"]) for each in nodes.values()) == 45
    assert sum(len(each["records"]) for each in nodes.values()) == 24
    assert sum(each["micros"][3] for each in nodes.values()) == 1243
