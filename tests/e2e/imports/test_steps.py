"""What an import takes for steps, and how it matches them across ranks."""

import collections
import json
import random
import re
from pathlib import Path
from typing import Any

import pytest

from harness import read_events
from harness.processes import Lab

RANKS = 3
STEPS = 10
NCCL = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
CUSTOM = "void vllm::cross_device_reduce_2stage<half, 4>(vllm::RankData*)"
EXPERT = "void deep_ep::internode::combine<8>(int4*)"
# The work of each iteration, in microseconds. It is 1 ms less than the iteration.
EQUAL = [19_000] * 30
CYCLING = [10_000 + 5_000 * (i * 7 % 4) for i in range(30)]
UNEVEN = random.Random(1).choices(range(18_000, 20_000), k=30)


def write_job(
    lab: Lab,
    work: list[int] = EQUAL,
    firsts: tuple[int, ...] = (0,) * RANKS,
    ahead_us: tuple[int, ...] = (0,) * RANKS,
    step_name: str = "ProfilerStep#{}",
    host: str = "nccl:all_reduce",
    kernel: str = NCCL,
    numbered: bool = False,
    groups: tuple[list[int], ...] = (),
) -> Path:
    """Each rank records from iteration `firsts[rank]`, and its spans have the true iteration."""
    folder = lab.folder / "traces"
    folder.mkdir(exist_ok=True)
    for rank in range(RANKS):
        rows: list[tuple[str, str, int, int, dict[str, Any]]] = []
        for own, true in enumerate(range(firsts[rank], firsts[rank] + STEPS)):
            ts = 10**9 + sum(work[:true]) + 1000 * true + ahead_us[rank]
            truth, length = {"true": true}, work[true] + 1000
            rows.append(("user_annotation", step_name.format(own), ts, length - 10, truth))
            rows.append(("user_annotation", "forward", ts + 5, length * 2 // 3, truth))
            rows.append(("cpu_op", "aten::mm", ts + 10, 30, {}))
            if step_name.startswith("Profiler"):
                rows.append(("gpu_user_annotation", step_name.format(own), ts + 50, 90, truth))
            called = ts + work[true]
            if numbered:
                record = {"Collective name": "allreduce", "Process Group Name": "0", "Seq": true}
                rows.append(("cpu_op", "record_param_comms", called - 5, 50, record))
            if host:
                rows.append(("user_annotation", host, called, 30 if "nccl" in host else 500, truth))
            if kernel:
                link = {"correlation": own + 1}
                rows.append(("cuda_runtime", "cudaLaunchKernel", called + 10, 5, link))
                rows.append(("kernel", kernel, called + 50, 500, link | {"stream": 7}))
        events = [
            {"ph": "X", "cat": cat, "name": name, "pid": 9, "tid": 9, "ts": ts, "dur": dur}
            | {"args": args}
            for cat, name, ts, dur, args in rows
        ]
        listed = [{"pg_name": str(i), "ranks": g} for i, g in enumerate(groups) if rank in g]
        info = {"rank": rank, "world_size": RANKS, "pg_config": listed}
        trace = {"distributedInfo": info, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return folder


def load(lab: Lab, *arguments: object) -> Any:
    result = lab.run("import", *arguments, "-o", lab.output, "--json")
    assert result.code == 0, result.err
    return result


def assert_matched(lab: Lab, apart_us: int = 600) -> None:
    """Each iteration has one step number, one sequence number and one time on all ranks."""
    numbers, starts = collections.defaultdict(set), collections.defaultdict(list)
    for event in read_events(lab):
        if event.kind == "step":
            assert event.args["step"] == event.args["true"]
            starts[event.args["true"]].append(event.start_ns)
        elif event.kind == "collective":
            numbers[event.args["true"]].add(event.args["sequence"])
        elif event.name.startswith("ProfilerStep#"):
            assert event.name == f"ProfilerStep#{event.args['true']}"
    assert sum(map(len, starts.values())) == RANKS * STEPS
    assert max(max(each) - min(each) for each in starts.values()) <= apart_us * 1000
    assert all(len(each) == 1 for each in numbers.values())
    assert len(set().union(*numbers.values())) == len(numbers)


@pytest.mark.parametrize("work", [EQUAL, CYCLING, UNEVEN], ids=["equal", "cycling", "uneven"])
@pytest.mark.parametrize(
    "job",
    [
        {},
        {"host": "gloo:all_reduce", "kernel": ""},
        {"host": "", "kernel": CUSTOM},
        {"kernel": ""},
        {"step_name": "execute_model"},
    ],
    ids=["nccl", "gloo", "custom_kernel", "no_gpu_times", "no_step_marks"],
)
def test_ranks_that_began_at_different_iterations_are_matched(
    lab: Lab, work: list[int], job: dict[str, Any]
) -> None:
    result = load(lab, write_job(lab, work, firsts=(2, 0, 5), **job))
    assert_matched(lab, apart_us=0)
    assert [clock["offset_ns"] for clock in result.column("clock")] == [0] * RANKS
    text = lab.run("summary", lab.output).out
    assert re.search("rank 0: by the wall clocks.* 2 iterations after", text)
    assert re.search("rank 2: by the wall clocks.* 5 iterations after", text)


@pytest.mark.parametrize(
    ("work", "ahead_us"),
    [(EQUAL, 7_000), (EQUAL, 50_000), (EQUAL, 3 * 10**9), (UNEVEN, 40_000), (UNEVEN, -60_000)],
)
def test_a_wrong_wall_clock_is_not_taken_for_a_late_start(
    lab: Lab, work: list[int], ahead_us: int
) -> None:
    result = load(lab, write_job(lab, work, ahead_us=(0, ahead_us, 0)))
    assert_matched(lab)
    assert "was added to its step numbers" not in result.out


@pytest.mark.parametrize(
    ("job", "evidence"),
    [
        ({"work": EQUAL, "numbered": True}, "its collectives' sequence numbers"),
        ({"work": UNEVEN}, "the timing pattern"),
    ],
)
@pytest.mark.parametrize("ahead_us", [-60_000, 5 * 10**6])
def test_a_late_start_on_a_wrong_wall_clock(
    lab: Lab, job: dict[str, Any], evidence: str, ahead_us: int
) -> None:
    load(lab, write_job(lab, firsts=(0, 3, 0), ahead_us=(0, ahead_us, 0), **job))
    assert_matched(lab)
    assert f"rank 1: by {evidence}" in lab.run("summary", lab.output).out


@pytest.mark.parametrize("kernel", [CUSTOM, EXPERT, NCCL])
def test_kernels_without_a_host_range_tie_the_clocks(lab: Lab, kernel: str) -> None:
    result = load(lab, write_job(lab, ahead_us=(0, 7_000, 0), host="", kernel=kernel))
    assert [clock["aligned_by"] for clock in result.column("clock")] == ["collectives"] * RANKS
    assert_matched(lab)


@pytest.mark.parametrize(
    ("job", "tied"),
    [
        ({"kernel": "void deep_ep::internode_ll::dispatch<true>()"}, 0),
        ({"kernel": "triton_poi_fused_all_reduce_0"}, 0),
        ({"kernel": CUSTOM, "groups": ([0, 1, 2], [0, 1], [2])}, 2),
    ],
)
def test_kernels_tie_only_ranks_that_they_wait_for(
    lab: Lab, job: dict[str, Any], tied: int
) -> None:
    clocks = load(lab, write_job(lab, host="", **job)).column("clock")
    assert [clock["aligned_by"] == "collectives" for clock in clocks] == [
        rank < tied for rank in range(RANKS)
    ]


@pytest.mark.parametrize(("name", "said"), [("run_model", "run_model"), ("batch {}", "batch *")])
def test_the_repeating_span_is_the_step_by_default(lab: Lab, name: str, said: str) -> None:
    result = load(lab, write_job(lab, step_name=name))
    assert result.column("steps") == [STEPS] * RANKS
    assert f"no step is marked, so each `{said}`" in result.out
    assert {e.parent for e in read_events(lab) if e.name == "forward"} == {"step"}
    again = lab.run("summary", lab.output, "--step-span", said, "--json")
    assert again.column("steps") == [STEPS] * RANKS


def test_operators_and_rare_spans_are_no_steps(lab: Lab) -> None:
    def span(name: str, ts: int, dur: int) -> dict[str, Any]:
        return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur}

    events = [span("main", 0, 1000)]
    for ts in range(0, 1000, 100):
        events += [span("aten::linear", ts, 90), span("log", ts + 1, 9), span("x", ts + 2, 1)]
    (lab.folder / "a.json").write_text(json.dumps(events))
    assert load(lab, "a.json").column("steps") == [0]


def test_marked_steps_win_unless_the_flag_is_given(lab: Lab) -> None:
    folder = write_job(lab, firsts=(2, 0, 5))
    assert "for a step" not in load(lab, folder).out
    result = load(lab, folder, "--step-span", "forward")
    assert "--step-span took each `forward` for a step" in result.out
    events = read_events(lab)
    steps = [e for e in events if e.kind == "step"]
    assert {(e.args["span"], e.args["step"] - e.args["true"]) for e in steps} == {("forward", 0)}
    assert sum(e.kind == "span" and e.name == "step" for e in events) == len(steps) == RANKS * STEPS


def test_the_commands_that_read_a_capture_take_the_flag(lab: Lab) -> None:
    load(lab, write_job(lab, firsts=(2, 0, 5)))
    flag = ["--step-span", "for*rd"]
    summary = lab.run("summary", lab.output, *flag, "--skip-steps", 1, "--json")
    assert summary.column("steps") == [STEPS - 1] * RANKS
    assert "--step-span took each `for*rd` for a step" in lab.run("summary", lab.output, *flag).out
    budget = ["check", lab.output, "--max-step-p99=15ms"]
    assert [lab.run(*budget, *more).code for more in ([], flag)] == [4, 0]
    assert lab.run("diff", lab.output, lab.output, *flag).code == 0
    page = lab.run("report", lab.output, *flag, "--skip-steps", 2, "-o", "-").out
    assert "--step-span took each" in page
    assert "--skip-steps left out" in page


def test_a_name_that_matches_nothing_is_an_error(lab: Lab) -> None:
    folder = write_job(lab)
    load(lab, folder)
    for command in [
        ["import", folder, "-o", "other.pctl"],
        ["summary", lab.output],
        ["report", lab.output, "-o", "other.html"],
        ["diff", lab.output, lab.output],
        ["check", lab.output, "--max-step-p99=1s"],
    ]:
        result = lab.run(*command, "--step-span", "froward")
        assert (result.code, "no span is named 'froward'" in result.err) == (1, True), command
    assert not list(lab.folder.glob("other.*"))


def test_one_ranks_export_has_what_holistic_trace_analysis_reads(lab: Lab) -> None:
    """It takes the rank from the first line that has one, and the steps from their names."""
    load(lab, write_job(lab, firsts=(2, 0, 5)))
    before = sorted(map(repr, read_events(lab)))
    folder = lab.folder / "exports"
    folder.mkdir()
    for rank, first in enumerate((2, 0, 5)):
        path = folder / f"{'cab'[rank]}.json"
        export = ["--format", "chrome", "--ranks", rank, "-o", path]
        assert lab.run("export", lab.output, *export).code == 0
        assert re.findall(r'"rank":\s+(\d+)', path.read_text()) == [str(rank)]
        trace = json.loads(path.read_text())
        assert trace["distributedInfo"] == {"rank": rank, "world_size": RANKS}
        spans = [e for e in trace["traceEvents"] if "dur" in e]
        steps = {e["name"]: e for e in spans if e["cat"] == "profiler_step"}
        assert list(steps) == [f"ProfilerStep#{first + i}" for i in range(STEPS)]
        calls = {e["args"]["correlation"]: e for e in spans if e["name"] == "cudaLaunchKernel"}
        kernels = [e["args"] for e in spans if e.get("args", {}).get("stream", -1) > 0]
        for kernel, step in zip(kernels, steps.values(), strict=True):
            assert step["ts"] <= calls[kernel["correlation"]]["ts"] < step["ts"] + step["dur"]
    load(lab, folder)
    assert sorted(map(repr, read_events(lab))) == before
    assert load(lab, folder / "a.json").column("rank") == [1]


def test_waits_and_gpu_collectives_survive_an_export(lab: Lab) -> None:
    awaited = {"awaits": "collective", "group": "0", "sequence": 4, "group#2": "1", "sequence#2": 9}
    run = {"group": "0", "group_size": 2, "bytes": 64, "queued_ns": 5, "sequence": 4}
    common = {"ph": "X", "pid": 1, "ts": 1, "dur": 5}
    events = [
        common | {"cat": "wait", "name": "Work.wait", "tid": 2, "args": awaited},
        common | {"cat": "gpu_collective", "name": "all_reduce", "tid": 3, "args": run},
    ]
    trace = {"traceEvents": events, "otherData": {"start_wall_ns": "0"}}
    (lab.folder / "a.json").write_text(json.dumps(trace))
    load(lab, "a.json")
    assert lab.run("export", lab.output, "--format", "chrome", "-o", "b.json").code == 0
    load(lab, "b.json")
    assert {e.kind: e.args for e in read_events(lab)} == {"wait": awaited, "gpu_collective": run}
