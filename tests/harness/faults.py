"""What live tests do to a job from outside it, and how they take a verdict on it."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from harness.processes import Lab, Result

without_sanitizer = pytest.mark.skipif(
    bool(os.environ.get("PROFCTL_TEST_SANITIZER")),
    reason="it is long, and other tests run the same code under the sanitizer",
)

# The start of a command line for a rank. Linux may share the cores out by session first, and then a
# hog in the same session would slow every rank.
OWN_SESSION = ["setsid"]

# The start of a command line whose program gets EPERM from perf_event_open, as in a container.
WITHOUT_PERF = [
    sys.executable,
    "-c",
    """
import ctypes, os, struct, sys
LOAD, JUMP_IF_EQUAL, RETURN, PERF_EVENT_OPEN, EPERM, ALLOW = 32, 21, 6, 298, 0x50001, 0x7FFF0000
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
rules = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, PERF_EVENT_OPEN)]
rules += [(RETURN, 0, 0, EPERM), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
program = struct.pack("HP", len(rules), ctypes.addressof(code))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
assert prctl(NO_NEW_PRIVS, long(1), long(0), long(0), long(0)) == 0
assert prctl(SET_SECCOMP, long(FILTER), program) == 0
os.execv(sys.argv[1], sys.argv[1:])
""",
]


def _pin(thread: int, core: int) -> None:
    os.sched_setaffinity(thread, {core})
    # Where that is allowed, the machine's other work then hardly disturbs the job.
    with contextlib.suppress(OSError):
        for each in os.listdir(f"/proc/{thread}/task"):
            os.setpriority(os.PRIO_PROCESS, int(each), -15)
        session = Path(f"/proc/{thread}/autogroup")
        if session.exists() and os.getsid(thread) != os.getsid(0):
            session.write_text("-15")


def place(threads: Sequence[int], culprit: int) -> None:
    """Gives the culprit's training thread one core, and the other ranks' another."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("on one core, a fault in one rank would slow them all")
    for rank, thread in enumerate(threads):
        _pin(thread, cores[-1] if rank == culprit else cores[0])


@contextlib.contextmanager
def hogging(lab: Lab, thread: int) -> Iterator[None]:
    """Leaves a thread that has been placed a sixth of its core."""
    (core,) = os.sched_getaffinity(thread)
    spin = ["sh", "-c", f"while kill -0 {os.getpid()}; do :; done"]  # It cannot outlive the test.
    hogs = [lab.spawn(spin, start_new_session=True) for _ in range(5)]
    try:
        for hog in hogs:
            _pin(hog.pid, core)
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def delivered(result: Result) -> Result:
    """A pause can make a capture partial, but cannot make it fail."""
    assert result.code in (0, 3), result.err
    return result


def first_finding(result: Result) -> Any:
    assert result.code == 0, result.err
    assert result.json["findings"], result.json["verdict"]
    return result.json["findings"][0]


def blame(result: Result) -> tuple[list[int], str, str]:
    """The first finding's ranks, span and cause."""
    finding = first_finding(result)
    return finding["ranks"], finding["where"], finding["cause"]
