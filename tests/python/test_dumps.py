"""Dumps beside Python's own signal handling."""

import os
import sys
from signal import SIGSEGV, SIGTERM

import pytest

from harness import wait_until

# The file that holds the C handler which the kernel would call.
HANDLER = """
import ctypes
def handler(number):
    action = (ctypes.c_size_t * 32)()
    ctypes.CDLL(None).sigaction(number, None, action)
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(ctypes.c_size_t(action[0]), info)
    return (info[0] or b"").decode()
"""


def prepare(python, setup, number, early):
    python.run(HANDLER)
    python.run("import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))")
    if early:
        python.run(setup)
    python.serve("dump_dir='dumps'")
    if not early:
        python.run(setup)
        look = f"result = handler({number:d})"
        wait_until(lambda: python.run(look).endswith("/libprofctl.so"), "the agent has it")
    python.run("with profctl.span('work'): pass")


def check_dump(installed, number):
    (path,) = (installed.folder / "dumps").iterdir()
    summary = installed.run("summary", "--json", path)
    assert (summary.code, summary.column("signal"), summary.counts["work"]) == (0, [number], 1)


@pytest.mark.parametrize("early", [True, False])
def test_a_python_handler_still_runs(installed, python, early):
    setup = "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))"
    prepare(python, setup, SIGTERM, early)
    python.send("signal.raise_signal(signal.SIGTERM)")
    assert python.wait().code == 7
    check_dump(installed, SIGTERM)


@pytest.mark.skipif(
    bool(os.environ.get("PROFCTL_TEST_SANITIZER")), reason="the sanitizer handles SIGSEGV itself"
)
@pytest.mark.parametrize("early", [True, False])
def test_faulthandler_still_prints(installed, python, early):
    prepare(python, "import faulthandler; faulthandler.enable()", SIGSEGV, early)
    python.send("ctypes.string_at(0)")
    ended = python.wait()
    assert ended.code == -SIGSEGV
    assert ended.err.count("Fatal Python error: Segmentation fault") == 1
    check_dump(installed, SIGSEGV)


def test_under_profctl_run(installed, package_env):
    code = """
import profctl, signal
with profctl.span("work"):
    pass
signal.signal(signal.SIGQUIT, signal.getsignal(signal.SIGQUIT))
signal.raise_signal(signal.SIGTERM)
"""
    env = package_env | {"PROFCTL_DUMP_DIR": "dumps", "PROFCTL_LISTEN": "127.0.0.1:0"}
    ended = installed.run("run", "--", sys.executable, "-c", code, env=env)
    assert ended.code == -SIGTERM, ended.err
    check_dump(installed, SIGTERM)
