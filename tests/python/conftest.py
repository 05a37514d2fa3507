import sys

import pytest

from harness import Interpreter, read_events


@pytest.fixture
def python(installed, package_env):
    """An interpreter that has imported nothing yet."""
    return Interpreter(installed, sys.executable, package_env)


@pytest.fixture
def record(installed, python):
    """Gives the events of a capture around some code."""
    python.serve()

    def record(code, *flags):
        capture = installed.recording([python], *flags)
        python.run(code)
        result = capture.interrupt()
        assert result.code == 0, result.err
        python.wait_recording(False)
        return [event for event in read_events(installed) if event.kind != "off_cpu"]

    python.run("import asyncio, contextlib, gc, threading; gc.disable()")
    return record
