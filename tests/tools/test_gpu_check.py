"""The judgements of tools/gpu_check.py, and how it ends where it cannot run."""

import ctypes
import shutil
import subprocess
import sys

import pytest

from tools import gpu_check
from tools.gpu_checks import cuda_checks, rank_checks, torch_checks
from tools.gpu_checks.cuda_checks import BYTES, KERNELS, NODES, REPLAYS
from tools.gpu_checks.jobs import Event

EVENT_NS = [1_005_000] * KERNELS


def faithful_capture():
    shape = {"grid": "2,3,1", "block": "32,2,1", "launched_by": "inner_range"}
    events = [Event("span", "whole", 0, 100_100_000, "", {})]
    events += [Event("nvtx", "outer_range", 1, 9, "", {})]
    events += [Event("nvtx", "inner_range", 2, 3, "outer_range", {})]
    for i in range(KERNELS):
        name = "void spin<0>(long long)"
        events.append(Event("gpu_kernel", name, (i + 1) * 10**6, 10**6, "", dict(shape)))
    for name in ["Memset", "Memcpy HtoD", "Memcpy DtoH"]:
        args = {"bytes": BYTES, "launched_by": "launch_copies"}
        events.append(Event("gpu_copy", name, 60 * 10**6, 1, "", args))
    for i in range(NODES * REPLAYS):
        args = {"graph": 1, "correlation": i // NODES, "launched_by": "launch_graph"}
        events.append(Event("gpu_kernel", "void spin<1>(long long)", 10**8, 1, "", args))
    return events


def failed(checks):
    return [check.name for check in checks if not check.passed]


def test_a_faithful_capture_passes_and_an_empty_one_fails_every_check():
    assert failed(cuda_checks.judge_work(faithful_capture(), EVENT_NS)) == []
    assert not any(check.passed for check in cuda_checks.judge_work([], EVENT_NS))
    assert not any(check.passed for check in list(torch_checks.judge_torch([], []))[:3])


@pytest.mark.parametrize(
    ("spoil", "names"),
    [
        (lambda events: events.pop(3), ["kernel count", "kernel times against CUDA events"]),
        (lambda events: events[3].args.update(grid="6,1,1"), ["grid and block"]),
        (lambda events: events[3].args.pop("launched_by"), ["kernels' launch links"]),
        (lambda events: events[3 + KERNELS].args.update(bytes=1), ["copies and sets"]),
        (lambda events: events[-1].args.update(correlation=0), ["graph nodes in each launch"]),
        (lambda events: events[-1].args.update(launched_by="whole"), ["graphs' launch links"]),
        (lambda events: setattr(events[2], "parent", ""), ["NVTX"]),
        (lambda events: setattr(events[0], "duration_ns", 99_000_000), ["clock"]),
        (lambda events: setattr(events[0], "duration_ns", 200_000_000), ["clock"]),
    ],
)
def test_each_fault_fails_its_own_check(spoil, names):
    events = faithful_capture()
    spoil(events)
    assert failed(cuda_checks.judge_work(events, EVENT_NS)) == names


def test_times_may_have_a_few_outliers_but_no_bias():
    assert cuda_checks.judge_times([10**6] * 49 + [2 * 10**6], EVENT_NS).passed
    assert not cuda_checks.judge_times([900_000] * 50, EVENT_NS).passed


def test_speed_has_a_limit_during_and_a_tighter_one_after():
    assert failed(cuda_checks.judge_speed(100, 200, 110)) == []
    assert failed(cuda_checks.judge_speed(100, 400, 100)) == ["speed during a capture"]
    assert failed(cuda_checks.judge_speed(100, 200, 200)) == ["speed after a capture"]


def test_kernels_are_compared_with_torchs_by_name_count_and_time():
    ours = [Event("gpu_kernel", "f<g<int> >", 0, 1000, "", {"launched_by": "aten::mm"})] * 2
    assert failed(torch_checks.judge_torch(ours, [("f<g<int>>", 1020)] * 2)) == []
    counts, times = "kernel counts against torch.profiler", "kernel time against torch.profiler"
    assert failed(torch_checks.judge_torch(ours, [("f<g<int>>", 2000)])) == [counts]
    assert failed(torch_checks.judge_torch(ours, [("f<g<int>>", 1500)] * 2)) == [times]


def summary(status, *findings):
    keys = ["ranks", "cost_ns_per_step", "message", "hang"]
    verdict = {"status": status, "mean_step_ns": 100, "caveats": []}
    return {
        "verdict": verdict,
        "findings": [dict(zip(keys, each, strict=True)) for each in findings],
    }


def test_a_slow_rank_must_come_first_with_its_side_and_price():
    def passes(*findings):
        return rank_checks.judge_slow("", summary("slow", *findings), True, 30).passed

    right, innocent = ([1], 33, "on the GPU", None), ([0], 33, "on the GPU", None)
    assert passes(right)
    for wrong in [[], [innocent, right], [([1], 33, "", None)], [([1], 36, "on the GPU", None)]]:
        assert not passes(*wrong)


def test_a_healthy_job_must_be_decided_and_a_hang_must_be_the_culprits_alone():
    assert rank_checks.judge_healthy("", summary("slow", ([0], 9, "", None))).passed
    assert not rank_checks.judge_healthy("", summary("slow", ([0], 20, "", None))).passed
    assert not rank_checks.judge_healthy("", summary("undecided")).passed
    hang = {"kind": "never_arrived"}
    assert rank_checks.judge_hang("", summary("hung", ([1], 0, "", hang))).passed
    assert not rank_checks.judge_hang("", summary("hung", ([0, 1], 0, "", hang))).passed


def run(*flags):
    words = [sys.executable, "-I", gpu_check.__file__, *flags]
    return subprocess.run(words, capture_output=True, text=True)


def test_what_is_missing_is_named(installed, tmp_path):
    prefix = installed.command.parent.parent
    for flags, words in [
        (["--prefix", tmp_path], "has no bin/profctl"),
        (["--prefix", prefix, "--nvcc", tmp_path / "nvcc"], "give --nvcc"),
    ]:
        result = run(*flags)
        assert result.returncode == 2
        assert words in result.stderr


@pytest.mark.slow
def test_its_cuda_job_compiles_and_says_that_there_is_no_gpu(installed, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    try:
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("this machine has an NVIDIA driver; run tools/gpu_check.py itself")
    except OSError:
        pass
    result = run("--prefix", installed.command.parent.parent, "--cupti", tmp_path / "unused")
    assert "compiled the CUDA job" in result.stdout, result.stderr
    assert result.returncode == 2
    assert "cannot run: no usable GPU" in result.stderr
