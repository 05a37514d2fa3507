"""What real tracers write that the format does not promise."""

import json

import pytest

from e2e.imports.test_chrome_meaning import PID, launch, load, span, training, write
from harness import read_events

EPOCH_US = 1_700_000_000 * 10**6


def kineto(path, made, **more):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"deviceProperties": [], "traceEvents": made} | more))
    return path


def named(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


@pytest.mark.parametrize("duration_us", [0, 5, EPOCH_US + 50])
def test_a_kernel_with_no_time_is_a_loss_and_does_not_stretch_the_capture(lab, duration_us):
    made = launch("untimed", EPOCH_US + 20, 0, duration_us, 2)[::-1]
    made += launch("gemm", EPOCH_US, EPOCH_US + 10, 90, 1)
    result = lab.run("import", kineto(lab.folder / "a.json", made), "-o", lab.output, "--json")
    assert (result.code, result.json["duration_ns"]) == (3, 100_000)
    assert "skipped 1 event with a missing or impossible time" in result.err
    assert "untimed" not in lab.run("export", lab.output, "--format", "csv", "-o", "-").out


@pytest.mark.parametrize("duration_us", [0, 90])
def test_a_trace_may_begin_with_a_kernel_at_time_zero(lab, duration_us):
    made = [launch("gemm", 0, 0, duration_us, 1)[1], span("cpu_op", "aten::mm", 2000, 5)]
    load(lab, kineto(lab.folder / "a.json", made))
    assert {event.name for event in read_events(lab)} == {"gemm", "aten::mm"}


def test_memory_events_without_a_total_are_added_up_over_all_threads(lab):
    def memory(ts, tid, size, device=0):
        args = {"Device Type": 1, "Device Id": device, "Bytes": size}
        return {"ph": "i", "name": "[memory]", "pid": PID, "tid": tid, "ts": ts, "args": args}

    made = [memory(30, 1, -1000), memory(10, 1, 3000), memory(20, 2, 1000), memory(15, 2, 7, 1)]
    (allocators,) = load(lab, kineto(lab.folder / "a.json", made)).column("allocators")
    assert [(each["name"], each["peak_bytes"], each["live_bytes"]) for each in allocators] == [
        ("cuda:0", 4000, 3000),
        ("cuda:1", 7, 7),
    ]


@pytest.mark.parametrize(
    ("later_ns", "host", "steps"), [(10**10, "a", [8]), (0, "a", [8, 12]), (10**10, "b", [8, 12])]
)
def test_cycles_of_a_process_with_no_rank_are_one_worker(lab, later_ns, host, steps):
    folder = lab.folder / "logs"
    kineto(folder / "1.json", training(0), host_name="a", baseTimeNanoseconds=0)
    later = training(0, first_step=4)
    kineto(folder / "0.json", later, host_name=host, baseTimeNanoseconds=later_ns)
    result = load(lab, folder)
    assert sorted(result.column("steps")) == steps
    assert ("this process has 2 traces" in result.out) == (len(steps) == 1)


@pytest.mark.parametrize(
    ("names", "is_kineto", "workers"),
    [
        (["node1_9.100.pt.trace.json", "node1_9.200.pt.trace.json"], True, 1),
        (["node1_9.100.pt.trace.json", "node2_9.200.pt.trace.json"], True, 2),
        (["trace1.json", "trace2.json"], False, 2),
    ],
)
def test_without_a_host_only_kinetos_file_names_show_cycles(lab, names, is_kineto, workers):
    folder = lab.folder / "logs"
    folder.mkdir()
    for number, name in enumerate(names):
        made = [span("cpu_op" if is_kineto else "app", "work", 1000 * number, 5)]
        (folder / name).write_text(json.dumps(made))
    assert len(load(lab, folder).json["workers"]) == workers


def test_the_devices_of_a_tensorflow_timeline_are_their_tasks(lab):
    devices = {
        "/job:worker/replica:0/task:0/device:GPU:0": ("MatMul", 5),
        "/device:GPU:0/stream:all": ("MatMul", 50),
        "/device:GPU:0/stream:12": ("MatMul", 50),
        "/device:GPU:0/memcpy": ("copy", 7),
        "/job:worker/replica:0/task:1/device:CPU:0": ("other", 9),
    }
    made = [named(pid, f"{device} Compute") for pid, device in enumerate(devices)]
    made += [span("Op", op, 100, us, tid=0, pid=n) for n, (op, us) in enumerate(devices.values())]
    (lab.folder / "timeline.json").write_text(json.dumps({"traceEvents": made}))
    result = load(lab, "timeline.json")
    assert result.column("rank") == [0, 1]
    assert "skipped 1 event of stream:all and memcpy" in result.out
    events = sorted(read_events(lab), key=lambda event: event.name)
    assert [(e.name, e.rank, e.kind, e.end_ns - e.start_ns) for e in events] == [
        ("MatMul", "0", "span", 5000),
        ("MatMul:MatMul", "0", "gpu_kernel", 50_000),
        ("copy:copy", "0", "gpu_copy", 7000),
        ("other", "1", "span", 9000),
    ]
    assert events[1].thread == "GPU 0 stream 12"
    totals = {op["name"]: op["total_ns"] for op in result.json["ops"]}
    assert (totals["MatMul"], totals["MatMul:MatMul"]) == (5000, 50_000)


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f"])
def test_a_rank_may_follow_any_space(lab, space):
    made = [named(pid, f"Rank{space}{pid - 1}") for pid in (1, 2)]
    made += [span("app", "work", 0, 5, pid=pid) for pid in (1, 2)]
    (lab.folder / "a.json").write_text(json.dumps(made))
    assert load(lab, "a.json").column("rank") == [0, 1]


@pytest.mark.parametrize(
    ("head", "last", "size", "peer", "unnamed"),
    [
        (range(29), ", 127", 128, 40, "0"),
        (range(30), "", 128, 40, "0"),
        (range(0, 58, 2), ", 126", 64, 80, "(unknown)"),
        (range(29), ", 127", 64, None, "(unknown)"),
        (range(0, 60, 2), "", 64, None, "(unknown)"),
    ],
)
def test_a_rank_list_that_was_cut_is_restored_only_if_it_is_certain(
    lab, head, last, size, peer, unnamed
):
    args = {"Collective name": "send", "Process Group Name": "g", "Dst Rank": 40}
    args["Process Group Ranks"] = listed = f"[{', '.join(map(str, head))}, ...{last}]"
    made = [
        span("user_annotation", "ProfilerStep#1", 0, 100),
        span("cpu_op", "record_param_comms", 10, 5, args),
        span("user_annotation", "nccl:all_reduce", 50, 5),
    ]
    groups = [{"pg_name": "g", "pg_size": size, "ranks": "LIST"}]
    path = write(lab.folder / "a.json", made, world_size=128, pg_config=groups)
    path.write_text(path.read_text().replace('"LIST"', listed))
    load(lab, path)
    found = {event.name: event.args for event in read_events(lab)}
    assert found["nccl:all_reduce"]["group"] == unnamed
    sent = found.get("record_param_comms:send", {})
    assert sent.get("peer") == peer
