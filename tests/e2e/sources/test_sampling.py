"""--sample: what it measures, and each way in which samplers have harmed their hosts."""

import os
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from harness import Result, wait_until
from harness.repeats import assert_measured

pytestmark = pytest.mark.serial

FAST = ("--sample-hz", 1000)


def stacks(job):
    return [(row["name"].split("\n"), row) for row in job.rows("sample")]


def test_a_known_split_is_measured_with_whole_stacks_in_the_right_spans(job):
    shares = {"Seventy": 70, "Twenty": 20, "Ten": 10}
    spent_ns = Counter()
    results = []

    # A pause of the machine can skew one round. A second dilutes that, but not a bias.
    def sums_are_right():
        # Timers give only one sample in a kernel tick, which is still 250 on most kernels.
        capture = job.recording(*FAST)
        job.do("split")
        results.append(capture.interrupt())
        samples = stacks(job)
        assert results[-1].column("samples") == [len(samples)]
        for frames, row in samples:
            spent_ns["all"] += row["args"]["duration_ns"]
            for name in shares:
                if (function := f"profctl::testing::{name}()") in frames:
                    spent_ns[name] += row["args"]["duration_ns"]
                    assert frames[frames.index(function) + 1] == "profctl::testing::Split()"
                    assert "main" in frames
                    assert frames[-1] == "_start"
                    assert row["parent"] == ("seventy" if name == "Seventy" else "thirty")
        print(f"after {len(results)} rounds: {spent_ns}")
        return spent_ns["all"] == pytest.approx(len(results) * 1e9, rel=0.25) and all(
            100 * spent_ns[name] / spent_ns["all"] == pytest.approx(share, abs=5)
            for name, share in shares.items()
        )

    assert_measured(sums_are_right, "the shares are within 5 points")
    assert "profctl::testing::Seventy()" in [each.json["functions"][0]["name"] for each in results]


def test_it_says_which_method_it_used_and_why(job):
    result = job.lab.capture([job.worker], "--sample")
    source = job.source(result, "sample")
    assert source["method"] == ("cpu_timers" if job.forbidden else "perf_events")
    if job.forbidden:
        assert re.search("perf events are not available .*perf_event_open.* timers", source["note"])
        assert source["note"] in " ".join(job.lab.run("summary", job.lab.output).out.split())


def test_new_threads_are_sampled_and_the_agents_own_are_not(job):
    # A drain that is held up can miss a thread's whole life.
    def samples_one():
        capture = job.recording(*FAST)
        job.do("new_thread")
        capture.interrupt()
        samples = stacks(job)
        threads = " ".join({row["thread"] for _, row in samples})
        assert not re.search("profctl|grpc|event_engine|lifeguard", threads)
        new = [frames for frames, _ in samples if "profctl::testing::OnNewThread()" in frames]
        assert all(frames[-1] != "[incomplete]" for frames in new)
        return new

    wait_until(samples_one, "a new thread is sampled")


def test_it_survives_loops_of_throw_dlopen_malloc_and_fork(job):
    if os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a sanitizer's own locks do not survive fork beside these loops")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        library = shutil.copy(job.lab.bin / "tests/agent/sources/first.so", folder)
        unseen = {"profctl::testing::Allocate()", "In_first"}

        # The library's function gets its name only if it is loaded when the sampler looks.
        def stress():
            capture = job.recording(*FAST)
            assert job.do(f"stress {library}") == "survived"
            assert capture.interrupt().column("status") == ["ok"]
            job.worker.wait_recording(False)
            unseen.difference_update(frame for frames, _ in stacks(job) for frame in frames)
            return not unseen

        wait_until(stress, "the loops have been sampled")
    assert job.worker.wait() == Result(0, "", "")


def test_it_interrupts_no_system_call(job):
    if job.forbidden and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 10):
        pytest.skip("before Linux 5.10 a CPU-time timer can fire inside a system call")
    capture = job.recording(*FAST)
    assert job.do("interruptions") == "0"
    job.do("spin")
    assert capture.interrupt().column("samples")[0] > 0


def test_the_jobs_own_handlers_and_sigprof_work_during_and_after(job):
    job.do("take_signals")
    capture = job.recording(*FAST)
    assert job.do("signals_work") == "yes"
    job.do("spin")
    assert capture.interrupt().column("samples")[0] > 0
    assert job.do("signals_work") == "yes"


def test_no_late_signal_kills_the_job_and_nothing_is_left_behind(job):
    for _ in range(3):
        capture = job.recording(*FAST)
        job.worker.send("spin")
        capture.interrupt()
        job.worker.answer()
    proc = Path(f"/proc/{job.worker.pid}")
    timers = proc / "timers"
    wait_until(lambda: "perf_event" not in (proc / "maps").read_text(), "the rings are gone")
    wait_until(lambda: not timers.exists() or not timers.read_text(), "the timers are gone")
    job.recording(*FAST)
    job.worker.send("exit_while_spinning")
    assert job.worker.wait() == Result(7, "", "")


def test_idle_threads_are_neither_woken_nor_sampled(job):
    job.do("sleepers 200")
    capture = job.recording("--sample")
    job.do("spin")
    job.do("spin")
    capture.interrupt()
    threads = [row["thread"] for row in job.rows("sample", "off_cpu")]
    assert threads
    assert not [name for name in threads if "sleeper" in name]
    # Once for its own wait, and at most twice for a page fault.
    assert int(job.do("wake")) <= 3
