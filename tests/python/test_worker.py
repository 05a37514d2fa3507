"""Serving, the in-process profile, and the interpreter's life."""

import json
import sys

import pytest

from e2e.timing import LONG_TIMEOUT
from harness import Interpreter, read_events


def test_importing_starts_nothing(python):
    assert python.run("""
        import os, sys, profctl
        result = [len(os.listdir("/proc/self/task")), "torch" in sys.modules]
        """) == [1, False]


def test_serving_again_gives_the_same_server_until_it_is_closed(installed, python):
    python.serve("job='j', role='r', rank=3, world_size=4")
    (worker,) = installed.run("status", "--json", *LONG_TIMEOUT, "-w", python.address).json[
        "workers"
    ]
    assert [worker[key] for key in ["job", "role", "rank", "world_size"]] == ["j", "r", 3, 4]
    assert python.run("server = profctl.serve(); result = server.port") == python.port
    assert python.run("server.close(); result = [bool(server), server.port]") == [False, 0]
    assert installed.run("status", "-w", python.address).code == 1
    assert installed.run("status", *LONG_TIMEOUT, "-w", python.serve().address).code == 0


def test_a_failure_to_serve_is_logged_and_the_job_goes_on(python):
    error = python.run("import profctl; server = profctl.serve('0.0.0.0:0'); result = server.error")
    assert "PROFCTL_TOKEN" in error
    ended = python.wait()
    assert (ended.code, ended.out, ended.err) == (0, "", error + "\n")


def test_the_controls_keep_a_profile_without_a_server(installed, python):
    totals = python.run("""
        import pathlib, profctl
        def work(name):
            with profctl.span(name): pass
        profctl.set_config(filename=pathlib.Path("out.pctl"), aggregate_stats=True, dump_period=0.5)
        work("before")
        profctl.set_state("run"); work("kept")
        profctl.pause(); work("paused")
        profctl.resume(); work("kept")
        profctl.set_state("stop"); work("after")
        result = profctl.dumps(format="json")
        profctl.dump()
        """)
    assert [event.name for event in read_events(installed) if event.kind == "span"] == ["kept"] * 2
    assert "kept" in json.dumps(json.loads(totals))
    with pytest.raises(AssertionError, match=r"profctl\.Error: .*no_such_key"):
        python.run("profctl.set_config(no_such_key=1)")


def test_an_exit_during_a_capture_keeps_its_code_and_its_events(installed, python):
    python.serve()
    capture = installed.recording([python], "--all")
    python.run("""
        import sys, threading
        def spin():
            while True:
                with profctl.span("daemon", n=1): [[] for _ in range(20000)]
        threading.Thread(target=spin, daemon=True).start()
        """)
    python.send("with profctl.span('last'): sys.exit(7)")
    ended, result = python.wait(), capture.wait()
    assert (ended.code, ended.err) == (7, "")
    assert (result.column("status"), result.counts["last"]) == (["lost"], 1)


def test_a_forked_child_runs_spans_exits_and_cannot_serve(installed, python):
    python.serve()
    capture = installed.recording([python])
    code = python.run("""
        import os, sys
        with profctl.span("parent"):
            pid = os.fork()
            if pid == 0:
                with profctl.step(), profctl.span("child"):
                    sys.exit(1 if profctl.serve() else 5)
        result = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        """)
    counts = capture.interrupt().counts
    assert (code, counts["parent"], "child" in counts) == (5, 1, False)


def test_num_steps_does_not_wait_for_a_launcher(installed, python, package_env):
    launcher = Interpreter(installed, sys.executable, package_env).serve()
    python.serve("rank=0").run("""
        import threading
        def train():
            while True:
                with profctl.step(): threading.Event().wait(0.005)
        threading.Thread(target=train, daemon=True).start()
        """)
    result = installed.capture([launcher, python], "--num-steps", 3, "--duration", 30)
    assert (result.code, sorted(result.column("steps"))) == (0, [0, 3])
