"""How far a capture's times are from the truth."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.rows import SIZES, Row, median_row
from bench.spans import RUNS, require
from harness import Lab, true_clock_errors_ns

SECONDS = 3


def clock_error(lab: Lab, _program: Path) -> Iterator[Row]:
    skews = [(seconds * 10**9, ppm) for seconds in (-10, 10) for ppm in (-200, 200)]
    workers = [lab.worker(rank, args=skew) for rank, skew in enumerate(skews)]
    for worker in workers:
        worker.do("tell_time")
    for size, sized in SIZES.items():
        errors: list[list[int]] = []
        bounds: list[int] = []
        for _ in range(RUNS if size == 1 else 2):
            result = lab.capture(workers, "--duration", size * SECONDS)
            require(min(result.column("instants")) > 0, result)
            bounds += [clock["error_ns"] for clock in result.column("clock")]
            errors += [true_clock_errors_ns(lab, rank) for rank in range(len(workers))]
        yield median_row(
            f"true clock error on loopback, median{sized}",
            [statistics.median(each) / 1000 for each in errors],
            " µs",
            "clocks off by ±10 s and ±200 ppm",
            10,
        )
        yield Row("the same, worst event", max(map(max, errors)) / 1000, " µs", "", 50)
        detail = f"median {statistics.median(bounds) / 1000:.3g} µs"
        yield Row("its stated bound, worst worker", max(bounds) / 1000, " µs", detail, 500)
    for worker in workers:
        worker.wait()
