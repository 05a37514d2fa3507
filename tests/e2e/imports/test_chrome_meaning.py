"""What an import makes of Kineto's events, on the traces of simulated jobs."""

import json

import pytest

from harness import read_events

BASE_NS = 1_700_000_000 * 10**9
STEPS = 12
PID = 4000


def span(category, name, ts, dur, args=None, tid=PID, pid=PID):
    event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
    return event | {"ts": ts, "dur": dur, "args": args or {}}


def launch(name, called, ts, dur, correlation):
    args = {"device": 1, "stream": 7, "correlation": correlation, "grid": [8, 1, 1]}
    return [
        span("cuda_runtime", "cudaLaunchKernel", called, 5, {"correlation": correlation}),
        span("kernel", name, ts, dur, args, tid=7, pid=1),
    ]


def training(rank, backend="gloo", delay=20_000, first_step=0):
    """Rank 1 loads for `delay` microseconds longer, and rank 0 waits for it in an all_reduce."""
    made = []
    length = delay + 10_000
    for step in range(first_step, STEPS):
        ts = step * length
        loaded = ts + 1000 + delay * rank
        called, done = loaded + 5000, ts + delay + 7000
        made += [
            span("user_annotation", f"ProfilerStep#{step}", ts, length),
            span("user_annotation", "load_batch", ts, loaded - ts),
            span("cpu_op", "aten::mm", loaded, 5000),
            span("cpu_op", "c10d::allreduce_", called, 50),
            span("user_annotation", "Optimizer.step#SGD.step", done + 10, 2900),
        ]
        if backend == "gloo":
            start = called + 100
            made.append(
                span("user_annotation", "gloo:all_reduce", start, done - start, tid=PID + 1)
            )
        else:
            made.append(span("cpu_op", "record_param_comms", called + 5, 40))
            made.append(span("user_annotation", "nccl:all_reduce", called + 10, 30))
            made += launch(
                "ncclDevKernel_AllReduce", called + 20, called + 100, done - called, step
            )
    return made


def write(path, made, rank=0, ahead_ns=0, **info):
    path.parent.mkdir(exist_ok=True)
    described = {"distributedInfo": {"rank": rank, "world_size": 2} | info}
    base = {"baseTimeNanoseconds": BASE_NS + ahead_ns}
    events = {"traceEvents": made}
    path.write_text(json.dumps(events | described | base if rank else base | described | events))
    return path


def load(lab, *paths, output=None):
    result = lab.run("import", *paths, "-o", output or lab.output, "--json")
    assert result.code == 0, result.err
    return result


def load_job(lab, name="job", output=None, **options):
    for rank in range(2):
        write(lab.folder / name / f"{'ba'[rank]}.json", training(rank, **options), rank)
    return load(lab, lab.folder / name, output=output)


def test_the_verdict_the_report_and_the_gate_work(lab):
    result = load_job(lab)
    assert (result.column("rank"), result.column("steps")) == ([0, 1], [STEPS] * 2)
    finding = result.json["findings"][0]
    assert (finding["kind"], finding["ranks"], finding["where"]) == ("straggler", [1], "load_batch")
    assert finding["cost_ns_per_step"] == pytest.approx(20e6, rel=0.05)
    assert lab.run("report", lab.output, "-o", "report.html").code == 0
    assert "load_batch" in (lab.folder / "report.html").read_text()
    healthy = lab.folder / "healthy.pctl"
    assert load_job(lab, "healthy", healthy, delay=0).json["findings"] == []
    assert "load_batch" in lab.run("diff", healthy, lab.output).out
    check = ["--baseline", healthy, "--max-regression", "5%"]
    assert [lab.run("check", path, *check).code for path in (healthy, lab.output)] == [0, 4]


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_collectives_align_a_rank_whose_clock_is_wrong(lab, backend):
    first = write(lab.folder / "a.json", training(0, backend, delay=0))
    late = training(1, backend, delay=0, first_step=2)
    result = load(lab, first, write(lab.folder / "b.json", late, 1, ahead_ns=7 * 10**9))
    clock = result.column("clock")[1]
    assert clock["aligned_by"] == "collectives"
    starts = {e.rank: e.start_ns for e in read_events(lab) if e.args.get("step") == 5}
    assert abs(starts["0"] - starts["1"]) <= clock["error_ns"] < 2_000_000


def test_collectives_of_unknown_groups_do_not_align(lab):
    groups = [{"pg_name": "0", "ranks": [0, 1]}, {"pg_name": "1", "ranks": [1]}]
    paths = [write(lab.folder / f"{r}.json", training(r), r, pg_config=groups) for r in range(2)]
    result = load(lab, *paths)
    assert [clock["aligned_by"] for clock in result.column("clock")] == ["wall_clock"] * 2
    assert f"matched {STEPS} collectives by order alone" in result.out


def test_each_collective_is_found_once_with_what_is_known_of_it(lab):
    def record(name, ts, more):
        args = {"Collective name": name, "Process Group Name": "tp"} | more
        return span("cpu_op", "record_param_comms", ts, 20, args)

    def call(ts, size, is_async):
        args = {"Input Dims": [[[size]]], "Concrete Inputs": ["", str(is_async), "-1"]}
        return span("cpu_op", "c10d::allreduce_", ts, 10, args)

    def gloo(ts, size, tid):
        return span("user_annotation", "gloo:all_reduce", ts, 9, {"Input Dims": [[size]]}, tid)

    made = [
        span("user_annotation", "ProfilerStep#3", 0, 1000),
        *[call(10, 4, True), call(30, 8, False), gloo(50, 8, 1), gloo(55, 4, 2)],
        record("allgather", 100, {"Seq": 77, "Group size": 2}),
        span("user_annotation", "nccl:all_gather", 105, 10),
        record("wait", 200, {}),
        record("send", 300, {"Dst Rank": 1, "Seq": 5}),
        record("all_to_allv", 400, {"Seq": 78}),
    ]
    groups = [{"pg_name": "tp", "ranks": [0, 6]}]
    result = load(lab, write(lab.folder / "a.json", made, pg_config=groups))
    assert result.column("spans") == [len(made)]
    keys = ["group", "sequence", "peer", "async", "queued_ns"]
    assert [
        (e.name, *map(e.args.get, keys)) for e in read_events(lab) if e.kind == "collective"
    ] == [
        ("gloo:all_reduce", "0", 3_000_001, None, None, 20_000),
        ("gloo:all_reduce", "0", 3_000_000, None, True, 45_000),
        ("nccl:all_gather", "tp", 77, None, True, None),
        ("record_param_comms:send", "tp", 3_000_000, 6, True, None),
        ("record_param_comms:all_to_allv", "tp", 78, None, True, None),
    ]


def test_gpu_work_shapes_and_memory(lab):
    shapes = {"Input Dims": [[4, 8], [], []], "Input type": ["c10::BFloat16", "Scalar", "long int"]}
    memory = {"Bytes": 512, "Addr": 4096, "Total Allocated": 512, "Device Type": 1, "Device Id": 1}
    made = [
        span("cpu_op", "aten::mm", 0, 20, shapes | {"flops": 64, "mine": {"a": [1]}}),
        *launch("gemm", 5, 30, 10, 9),
        span("gpu_memcpy", "Memcpy HtoD", 50, 2, {"stream": 8, "bytes": 96}, tid=8, pid=1),
        span("gpu_user_annotation", "ProfilerStep#1", 30, 22, tid=7, pid=1),
        span("cuda_sync", "Stream Sync", 60, 1, {"stream": 7, "correlation": 10}, tid=7, pid=1),
        {"ph": "i", "name": "[memory]", "pid": PID, "tid": PID, "ts": 2, "args": memory},
    ]
    result = load(lab, write(lab.folder / "a.json", made))
    assert [result.column(field) for field in ("pid", "spans", "steps")] == [[PID], [6], [0]]
    events = {event.name: event for event in read_events(lab)}
    assert {name: event.kind for name, event in events.items()} == {
        "aten::mm": "span",
        "cuda:1": "allocation",
        "cudaLaunchKernel": "gpu_call",
        "gemm": "gpu_kernel",
        "Memcpy HtoD": "gpu_copy",
        "ProfilerStep#1": "verbose",
        "Stream Sync": "verbose",
    }
    assert events["aten::mm"].every("input") == ["bfloat16[4,8]", "int64[]"]
    assert (events["aten::mm"].args["flops"], events["aten::mm"].args["mine"]) == (64, '{"a":[1]}')
    kernel = {"device": 1, "stream": 7, "correlation": 9, "grid": "8,1,1"}
    assert events["gemm"].args == kernel | {"launched_by": "aten::mm"}
    assert events["Memcpy HtoD"].thread == "GPU 1 stream 8"
    assert events["cudaLaunchKernel"].parent == events["cuda:1"].parent == "aten::mm"
    assert events["cuda:1"].args == {"bytes": 512, "address": 4096, "in_use": 512}


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_an_export_comes_back_the_same(lab, backend):
    before = load_job(lab, backend=backend)
    events = sorted(map(repr, read_events(lab)))
    assert lab.run("export", lab.output, "--format", "chrome", "-o", "export.json").code == 0
    after = load(lab, "export.json")
    assert after.column("rank") == [0, 1]
    assert after.json["ops"] == before.json["ops"]
    assert sorted(map(repr, read_events(lab))) == events


def test_a_live_captures_export_keeps_its_kinds_and_workers(lab):
    def kinds():
        return sorted((e.rank, e.kind, e.name) for e in read_events(lab) if e.kind != "off_cpu")

    workers = [lab.worker(rank) for rank in range(2)]
    capture = lab.recording(workers)
    workers[1].do("one_of_each")
    before, expected = capture.interrupt(), kinds()
    assert lab.run("export", lab.output, "--format", "chrome", "-o", "export.json").code == 0
    after = load(lab, "export.json")
    assert kinds() == expected
    for field in ["rank", "host", "pid", "spans", "steps"]:
        assert after.column(field) == before.column(field)


def test_other_tools_processes_are_workers_and_a_file_name_gives_a_rank(lab):
    made = [span("kernel", "work", 0, 5, pid=pid) for pid in (8, 7)]
    (lab.folder / "rank5.json").write_text(json.dumps(made))
    result = load(lab, "rank5.json")
    assert (result.column("pid"), result.column("rank")) == ([7, 8], [-1, -1])
    assert {event.kind for event in read_events(lab)} == {"span"}
    (lab.folder / "rank5.json").write_text(json.dumps(made[:1]))
    assert load(lab, "rank5.json").column("rank") == [5]


def test_a_folder_gives_each_ranks_latest_run(lab):
    folder = lab.folder / "logs"
    for rank in range(2):
        write(folder / f"{rank}.a.json", training(rank, first_step=4), rank, ahead_ns=10**11)
        write(folder / f"{rank}.b.json", training(rank), rank)
    (folder / "config.json").write_text('{"layers": 3}')
    result = load(lab, folder)
    assert (result.column("rank"), result.column("steps")) == ([0, 1], [STEPS - 4] * 2)
    assert "this rank has 2 traces; kept the latest" in result.out
    assert "skipped 1 file of no known format" in result.out
    named = load(lab, folder / "0.a.json", folder / "0.b.json")
    assert named.column("rank") == [0, 0]
    assert "several runs" in named.out
