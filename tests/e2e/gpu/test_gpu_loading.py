"""Finding CUPTI, being refused by it, and leaving it as it was."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import wait_until

KERNEL = "kernel name=k start=100 end=200"


@pytest.fixture
def no_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    pytest.skip("this machine has an NVIDIA driver")


def test_cupti_is_loaded_only_by_a_capture_that_asks_for_it(lab, start_job):
    job = start_job()
    lab.capture([job.worker], "--sample", "--extended")
    assert job.worker.do("cupti") == ""
    capture = job.recording("--all")
    job.do("mark", KERNEL)
    assert capture.interrupt().counts["k"] == 1


def test_all_is_silent_and_loads_nothing_in_a_job_without_cuda(lab, start_with, place):
    place("lib/libcuda.so.1")
    job = start_with(LD_LIBRARY_PATH=str(place("lib/libcupti.so.12").parent))
    capture = lab.recording([job.worker], "--all")
    job.worker.do("span")
    result = capture.interrupt()
    assert result.column("unavailable") == [[]]
    assert job.source(result) == {"name": "gpu", "method": "none", "note": ""}
    assert str(lab.folder) not in Path(f"/proc/{job.worker.pid}/maps").read_text()


def test_all_beside_gpu_still_gives_the_reason(lab, start_with, no_driver):
    result = lab.capture([start_with().worker], "--all", "--gpu")
    assert "no NVIDIA driver" in result.err + result.out


@pytest.mark.parametrize(
    ("loaded", "wanted", "env"),
    [
        (
            ["odd place/libcupti-1a2b.so.12", "lib/libcudart.so.13"],
            "odd place/libcupti-1a2b.so.12",
            {},
        ),
        (["nvidia/cuda_runtime/lib/libcudart.so.12"], "nvidia/cuda_cupti/lib/libcupti.so.12", {}),
        (["cuda/lib64/libcudart.so.13.0.96"], "cuda/extras/CUPTI/lib64/libcupti.so.13", {}),
        (["other/libcublas.so.12"], "lib/libcupti.so.12", {}),
        ([], "lib/libcupti.so.12", {"STAND_IN_DRIVER": "12080"}),
        (["lib/libcudart.so.13"], "x/libcupti.so", {"NVTX_INJECTION64_PATH": "x/libcupti.so"}),
    ],
)
def test_the_processs_own_copy_comes_first_and_then_its_major_version(
    lab, start_with, place, loaded, wanted, env
):
    for name in {"lib/libcuda.so.1", "lib/libcupti.so.12", "lib/libcupti.so.13", wanted}:
        place(name)
    folder = str(lab.folder / "lib")
    job = start_with(
        *map(place, loaded), LD_LIBRARY_PATH=folder, STAND_IN_CUPTI="version is=26", **env
    )
    assert job.capture(KERNEL).counts["k"] == 1
    assert (lab.folder / job.worker.do("cupti")).resolve() == (lab.folder / wanted).resolve()


def test_a_library_that_does_not_load_is_named(lab, start_with, place):
    place("cuda/libcupti.so.12").write_text("not a library")
    job = start_with(place("cuda/libcuda.so.1"), place("cuda/libcudart.so.12"))
    probe = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcupti.so.12')"]
    if lab.spawn(probe).wait() == 0 or list(Path("/usr/local/cuda").glob("**/libcupti.so.12")):
        pytest.skip("this machine has CUDA 12's CUPTI")
    reason = job.refusal()
    assert "cannot load libcupti.so.12" in reason
    assert "cuda/libcupti.so.12: file too short" in reason
    place("cuda/libcupti.so.12")
    assert job.capture(KERNEL).code == 0


@pytest.mark.parametrize(
    ("command", "driver", "reason"),
    [
        ("version is=18", "13020", "only CUDA 12 and 13"),
        ("version is=140000", "14000", "only CUDA 12 and 13"),
        ("", "12080", "the driver only runs CUDA 12"),
        ("", "0", "stubs"),
    ],
)
def test_versions_that_do_not_fit_are_refused(start_job, command, driver, reason):
    assert reason in start_job(command, STAND_IN_DRIVER=driver).refusal()


def test_a_failure_at_each_step_is_undone_and_the_next_capture_works(start_job):
    job = start_job("fail name=cuptiGetVersion")
    assert "cuptiGetVersion failed" in job.refusal()
    calls = ["cuptiSubscribe", "cuptiGetThreadIdType", "cuptiSetThreadIdType"]
    calls += ["cuptiActivityRegisterTimestampCallback", "cuptiActivityRegisterCallbacks"]
    for call, after in [(call, 0) for call in calls] + [
        ("cuptiActivityEnable", n) for n in range(7)
    ]:
        job.do(f"fail name={call} after={after}")
        reason = job.refusal()
        assert call in reason
        assert "CUPTI_ERROR_STAND_IN (999)" in reason
        job.wait_until_released()
    assert job.capture(KERNEL).code == 0


@pytest.mark.parametrize("call", ["cuptiActivityDisable", "cuptiActivityGetNumDroppedRecords"])
def test_a_failure_after_the_start_is_reported(start_job, call):
    job = start_job()
    result = job.capture(KERNEL, f"fail name={call}")
    assert (result.code, result.counts["k"]) == (3, 1)
    assert job.source(result)["note"] == "calls to CUPTI that failed: 1"


def test_another_profiler_is_left_alone(start_job):
    job = start_job("subscriber is=1")
    assert "another subscriber" in job.refusal()
    state = job.do()
    assert (state["subscribed"], state["kinds"], state["forced_flushes"]) == (1, 0, 0)

    job.do("subscriber is=0")
    result = job.capture(KERNEL, "take_over")
    assert result.code == 3
    assert "took CUPTI over" in job.source(result)["note"]
    assert job.do()["traces_kernels"]

    assert "is tracing with CUPTI" in job.refusal()
    state = job.do()
    assert (state["subscribed"], state["traces_kernels"], state["now"]) == (0, 1, 1)


# As in a CUPTI that cannot list its enabled activities.
CANNOT_LIST = "fail name=cuptiActivityGetEnabledKinds"


def test_a_torch_profiler_that_runs_first_keeps_cupti_and_a_later_capture_works(start_job):
    job = start_job()
    job.worker.do("torch_profiler starts")
    assert "is tracing with CUPTI" in job.refusal()
    assert job.worker.do("cupti") == ""
    job.worker.do("torch_profiler stops")
    assert job.capture(KERNEL).code == 0


def test_a_torch_profiler_that_starts_in_a_capture_finds_cupti_free(start_job):
    job = start_job()
    capture = job.recording()
    job.do("mark", KERNEL)
    job.worker.do("torch_profiler starts")
    state = job.do()
    assert [state[key] for key in ("subscribed", "kinds", "thread_ids", "lent_bytes")] == [0] * 4
    before = job.do("subscriber is=1", "take_over")
    result = capture.interrupt()
    assert (result.code, result.counts["k"]) == (3, 1)
    assert "took CUPTI over" in job.source(result)["note"]
    assert job.do() == before


def test_a_profiler_that_nothing_reports_is_known_by_its_clock(start_with, place):
    libraries = ["libcuda.so.1", "libcudart.so.12", "libcupti.so.12"]
    job = start_with(*map(place, libraries), STAND_IN_CUPTI="version is=26")
    before = job.do("take_over", CANNOT_LIST)
    assert "cannot say whether it still does" in job.refusal()
    assert job.do() == before
    job.do(CANNOT_LIST)
    job.worker.do("torch_profiler stops")
    assert job.capture(KERNEL).counts["k"] == 1


def test_cuptis_clock_is_set_once_and_is_the_wall_clock_between_captures(start_job):
    job = start_job()
    job.capture(KERNEL)
    assert time.time_ns() <= job.do()["now"] <= time.time_ns()
    job.do("fail name=cuptiActivityRegisterTimestampCallback")
    assert job.capture(KERNEL).code == 0


def test_a_short_capture_waits_for_a_slow_start_of_cupti(start_job):
    job = start_job("hang name=cuptiSubscribe")
    capture = job.lab.start_capture([job.worker], "--gpu", "--duration", 1)
    wait_until(lambda: job.worker.do("cupti") and job.do()["hanging"], "CUPTI is starting")
    time.sleep(0.8)
    job.do("hang")
    source = job.source(capture.wait())
    assert (source["method"], source["note"]) == ("cupti", "")


def test_a_hung_driver_holds_up_neither_the_capture_nor_the_next_nor_the_exit(start_job):
    job = start_job()
    result = job.capture("hang name=cuptiActivityFlushAll")
    assert result.code == 3
    assert "stopped answering" in job.source(result)["note"]
    job.lab.output.unlink()
    capture = job.lab.recording([job.worker], "--gpu")
    wait_until(job.has_started, "the window is open")
    job.do("hang")

    def traces():
        return job.do()["kinds"] == 7 and job.do("mark", KERNEL, "hold", "release") and job.events()

    wait_until(traces, "CUPTI traces, though late")
    result = capture.interrupt()
    assert (result.code, result.counts["command"] > 0) == (3, True)
    assert "slow to start" in job.source(result)["note"]
    job.wait_until_released()

    capture = job.recording()
    job.do("hang name=cuptiActivityFlushAll")
    wait_until(lambda: job.do()["hanging"], "the flush hangs")
    job.worker.send("exit")
    assert job.worker.wait().code == 7
    capture.wait()


@pytest.mark.parametrize("major", [12, 13])
def test_the_job_may_fork_and_exit_during_a_capture(start_job, fork_safe_malloc, major):
    job = start_job(major=major)
    capture = job.recording()
    job.do("mark", KERNEL, "hold")
    assert job.worker.do("fork") == "0"
    job.worker.send("exit")
    ended = job.worker.wait()
    assert (ended.code, ended.err) == (7, "")
    assert capture.wait().counts["k"] == 1


def real_cupti(folder):
    path = Path(folder, "libcupti.so.13")
    if not path.exists():
        pytest.skip(f"there is no {path}")
    return path


def test_the_real_cupti_with_no_driver(start_with, no_driver):
    """The toolchain's is 13.2, whose cuptiSubscribe would overflow the stack."""
    job = start_with(real_cupti(Path(sys.prefix, "lib")))
    for _ in range(2):
        assert "there is no NVIDIA driver" in job.refusal()
    assert job.worker.wait().code == 0


def test_the_real_cupti_refuses_a_driver_that_is_none(start_with, place, no_driver):
    path = real_cupti(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64"))
    ask = "import ctypes as c, sys; v = c.c_uint(); c.CDLL(sys.argv[1]).cuptiGetVersion(c.byref(v))"
    probe = subprocess.run([sys.executable, "-c", f"{ask}; sys.exit(v.value // 100 != 1300)", path])
    if probe.returncode != 0:
        pytest.skip("only CUPTI 13.0 is known to survive this")
    job = start_with(path, place("lib/libcuda.so.1"))
    assert "cuptiSubscribe returned CUPTI_ERROR_UNKNOWN (999)" in job.refusal()
    assert job.worker.wait().code == 0
