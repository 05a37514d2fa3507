"""Simulated captures of many spans, and what it costs to summarize them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.processes import Lab, Result

STRAGGLER = 5
_SPANS_IN_A_STEP = 2000
_SMALL_OPS = ["add", "mul", "copy", "view", "relu", "sum", "cast", "fill"]

# A child's peak memory starts from its parent's, so the parent is this small program.
_MEASURE = """
import os, sys, time
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Cost:
    result: Result
    seconds: float
    peak_mib: float

    @property
    def spans(self) -> int:
        return sum(self.result.column("spans"))

    @property
    def is_whole(self) -> bool:
        """Each `small_ops` span was written with so many spans inside."""
        counts = self.result.counts
        inside = sum(counts[name] for name in _SMALL_OPS)
        return inside == _SPANS_IN_A_STEP * counts["small_ops"]

    @property
    def blames_straggler(self) -> bool:
        return [each["ranks"] for each in self.result.json["findings"][:1]] == [[STRAGGLER]]


def generate(lab: Lab, path: Path, ranks: int, spans: int) -> None:
    """At least so many spans, in steps with a collective, of a job that STRAGGLER holds up."""
    steps = -(-spans // (ranks * _SPANS_IN_A_STEP))
    flags = f"--ranks {ranks} --steps {steps} --fillers {_SPANS_IN_A_STEP} --step-ms 20"
    flags += f" --fault compute --culprits {STRAGGLER}"
    program = lab.bin / "tests/support/generate_capture"
    subprocess.run([program, *flags.split(), "-o", path], check=True, stdout=subprocess.DEVNULL)


def summarize(lab: Lab, path: Path) -> Cost:
    """Runs `summary --json` on one core."""
    result = lab.run("summary", "--json", path, under=[sys.executable, "-I", "-S", "-c", _MEASURE])
    assert result.code == 0, result.err
    seconds, peak_mib = map(float, result.err.split()[-2:])
    return Cost(result, seconds, peak_mib)
