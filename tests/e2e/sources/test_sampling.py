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


@pytest.mark.parametrize("job", ["perf", "perf_nobody"], indirect=True)
def test_a_known_split_is_measured_with_whole_stacks_in_the_right_spans(job):
    shares = {"Seventy": 70, "Twenty": 20, "Ten": 10}
    spent_ns = Counter()
    results = []

    # A pause of the machine can skew one round. A second dilutes that, but not a bias.
    def sums_are_right():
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


@pytest.mark.parametrize("job", ["forbidden", "forbidden_nobody"], indirect=True)
def test_without_perf_events_a_known_split_is_measured_by_span(job):
    def is_right():
        capture = job.recording(*FAST)
        job.do("split")
        capture.interrupt()
        spent_ns = Counter()
        for frames, row in stacks(job):
            assert frames == ["[incomplete]"]
            spent_ns[row["parent"]] += row["args"]["duration_ns"]
        print(spent_ns)
        return [spent_ns["seventy"], spent_ns["thirty"]] == pytest.approx([7e8, 3e8], abs=5e7)

    assert_measured(is_right, "the shares are within 5 points")


def test_it_says_which_method_it_used_and_why(job):
    result = job.lab.capture([job.worker], "--sample")
    source = job.source(result, "sample")
    assert source["method"] == ("cpu_clocks" if job.forbidden else "perf_events")
    if job.forbidden:
        assert re.search("not available .*perf_event_open.* no native frames", source["note"])
        assert source["note"] in " ".join(job.lab.run("summary", job.lab.output).out.split())


def test_a_filter_is_trusted_on_an_old_kernel_only_if_the_user_says_so(start_job):
    for trust, method in ("0", "cpu_clocks"), ("1", "perf_events"):
        job = start_job("harmless", under=["setarch", "--uname-2.6"], PROFCTL_TRUST_SECCOMP=trust)
        source = job.source(job.lab.capture([job.worker], "--sample"), "sample")
        assert source["method"] == method
        assert ("PROFCTL_TRUST_SECCOMP" in (source["note"] or "")) == (trust == "0")


def test_a_killing_filter_that_comes_during_a_capture_is_not_provoked(start_job):
    job = start_job()
    capture = job.recording(*FAST)
    job.do("spin")
    job.do("restrict kill")
    job.do("new_thread")
    assert capture.interrupt().column("samples")[0] > 0
    assert job.worker.wait() == Result(0, "", "")


@pytest.mark.parametrize("load", ["fiber", "sigwait", "reset_handlers"])
def test_no_signal_reaches_the_job_from_samples_or_snapshots(start_job, load):
    if load == "fiber" and os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a sanitizer needs a larger stack")
    job = start_job("refuse")
    capture = job.recording(*FAST)
    snapshot = job.lab.start("snapshot", "--workers", job.worker.address, "-o", "now.pctl")
    for _ in range(3):
        assert job.do(load) == "unharmed"
    assert snapshot.wait().code == 0
    assert capture.interrupt().column("samples")[0] > 0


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
        return "load" in threads if job.forbidden else new

    wait_until(samples_one, "a new thread is sampled")


def test_it_survives_loops_of_throw_dlopen_malloc_and_fork(job):
    if os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a sanitizer's own locks do not survive fork beside these loops")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        library = shutil.copy(job.lab.bin / "tests/agent/sources/first.so", folder)
        unseen = {"profctl::testing::Allocate()", "In_first"}
        if job.forbidden:
            unseen = {"[incomplete]"}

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


def test_nothing_is_left_behind_and_the_job_may_exit_while_sampled(job):
    for _ in range(3):
        capture = job.recording(*FAST)
        job.worker.send("spin")
        capture.interrupt()
        job.worker.answer()
    proc = Path(f"/proc/{job.worker.pid}")
    wait_until(lambda: "perf_event" not in (proc / "maps").read_text(), "the rings are gone")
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
