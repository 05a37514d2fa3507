"""Measures the installed tree against its targets. Run it with ./dev bench, on a quiet machine."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.flight import ring_cost, ring_memory
from bench.flood import flood_slowdown
from bench.gate_rate import gate_rates
from bench.hang_time import hang_time
from bench.import_rows import import_cost
from bench.overhead import source_overhead
from bench.python_rows import python_span_cost, pytorch_cost
from bench.rows import Row
from bench.scale import scale
from bench.soak import soak
from bench.spans import RUNS, require, span_cost, wear
from bench.summary_speed import summary_speed
from harness import Lab, true_clock_errors_ns, wait_until


def build_worker(prefix: Path, folder: Path) -> Path:
    tools = Path(sys.prefix) / "bin"
    flags = subprocess.check_output(
        [tools / "pkg-config", "--cflags", "--libs", "profctl"],
        env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
        text=True,
    )
    program, source = folder / "worker", Path(__file__).with_name("worker.cc")
    compiler = tools / "x86_64-conda-linux-gnu-g++"
    options = ["-std=c++17", "-O2", "-pthread", "-o", str(program)]
    subprocess.check_call([compiler, source, *options, *shlex.split(flags)])
    return program


def write_and_sync_s(path: Path, data: bytes) -> float:
    start = time.monotonic()
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fdatasync(file.fileno())
    return time.monotonic() - start


def time_to_file(lab: Lab, program: Path) -> Iterator[Row]:
    seconds, per_ms = 2, 260
    workers = [lab.worker(rank, program=program) for rank in range(4)]
    whole, printed, plain, spans = [], [], [], []
    for _ in range(RUNS):
        # A capture takes the place of an existing file only once it is whole.
        lab.output.write_bytes(b"")
        for worker in workers:
            worker.send(f"pace {per_ms}")
        capture = lab.start_capture(workers, "--duration", seconds)
        wait_until(lambda: lab.output.stat().st_size > 0, "the file is whole")
        whole_ns = time.time_ns()
        result = capture.wait()
        printed_ns = time.time_ns()
        emitted = [int(worker.answer()) for worker in workers]
        # The window may close inside a worker's last millisecond of spans.
        short = [a - b for a, b in zip(emitted, result.column("spans"), strict=True)]
        require(all(0 <= count <= per_ms for count in short), result)
        if sum(emitted) < 2_000_000:
            sys.exit(
                f"bench: the workers emitted only {sum(emitted):,} spans; is the machine busy?"
            )
        end_ns = result.json["start_unix_ns"] + min(seconds * 10**9, result.json["duration_ns"])
        whole.append((whole_ns - end_ns) / 1e9)
        printed.append((printed_ns - end_ns) / 1e9)
        plain.append(write_and_sync_s(lab.folder / "copy", lab.output.read_bytes()))
        spans.append(sum(result.column("spans")))
    for worker in workers:
        worker.wait()
    size = f"{min(spans):,} spans or more"
    baseline = f"{statistics.median(plain):.3g} s to write and sync the same bytes"
    what = "window's end to a whole file, 4 workers, worst run"
    yield Row(what, max(whole), " s", f"{size}; {baseline}", 0.3)
    yield Row("the same to the summary and the exit, worst run", max(printed), " s", size)


def clock_error(lab: Lab, _program: Path) -> Iterator[Row]:
    skews = [(seconds * 10**9, ppm) for seconds in (-10, 10) for ppm in (-200, 200)]
    workers = [lab.worker(rank, args=skew) for rank, skew in enumerate(skews)]
    for worker in workers:
        worker.do("tell_time")
    errors: list[int] = []
    bounds: list[int] = []
    for _ in range(RUNS):
        result = lab.capture(workers, "--duration", 3)
        require(min(result.column("instants")) > 0, result)
        bounds += [clock["error_ns"] for clock in result.column("clock")]
        for rank in range(len(workers)):
            errors += true_clock_errors_ns(lab, rank)
    for worker in workers:
        worker.wait()
    detail = f"median {statistics.median(errors) / 1000:.3g} µs; clocks off by ±10 s and ±200 ppm"
    yield Row("true clock error on loopback, worst event", max(errors) / 1000, " µs", detail, 50)
    detail = f"median {statistics.median(bounds) / 1000:.3g} µs"
    yield Row("its stated bound, worst worker", max(bounds) / 1000, " µs", detail, 500)


# These take the native worker, and those below the PyTorch environment.
NATIVE: dict[str, Callable[[Lab, Path], Iterator[Row]]] = {
    "span": span_cost,
    "wear": wear,
    "file": time_to_file,
    "clock": clock_error,
    "sources": source_overhead,
    "ring": ring_cost,
    "ring_memory": ring_memory,
    "hang": hang_time,
    "summary": summary_speed,
    "import": import_cost,
    "gate": gate_rates,
    "flood": flood_slowdown,
    "scale": scale,
    "soak": soak,
}
PYTHON: dict[str, Callable[[Lab, Path], Iterator[Row]]] = {
    "python": python_span_cost,
    "pytorch": pytorch_cost,
}
BENCHMARKS = NATIVE | PYTHON


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--pytorch", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(args.bin, Path(folder), args.prefix / "bin/profctl")
        program = build_worker(args.prefix, Path(folder))
        try:
            for name in args.names or BENCHMARKS:
                for row in BENCHMARKS[name](lab, program if name in NATIVE else args.pytorch):
                    print(row, flush=True)
                    missed |= row.missed
        finally:
            lab.close()
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
