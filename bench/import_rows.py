"""How fast `import` reads a large Kineto trace, and in how much memory."""

import gzip
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Row
from bench.summary_speed import read_s
from harness import Lab, Result

RUNS = 3
OPS_IN_A_STEP = 1000

# As Kineto lays an operator out.
_EVENT = """
  {
    "ph": "X", "cat": "%s", "name": "%s", "pid": 4000, "tid": %d,
    "ts": %.3f, "dur": %.3f,
    "args": {
      "External id": %d, "Record function id": 0, "Concrete Inputs": ["", "", "1"],
      "Input type": ["float", "float", "Scalar"], "Input Strides": [[128, 1], [1], []],
      "Input Dims": [[%d, 128], [128], []], "Ev Idx": %d
    }
  },"""


def generate(path: Path, size: int) -> int:
    """At least so many bytes, with the steps out of order. Returns the number of spans."""
    spans = 0
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        while file.tell() < size:
            step = spans // (OPS_IN_A_STEP + 2) * 7919 % 100_003
            start = 7e12 + step * 20_000
            rows = [
                ("user_annotation", f"ProfilerStep#{step}", 4000, start, 20_000.0),
                ("user_annotation", "gloo:all_reduce", 4001, start + 18_000, 1500.0),
            ]
            rows += [
                (
                    "cpu_op",
                    f"aten::op{i % 97}",
                    4000,
                    start + i * 17.003,
                    3 + (i * step) % 9973 / 1e3,
                )
                for i in range(OPS_IN_A_STEP)
            ]
            file.writelines(_EVENT % (*row, n, n % 512, n) for n, row in enumerate(rows, spans))
            spans += len(rows)
        file.write('{}], "distributedInfo": {"rank": 0}}')
    return spans


def measure(lab: Lab, path: Path, spans: int) -> tuple[float, float]:
    """Seconds to the end of the summary, and the peak in MiB."""
    start = time.monotonic()
    with (lab.folder / "summary.json").open("w+") as out:
        process = lab.spawn([lab.command, "import", path, "-o", lab.output, "--json"], stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        out.seek(0)
        result = Result(os.waitstatus_to_exitcode(status), out.read(), "")
    if result.code != 0 or result.column("spans") != [spans]:
        sys.exit("bench: the import lost spans, so the figures would mean nothing")
    return seconds, usage.ru_maxrss / 1024


def import_cost(lab: Lab, _program: Path, size: int = 2 * 10**9) -> Iterator[Row]:
    plain, packed = lab.folder / "large.json", lab.folder / "large.json.gz"
    spans = generate(plain, size)
    megabytes = plain.stat().st_size / 1e6
    with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    for path, form in [(plain, "Kineto JSON"), (packed, "the same gzipped")]:
        runs = [measure(lab, path, spans) for _ in range(RUNS)]
        seconds = sorted(run[0] for run in runs)[RUNS // 2]
        detail = f"{seconds:.3g} s beside {read_s(path):.3g} s to read the file"
        yield Row(f"import of {form}, MB of text a second", megabytes / seconds, "", detail)
        detail = f"{megabytes:,.0f} MB, {spans:,} spans"
        yield Row("its peak memory, worst run", max(run[1] for run in runs), " MiB", detail, 1024)
        path.unlink()
