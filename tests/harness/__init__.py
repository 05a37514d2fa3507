"""Starts real workers and the real command, for the end-to-end tests and the benchmarks."""

from harness.capture_file import origin_ns, records, true_clock_errors_ns
from harness.events import read_events
from harness.interpreter import Interpreter
from harness.processes import ISOLATED, Lab, Result, Running, Worker, wait_until

__all__ = [
    "ISOLATED",
    "Interpreter",
    "Lab",
    "Result",
    "Running",
    "Worker",
    "origin_ns",
    "read_events",
    "records",
    "true_clock_errors_ns",
    "wait_until",
]
