"""A worker writes a dump at a fatal signal, and then dies as it would have."""

import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP

import pytest

from harness import read_events, wait_until

faults = pytest.mark.skipif(
    bool(os.environ.get("PROFCTL_TEST_SANITIZER")),
    reason="the sanitizer has its own malloc, and its own handlers for faults",
)


def end(job, command):
    job.send(command)
    return job.wait()


def only_dump(lab, folder, code=0):
    (path,) = folder.iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    summary = lab.run("summary", "--json", path)
    assert summary.code == code, summary.err
    assert summary.counts["work"] == 10
    return summary


@pytest.mark.parametrize(
    "number",
    [
        *(SIGTERM, SIGQUIT, SIGABRT),
        *(pytest.param(each, marks=faults) for each in (SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP)),
    ],
)
def test_dumps_and_dies_of_the_signal(lab, folder, start, number):
    job = start(rank=3)
    job.signal(number)
    ended = job.wait()
    assert (ended.code, ended.out, ended.err) == (-number, "", "")
    assert only_dump(lab, folder).column("signal") == [number]
    assert re.fullmatch(rf"rank3-[\w-]+-pid{job.pid}-\d+-1\.pctl", next(folder.iterdir()).name)


@faults
def test_a_crash_shows_the_open_span_and_the_stack(lab, folder, start):
    assert end(start(), "crash").code == -SIGSEGV
    (path,) = folder.iterdir()
    assert [event.name for event in read_events(lab, path) if event.cut] == ["doomed"]
    assert b"CrashHere" in path.read_bytes()


@faults
@pytest.mark.parametrize("command", ["overflow", "crash_twice"])
def test_hard_crashes_leave_one_dump(lab, folder, start, command):
    assert end(start(), command).code == -SIGSEGV
    assert only_dump(lab, folder).column("signal") == [SIGSEGV]


@faults
def test_an_abort_inside_malloc_leaves_the_bare_ring(lab, folder, start):
    job = start(MALLOC_ARENA_MAX="1")
    # That makes the steps reach the ring.
    assert lab.snapshot([job]).code == 0
    assert end(job, "abort_inside_malloc").code == -SIGABRT
    summary = only_dump(lab, folder, code=3)
    assert "the agent was stuck" in summary.err
    assert (summary.column("rank"), summary.column("signal")) == ([0], [SIGABRT])


@faults
@pytest.mark.parametrize("thread", ["profctl-dump", "profctl-drain"])
def test_a_fault_on_one_of_the_agents_threads(lab, folder, start, thread):
    job = start()
    assert lab.snapshot([job]).code == 0
    assert end(job, f"signal_thread {SIGSEGV:d} {thread}").code == -SIGSEGV
    (path,) = folder.iterdir()
    assert lab.run("summary", "--json", path).counts["work"] == 10


@faults
def test_the_jobs_handler_gets_what_it_would_have(lab, folder, start):
    install = f"handle {SIGSEGV:d} report"
    plain = end(start(install, PROFCTL_DUMP_DIR=""), "crash")
    assert (plain.code, plain.out) == (-SIGSEGV, "110\n")
    assert end(start(install), "crash") == plain
    only_dump(lab, folder)


def test_a_job_that_survives_dumps_three_times_at_most(folder, start):
    job = start(f"handle {SIGTERM:d} count")
    for _ in range(10):
        job.do(f"raise {SIGTERM:d}")
    assert job.do("handled") == "10"
    assert job.wait().code == 0
    assert len(list(folder.iterdir())) == 3


@faults
def test_routine_faults_do_not_use_up_the_last_dump(folder, start):
    job = start(f"handle {SIGSEGV:d} repair")
    job.do("fault 10000")
    assert job.do("handled") == "10000"
    before = set(folder.iterdir())
    assert len(before) == 3
    assert end(job, "crash").code == -SIGSEGV
    (last,) = set(folder.iterdir()) - before
    assert b"CrashHere" in last.read_bytes()


def install_later(job, handler):
    """Returns once the agent is in front of it."""
    own = job.do(f"handle {SIGTERM:d} {handler}")
    wait_until(lambda: job.do(f"handler {SIGTERM:d}") != own, "the agent has the signal again")


def test_a_later_handler_that_calls_the_one_before_it(lab, folder, start):
    job = start()
    install_later(job, "pass_on")
    job.do(f"raise {SIGTERM:d}")
    assert job.do("handled") == "1"
    assert job.wait().code == 0
    only_dump(lab, folder)


def test_a_later_handler_that_is_taken_away_again(lab, folder, start):
    job = start()
    install_later(job, "count")
    job.do(f"put_back {SIGTERM:d}")
    assert end(job, f"raise {SIGTERM:d}").code == -SIGTERM
    only_dump(lab, folder)


def test_an_ignored_signal_stays_ignored(folder, start):
    job = start(f"ignore {SIGTERM:d}")
    job.signal(SIGTERM)
    assert job.do(f"handler {SIGTERM:d}") == "1"
    assert job.wait().code == 0
    assert not list(folder.iterdir())


def test_closing_the_server_puts_the_handlers_back(folder, start):
    job = start()
    assert job.do(f"handler {SIGTERM:d}") != "0"
    job.do("close")
    assert job.do(f"handler {SIGTERM:d}") == "0"
    assert end(job, f"raise {SIGTERM:d}").code == -SIGTERM
    assert not list(folder.iterdir())


@faults
def test_a_forked_child_dies_without_a_dump(folder, start):
    assert start().do("crash_in_child") == f"{SIGSEGV:d}"
    assert not list(folder.iterdir())


@faults
def test_process_one_ignores_sigterm_and_dies_of_a_fault(lab, folder, start):
    under = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*under, "true"], check=False).returncode:
        pytest.skip("needs a PID namespace")
    job = start(under=under)
    assert job.do(f"handler {SIGTERM:d}") == "0"
    assert end(job, "crash").code == -SIGSEGV
    assert only_dump(lab, folder).column("pid") == [1]


def test_a_relative_folder_is_made_and_outlasts_a_chdir(lab, start):
    job = start(PROFCTL_DUMP_DIR="deep/er")
    job.do("chdir")
    assert end(job, "abort").code == -SIGABRT
    only_dump(lab, lab.folder / "deep/er")


def test_a_folder_that_cannot_be_made_is_an_error(lab, start):
    (lab.folder / "file").touch()
    job = start(PROFCTL_DUMP_DIR="file/dumps")
    assert "cannot write dumps in file/dumps: Not a directory" in job.greeting
    assert job.wait().code == 0


def test_a_dump_that_does_not_fit_leaves_only_a_message(folder, start):
    job = start()
    job.do("limit_files 100")
    ended = end(job, f"raise {SIGTERM:d}")
    assert (ended.code, ended.out) == (-SIGTERM, "")
    assert re.search(r"cannot write \S+\.pctl: it is past the limit", ended.err)
    assert not list(folder.iterdir())


def test_a_name_that_is_taken_is_not_overwritten(folder, start):
    job = start()
    name = f"rank0-{re.sub(r'[^A-Za-z0-9-]', '_', socket.gethostname())}-pid{job.pid}"
    now = int(time.time())
    taken = {folder / f"{name}-{second}-1.pctl" for second in range(now, now + 120)}
    for path in taken:
        path.touch()
    assert end(job, "abort").code == -SIGABRT
    (new,) = set(folder.iterdir()) - taken
    assert new.name.endswith("-2.pctl")
    assert all(path.stat().st_size == 0 for path in taken)


@faults
def test_sigterm_still_ends_a_job_that_can_run_no_handler(lab, folder, start):
    job = start()
    assert job.do("wait_for_death") == "waiting"
    job.signal(SIGTERM)
    assert job.wait().code == -SIGTERM
    assert only_dump(lab, folder).column("signal") == [SIGTERM]


def test_a_handler_that_is_installed_again_does_not_call_itself(start):
    job = start(f"handle {SIGTERM:d} pass_on")
    job.do(f"handle {SIGTERM:d} pass_on")
    job.do(f"raise {SIGTERM:d}")
    assert job.do("handled") in ("1", "2")  # Twice if the agent has got in front again.


def test_a_thread_that_the_signal_woke_is_shown_as_blocked(lab, folder, start):
    job = start()
    state = Path(f"/proc/{job.pid}/syscall")
    wait_until(lambda: state.read_text().startswith("0 "), "it reads its input")
    job.signal(SIGTERM)
    job.process.wait()
    assert "read" in {each["system_call"] for each in only_dump(lab, folder).json["stacks"]}
