"""The agent in someone else's process: forks, exits, signals, the environment, libraries."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import Result, wait_until

CLEAN = Result(0, "", "")
# The numbers of system calls, as /proc gives them.
PAUSE, SLEEPS = "34", ("35", "230")


@pytest.mark.usefixtures("fork_safe_malloc")
def test_children_forked_in_any_phase_run_and_exit_and_keep_no_socket(lab):
    worker = lab.worker(0)
    worker.do("steps 500 0")
    assert worker.do("fork") == "0"
    for _ in range(3):
        capture = lab.start_capture([worker], "--num-steps", 200)
        while capture.process.poll() is None:
            assert worker.do("fork") == "0"
        result = capture.wait()
        assert result.code == 0
        assert "in_child" not in result.counts
    assert worker.wait() == CLEAN


def test_a_child_that_outlives_its_parent_holds_neither_port_nor_connection(lab, new_host):
    host = new_host()
    parent = lab.worker(0, listen=host)
    capture = lab.recording([parent], "--timeout", "1h")
    parent.do("spans 1")
    lab.wait_for_spans([1])
    child = int(parent.do("fork_and_linger"))
    try:
        call = Path(f"/proc/{child}/syscall")
        wait_until(lambda: call.read_text().split()[0] == PAUSE, "the child has run")
        parent.kill()
        assert capture.wait().column("status") == ["lost"]
        assert lab.worker(1, listen=host).port == 7470
    finally:
        os.kill(child, signal.SIGKILL)


def reach(phase, lab, worker):
    if phase == "idle":
        return None
    capture = lab.start_capture([worker])
    if phase != "connecting":
        worker.wait_recording()
    if phase == "stalled":
        capture.freeze()
        worker.do("heavy 20000")
    if phase in ("stopping", "after"):
        capture.signal(signal.SIGINT)
    if phase == "after":
        capture.wait()
    return capture


@pytest.mark.parametrize(
    "phase", ["idle", "connecting", "recording", "stalled", "stopping", "after"]
)
@pytest.mark.parametrize(
    ("commands", "code"),
    [([], 0), (["exit 7"], 7), (["exit_on_thread 9"], 9), (["leak_server", "exit_on_thread 5"], 5)],
    ids=["return", "exit", "exit_on_thread", "unclosed"],
)
def test_the_jobs_exit_code_is_its_own_in_every_phase(lab, phase, commands, code):
    worker = lab.worker(0)
    worker.do("churn")
    worker.do("steps 500 0")
    capture = reach(phase, lab, worker)
    for command in commands[:-1]:
        worker.do(command)
    for command in commands[-1:]:
        worker.send(command)
    assert worker.wait() == Result(code, "", "")
    if phase in ("connecting", "recording", "stopping"):
        assert capture.wait().code in (0, 1, 3)


def test_a_client_that_connects_and_says_nothing_does_not_hold_up_the_exit(lab):
    worker = lab.worker(0)
    before = len(worker.descriptors())
    with socket.create_connection(("127.0.0.1", worker.port)):
        wait_until(lambda: len(worker.descriptors()) > before, "it has the connection")
        assert worker.wait() == CLEAN


def test_a_server_can_be_closed_and_opened_again(lab):
    worker = lab.worker(0)
    worker.do("close")
    assert lab.capture([worker]).column("status") == ["unreachable"]
    assert worker.do(f"serve {worker.address}") == str(worker.port)
    capture = lab.recording([worker])
    worker.do("spans 3")
    assert capture.interrupt().counts == {"work": 3}


def test_no_background_thread_reads_the_environment(lab):
    worker = lab.worker(0)
    worker.do("steps 500 0")
    assert lab.capture([worker], "--num-steps", 3, "--duration", 60).code == 0
    with socket.create_connection(("127.0.0.1", worker.port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n" * 10)
        while stranger.recv(4096):
            pass
    worker.do("close")
    assert worker.do("read_in_background") == ""
    worker.do("read_time_zone_on_thread")
    assert worker.do("read_in_background") != ""  # So a library's reads would have been seen.


def test_the_agents_threads_never_take_the_jobs_signals(lab):
    worker = lab.worker(0)
    lab.recording([worker])
    assert worker.do("own_signal") == "received"


def test_a_library_may_be_unloaded_during_a_capture(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    for _ in range(20):
        assert worker.do(f"plugin {lab.bin / 'tests/e2e/plugin.so'}") == "unloaded"
    assert capture.interrupt().counts == {"in_plugin": 20}


def test_starting_and_stopping_need_nothing_of_the_jobs_threads(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("threads 4 100 stay")
    wait_until(lambda: len(parked_threads(worker)) == 4, "the threads have blocked")
    threads = parked_threads(worker)
    before = [switches(thread) for thread in threads]

    assert capture.interrupt().counts == {"thread": 4, "work": 400}
    assert lab.capture([worker]).counts == {"thread": 4}
    assert [switches(thread) for thread in threads] == before


def parked_threads(worker):
    def parked(thread):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            # Unlike its state, this shows only once the thread has left the CPU.
            call = (thread / "syscall").read_text().split()[0]
            return call in SLEEPS and (thread / "comm").read_text() == "parked\n"

    return list(filter(parked, Path(f"/proc/{worker.pid}/task").iterdir()))


def switches(thread):
    return [line for line in (thread / "status").read_text().splitlines() if "ctxt" in line]


def test_with_too_few_descriptors_the_job_gets_an_error(lab):
    worker = lab.worker(0, under=["prlimit", "--nofile=8"])
    assert "Too many open files" in worker.greeting
    assert worker.wait() == CLEAN
