"""The summary, the verdict and the exports of captures with GPU events, through the command."""

import csv
import io
import json
from pathlib import Path

import pytest

from readers.captures import END_NS, Event, Track, Worker, gpu_stream
from support.gpu_job import GEMM, MS, NCCL, GpuJob

SAMPLES = Path(__file__).parents[3] / "shared/samples"
STYLES = {
    "overlapped": {},
    "blocking": {"overlaps": False},
    "ahead": {"runs_ahead": True},
    "ahead_blocking": {"runs_ahead": True, "overlaps": False},
    "imported": {"nested": True},
    "unmarked": {"marked": False},
    "unmarked_imported_ahead": {"marked": False, "nested": True, "runs_ahead": True},
}
each_style = pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)


def work(name, start, end, correlation, kind="gpu_kernel", **args):
    return Event(name, start, end, kind=kind, args=[("correlation", correlation), *args.items()])


def call(start, correlation, *inside):
    args = [("correlation", correlation)]
    return Event("launch", start, start + 8, list(inside), "gpu_call", args)


def launchers(summary):
    return {kernel["name"]: kernel["launched_by"] for kernel in summary["kernels"]}


def story(summary):
    return [(f["kind"], f["ranks"], f["where"], f["cause"]) for f in summary["findings"]]


def test_streams_that_run_at_once_count_once(lab, summarize):
    long_name = "void gemm<" + "float, " * 100 + ">()"
    tracks = [
        gpu_stream(0, 7, [work(long_name, 100, 300, 1), work(long_name, 500, 600, 2)]),
        gpu_stream(0, 8, [work(NCCL, 200, 550, 3), work("ncclKernel_Broadcast", 900, 950, 4)]),
        gpu_stream(0, 9, [work("Memcpy HtoD", 50, 400, 5, "gpu_copy", bytes=4096)]),
        gpu_stream(1, 7, [work(long_name, 100, 110, 6)]),
        Track([Event("forward", 0, 10)]),
    ]
    summary = summarize([Worker(0, tracks)])
    first, second = summary["workers"][0]["gpus"]
    assert first == {
        "device": 0,
        "kernels": 4,
        "kernel_ns": 700,
        "busy_ns": 600,
        "idle_ns": END_NS - 600,
        "communication_ns": 400,
        "exposed_communication_ns": 250,
        "copies": 1,
        "copied_bytes": 4096,
    }
    assert (second["device"], second["busy_ns"]) == (1, 10)
    assert [(k["name"], k["count"], k["total_ns"]) for k in summary["kernels"][:2]] == [
        (NCCL, 1, 350),
        (long_name, 3, 310),
    ]
    assert [op["name"] for op in summary["ops"] if not op["on_gpu"]] == ["forward"]
    assert len(summary["ops"]) == 5
    text = lab.run("summary", lab.output).out
    assert text.count("gemm<float") == 1
    assert max(map(len, text.splitlines())) < 140


@pytest.mark.parametrize("order", [1, -1])
def test_work_is_linked_to_the_innermost_span_on_the_thread_of_its_call(lab, summarize, order):
    driver = Event("driver", 702, 706, kind="gpu_call", args=[("correlation", 6)])
    names = {"a": 1, "b": 2, "c": 3, "graph1": 4, "graph2": 4, "d": 6, "e": 7, "orphan": 8}
    kernels = [work(n, 2000 + i, 2001 + i, c) for i, (n, c) in enumerate(names.items())]
    inside = [Event("inner", 100, 200), Event("import", 690, 720, [call(700, 5, driver)])]
    tracks = [
        Track([Event("outer", 10, 900, inside)]),
        Track([Event("other thread", 105, 125)], tid=42),
        Track([Event("range", 400, 500, kind="nvtx")], "NVTX"),
        Track([call(110, 1), call(300, 2), call(410, 3), call(600, 4), call(950, 7)], "calls"),
        gpu_stream(0, 7, kernels),
    ]
    spans = ["inner", "outer", "range", "outer", "outer", "import", None, None]
    expected = dict(zip(names, spans, strict=True))
    assert launchers(summarize([Worker(0, tracks[::order])])) == expected
    rows = csv.DictReader(io.StringIO(lab.run("export", lab.output, "--format=csv", "-o", "-").out))
    assert expected == {
        row["name"]: json.loads(row["args"]).get("launched_by")
        for row in rows
        if row["kind"] == "gpu_kernel"
    }


def test_links_and_busy_time_hold_past_the_windows(summarize):
    """With 256 workers, each has a window of 4,096 spans and 1,024 kernels."""
    count = 10_000
    times = [(100 * i, i + 1) for i in range(count)]
    spans = [Event(f"op{n}", ns, ns + 20, [call(ns + 1, n)]) for ns, n in times]
    kernels = [work(f"k{n}", ns + 50, ns + 80, n) for ns, n in times]
    tracks = []
    for first in range(0, count, 250):
        part = slice(first, first + 250)
        tracks += [gpu_stream(0, 7, kernels[part]), Track(spans[part], id=1)]
    summary = summarize([Worker(0, tracks)] + [Worker(rank, []) for rank in range(1, 256)])
    assert launchers(summary) == {f"k{n}": f"op{n}" for _, n in times}
    assert summary["workers"][0]["gpus"][0]["busy_ns"] == 30 * count


@each_style
def test_a_healthy_job_has_no_finding(summarize, style):
    # In the later ones, collectives queue up behind each other.
    for seed, transfer_ms in enumerate([0.7, 3, 5]):
        summary = summarize(GpuJob(seed=seed, transfer_ns=int(transfer_ms * MS), **style).workers())
        assert (summary["verdict"]["status"], summary["verdict"]["steps"]) == ("healthy", 12)


@each_style
def test_a_slow_kernel_is_named_and_those_who_wait_for_it_are_not(summarize, style):
    summary = summarize(GpuJob(slow_kernels={GEMM: 2 * MS}, **style).workers())
    assert story(summary) == [("straggler", [2], GEMM, "compute")]
    assert summary["findings"][0]["cost_ns_per_step"] == pytest.approx(8 * MS, rel=0.2)
    waits = [worker["time_use"]["waiting_ns"] for worker in summary["workers"]]
    assert 10 * waits[2] < min(waits[:2] + waits[3:])


@each_style
def test_a_slow_host_is_named_by_its_span(summarize, style):
    summary = summarize(GpuJob(slow_load_ns=25 * MS, **style).workers())
    assert story(summary) == [("straggler", [2], "load_batch", "unknown")]


def test_several_slow_kernels_are_named_by_the_span_that_launches_them(summarize):
    summary = summarize(GpuJob(slow_kernels={"scale": 2 * MS, "add": 2 * MS}).workers())
    assert story(summary) == [("straggler", [2], "optimizer", "compute")]


def test_loading_counts_only_while_the_gpu_is_idle(summarize):
    hidden = GpuJob(runs_ahead=True, load_ns=9 * MS, slow_load_ns=2 * MS)
    assert summarize(hidden.workers())["verdict"]["status"] == "healthy"
    exposed = summarize(GpuJob(load_ns=12 * MS).workers())
    assert story(exposed) == [("input_bound", [0, 1, 2, 3], "load_batch", "unknown")]


@pytest.mark.parametrize("ahead", [False, True])
def test_the_collectives_alone_give_the_rank_the_side_and_the_price(summarize, ahead):
    def judge(**fault):
        job = GpuJob(shows="collectives", runs_ahead=ahead, overlaps=False, **fault)
        return summarize(job.workers())

    assert judge()["verdict"]["status"] == "healthy"
    slow_gpu = judge(slow_kernels={GEMM: 2 * MS})
    assert story(slow_gpu) == [("straggler", [2], "step", "compute")]
    assert "on the GPU" in slow_gpu["findings"][0]["message"]
    assert slow_gpu["findings"][0]["cost_ns_per_step"] == pytest.approx(8 * MS, rel=0.15)
    slow_host = judge(slow_load_ns=25 * MS)
    assert story(slow_host) == [("straggler", [2], "load_batch", "unknown")]
    lost_ns = slow_host["verdict"]["mean_step_ns"] - judge()["verdict"]["mean_step_ns"]
    assert slow_host["findings"][0]["cost_ns_per_step"] == pytest.approx(lost_ns, rel=0.15)


def test_with_no_gpu_time_only_a_host_can_be_blamed(summarize):
    for fault in [{}, {"slow_kernels": {GEMM: 2 * MS}}]:
        summary = summarize(GpuJob(shows="nothing", **fault).workers())
        assert (summary["verdict"]["status"], summary["findings"]) == ("undecided", [])
        assert "--gpu" in summary["verdict"]["caveats"][0]
    summary = summarize(GpuJob(shows="nothing", slow_load_ns=25 * MS).workers())
    assert story(summary) == [("straggler", [2], "load_batch", "unknown")]


@pytest.mark.parametrize("shows", ["kernels", "collectives"])
def test_a_gpu_is_throttled_only_for_a_reason_that_its_peers_lack(summarize, shows):
    idle, power_cap, heat = 0x1, 0x4, 0x20

    def cause(others, culprit):
        throttles = dict.fromkeys(range(4), others) | {2: culprit}
        job = GpuJob(shows=shows, throttles=throttles, slow_kernels={GEMM: 2 * MS})
        return summarize(job.workers())["findings"][0]["cause"]

    assert cause(power_cap, power_cap | heat) == "throttled"
    assert cause(power_cap, power_cap) == cause(0, idle) == "compute"


def test_the_gate_has_each_kernel_by_step(summarize):
    ops = {op["name"]: op for op in summarize(GpuJob().workers())["per_step"]["ops"]}
    assert ops[GEMM]["self_ns"] == pytest.approx(12 * MS, rel=0.02)
    assert (ops[GEMM]["collective"], ops[NCCL]["collective"]) == (False, True)


def import_samples(lab, pattern):
    files = sorted(SAMPLES.glob(pattern))
    if not files:
        pytest.skip(f"the traces of other tools are not in {SAMPLES}")
    return lab.run("import", *files, "-o", lab.output, "--json").json


def test_four_noisy_steps_from_kineto_show_the_rank_that_sleeps(lab):
    summary = import_samples(lab, "kineto_ddp_rank*")
    assert story(summary) == [("straggler", [1], "load_batch", "unknown")]
    assert summary["findings"][0]["cost_ns_per_step"] == pytest.approx(20 * MS, rel=0.2)


def test_two_steps_of_a_real_nccl_job_blame_nobody(lab):
    summary = import_samples(lab, "hta_gpu_rank*")
    assert (summary["verdict"]["status"], summary["verdict"]["steps"]) == ("undecided", 2)
    gpus = [worker["gpus"][0] for worker in summary["workers"]]
    totals = [(gpu["kernels"], gpu["kernel_ns"]) for gpu in gpus]
    assert totals == [(1154, 606_519_000), (1104, 651_026_000)]
    assert all(0 < g["exposed_communication_ns"] < g["communication_ns"] for g in gpus)
    assert summary["kernels"][0]["launched_by"].startswith("nccl:")
