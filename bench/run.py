"""Measures the installed tree against its targets. Run it with ./dev bench, on a quiet machine."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import programs
from bench.clocks import clock_error
from bench.diagnosis.measure import diagnosis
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
from bench.scale import large_capture, large_diagnosis, scale
from bench.soak import soak
from bench.spans import span_cost, tail, two_threads, wear
from bench.step_summaries import step_summary_cost
from bench.summary_speed import summary_speed
from bench.throughput import process_cost, span_rate
from bench.watch import alert_time, quiet_watch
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
    "diagnosis": diagnosis,
    "gate": gate_rates,
    "flood": flood_slowdown,
    "scale": scale,
    "large_capture": large_capture,
    "large_diagnosis": large_diagnosis,
    "step_summaries": step_summary_cost,
    "alert": alert_time,
    "quiet_watch": quiet_watch,
    "soak": soak,
}


def run(name: str, bin_folder: Path, prefix: Path) -> bool:
    """Whether it met its targets. Whatever it does, the next part starts afresh."""
    met, cores = True, os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(bin_folder, Path(folder), prefix / "bin/profctl")
        try:
            for row in BENCHMARKS[name](lab, programs.worker(lab)):
                print(row, flush=True)
                met &= not row.missed
        except SystemExit as failure:
            print(failure, file=sys.stderr)
            return False
        finally:
            lab.close()
            os.sched_setaffinity(0, cores)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    failed = [name for name in args.names or BENCHMARKS if not run(name, args.bin, args.prefix)]
    sys.exit(f"bench: these missed a target or failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
