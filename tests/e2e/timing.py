"""What tests need in order not to depend on how fast the machine is."""

import os

import pytest

from harness import wait_until
from harness.processes import LIMIT_S

SANITIZED = bool(os.environ.get("PROFCTL_TEST_SANITIZER"))

# For a command that must be answered. A machine can be paused for longer than the default.
PATIENT = ("--timeout", LIMIT_S // 2)

only_waits = pytest.mark.skipif(
    SANITIZED, reason="it mostly waits, and shorter tests run the same code under the sanitizer"
)


def was_late(worker):
    """Whether a summary says that this worker missed the start of its window."""
    return worker["status"] == "timeout" and "missed that much" in worker["message"]


def punctual_capture(lab, workers, *flags):
    """The first timed capture that no worker was late for. A pause of 0.2 s can make one late."""
    results = []

    def is_punctual():
        results.append(lab.capture(workers, *flags))
        return not any(map(was_late, results[-1].json["workers"]))

    wait_until(is_punctual, "every worker starts on time")
    return results[-1]
