"""What tests need in order not to depend on how fast the machine is."""

import os

import pytest

from harness.processes import LIMIT_S
from harness.repeats import measured

SANITIZED = bool(os.environ.get("PROFCTL_TEST_SANITIZER"))

# For a command that must be answered. A machine can be paused for longer than the default.
LONG_TIMEOUT = ("--timeout", LIMIT_S // 2)

only_waits = pytest.mark.skipif(
    SANITIZED, reason="it mostly waits, and shorter tests run the same code under the sanitizer"
)


def was_late(worker):
    """Whether a summary says that this worker missed the start of its window."""
    return worker["status"] == "timeout" and "missed that much" in worker["message"]


def assert_on_time(summary):
    """A pause of 0.2 s can make a worker late."""
    assert not any(map(was_late, summary["workers"]))


def punctual_capture(lab, workers, *flags):
    return measured(lambda: lab.capture(workers, *flags), lambda each: assert_on_time(each.json))
