"""What a capture of 128 and of 1,024 workers costs the coordinator."""

import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.rows import Row
from harness import Lab
from harness.fleet import SPANS, Fleet, Measured, is_whole, measure, names_straggler

RUNS = 3
SECONDS = 5
FEW, MANY = 128, 1024


@dataclass
class Runs:
    costs: list[Measured] = field(default_factory=list)
    errors_us: list[float] = field(default_factory=list)
    bounds_us: list[float] = field(default_factory=list)
    late_requests: int = 0
    file_bytes: int = 0

    def median(self, figure: str) -> float:
        return float(statistics.median(getattr(cost, figure) for cost in self.costs))

    def worst(self, figure: str) -> float:
        return float(max(getattr(cost, figure) for cost in self.costs))


def capture_fleet(lab: Lab, workers: int) -> Runs:
    fleet, runs = Fleet(lab, workers), Runs()
    flags = ["--workers", ",".join(fleet.addresses), "--duration", SECONDS, "-o", lab.output]
    for _ in range(RUNS):
        cost = measure(lab, "capture", "--json", *flags)
        if not (is_whole(cost.result, workers) and names_straggler(cost.result)):
            sys.exit(f"bench: spans or the straggler are missing: {cost.result.err[:2000]}")
        errors = fleet.clock_errors_ns(cost.result)
        bounds = [clock["error_ns"] for clock in cost.result.column("clock")]
        if any(error > bound for error, bound in zip(errors, bounds, strict=True)):
            sys.exit("bench: a clock is further off than its bound")
        runs.costs.append(cost)
        runs.errors_us += [error / 1000 for error in errors]
        runs.bounds_us += [bound / 1000 for bound in bounds]
    runs.late_requests, runs.file_bytes = fleet.late_requests, lab.output.stat().st_size
    fleet.process.wait()
    return runs


def scale(lab: Lab, _program: Path) -> Iterator[Row]:
    few, many = capture_fleet(lab, FEW), capture_fleet(lab, MANY)
    detail = (
        f"{SPANS:,} spans each in {SECONDS} s, {many.file_bytes / 1e6:.3g} MB; with the summary"
    )
    what = f"{MANY:,} workers: time beyond the duration, worst run"
    yield Row(what, many.worst("seconds") - SECONDS, " s", detail, 5)
    yield Row("the coordinator's peak memory, worst run", many.worst("peak_mib"), " MiB", "", 512)
    for what, figure, less, unit in [
        ("time beyond the duration", "seconds", SECONDS, "s"),
        ("CPU time", "cpu_seconds", 0, "s"),
        ("peak memory", "peak_mib", 0, "MiB"),
    ]:
        small, large = few.median(figure) - less, many.median(figure) - less
        detail = f"{large:.3g} {unit} beside {small:.3g} {unit}"
        yield Row(f"{what}, {MANY:,} over {FEW}", large / small, "x", detail, MANY / FEW)
    detail = f"{few.worst('threads'):g} with {FEW} workers"
    yield Row(
        "the coordinator's threads, at most",
        many.worst("threads"),
        "",
        detail,
        few.worst("threads") + 2,
    )
    growth = statistics.median(many.bounds_us) / statistics.median(few.bounds_us)
    yield Row(f"the median clock bound, {MANY:,} over {FEW}", growth, "x", "", 2)
    yield Row("requests that came after their start", many.late_requests, "", f"in {RUNS} runs", 0)
    for what, small_us, large_us in [
        ("true clock error in mid-window", few.errors_us, many.errors_us),
        ("its stated bound", few.bounds_us, many.bounds_us),
    ]:
        detail = f"median {statistics.median(large_us):.3g} µs; with {FEW} workers "
        detail += f"{max(small_us):.3g} µs and {statistics.median(small_us):.3g} µs"
        yield Row(f"{what}, worst worker", max(large_us), " µs", detail)
