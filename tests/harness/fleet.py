"""Many workers in one process (tests/e2e/scale/fleet.cc), and what a command on them costs."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.capture_file import origin_ns
from harness.processes import Lab, Result, Worker

SPANS = 10_000
STRAGGLER = 5

# A child's peak memory starts from its parent's, so the parent is this small program.
_MEASURE = """
import os, sys, time
start = time.monotonic()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
threads = 0
while not (ended := os.wait4(pid, os.WNOHANG))[0]:
    threads = max(threads, len(os.listdir(f"/proc/{pid}/task")))
    time.sleep(0.01)
_, status, usage = ended
cpu = usage.ru_utime + usage.ru_stime
print(time.monotonic() - start, cpu, usage.ru_maxrss / 1024, threads, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Measured:
    result: Result
    seconds: float
    cpu_seconds: float
    peak_mib: float
    threads: float


def measure(lab: Lab, *args: object, under: Sequence[str] = ()) -> Measured:
    result = lab.run(*args, under=[*under, sys.executable, "-I", "-S", "-c", _MEASURE])
    return Measured(result, *map(float, result.err.split()[-4:]))


class Fleet:
    def __init__(self, lab: Lab, *args: object) -> None:
        self._lab = lab
        self.process = Worker(lab.spawn([lab.bin / "tests/e2e/scale/fleet", *args]), "")
        endpoints = [map(int, word.split(",")) for word in self.process.greeting.split()]
        self._clocks = {f"127.0.0.1:{port}": (offset, ppm) for port, offset, ppm in endpoints}
        self.addresses = list(self._clocks)

    def hostfile(self) -> Path:
        """So many addresses may not fit in one argument."""
        path = self._lab.folder / "fleet"
        path.write_text("\n".join(self.addresses))
        return path

    @property
    def late_requests(self) -> int:
        """How many endpoints have been asked to start at a time that had passed."""
        return int(self.process.do("late"))

    def clock_errors_ns(self, result: Result) -> list[float]:
        """How far each worker's offset in the lab's capture is from the truth."""
        origin = origin_ns(self._lab.output, result.json["start_unix_ns"])
        errors = []
        for worker in result.json["workers"]:
            offset_ns, ppm = self._clocks[worker["address"]]
            middle_ns = origin + (worker["start_ns"] + worker["end_ns"]) // 2
            errors.append(abs(worker["clock"]["offset_ns"] - offset_ns - middle_ns * ppm / 1e6))
        return errors


def is_whole(result: Result, workers: int) -> bool:
    return (result.code, result.column("spans")) == (0, [SPANS] * workers)


def names_straggler(result: Result) -> bool:
    blamed = [(each["ranks"], each["where"]) for each in result.json["findings"][:1]]
    return blamed == [([STRAGGLER], "load_batch")]
