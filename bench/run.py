"""Measures the installed tree against its targets. Run it with ./dev bench, on a quiet machine."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import programs
from bench.clocks import clock_error
from bench.export_speed import export_speed
from bench.file_time import time_to_file
from bench.flight import ring_cost, ring_memory
from bench.flood import flood_slowdown
from bench.gate_rate import gate_rates
from bench.hang_time import hang_time
from bench.idle import idle_cost
from bench.import_rows import import_cost
from bench.lttng import beside_lttng
from bench.overhead import source_overhead
from bench.python_rows import python_span_cost, pytorch_cost
from bench.rows import Row
from bench.scale import scale
from bench.soak import soak
from bench.spans import span_cost, tail, two_threads, wear
from bench.summary_speed import summary_speed
from bench.throughput import process_cost, span_rate
from harness import Lab

# Each is given the native worker.
BENCHMARKS: dict[str, Callable[[Lab, Path], Iterator[Row]]] = {
    "span": span_cost,
    "threads": two_threads,
    "tail": tail,
    "wear": wear,
    "process": process_cost,
    "rate": span_rate,
    "lttng": beside_lttng,
    "idle": idle_cost,
    "file": time_to_file,
    "clock": clock_error,
    "summary": summary_speed,
    "export": export_speed,
    "import": import_cost,
    "sources": source_overhead,
    "ring": ring_cost,
    "ring_memory": ring_memory,
    "hang": hang_time,
    "python": python_span_cost,
    "pytorch": pytorch_cost,
    "gate": gate_rates,
    "flood": flood_slowdown,
    "scale": scale,
    "soak": soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(args.bin, Path(folder), args.prefix / "bin/profctl")
        program = programs.worker(lab)
        try:
            for name in args.names or BENCHMARKS:
                for row in BENCHMARKS[name](lab, program):
                    print(row, flush=True)
                    missed |= row.missed
        finally:
            lab.close()
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
