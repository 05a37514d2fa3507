"""What a capture or a diagnosis of very many workers costs the coordinator."""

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
STEPS = 100
FEW, MANY, MOST = 128, 1024, 4096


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
    flags = ["--hostfile", fleet.hostfile(), "--duration", SECONDS, "-o", lab.output]
    for _ in range(RUNS):
        cost = measure(lab, "capture", "--json", *flags)
        if not (is_whole(cost.result, workers) and names_straggler(cost.result)):
            sys.exit(f"bench: spans or the straggler are missing: {cost.result.err[:2000]}")
        if cost.result.json["verdict"]["steps"] < STEPS - 1:
            sys.exit(f"bench: not all steps were judged: {cost.result.json['verdict']}")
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


def large_capture(lab: Lab, _program: Path) -> Iterator[Row]:
    runs = capture_fleet(lab, MOST)
    what = f"{MOST:,} workers: time beyond the duration, worst run"
    detail = f"{SPANS:,} spans each in {SECONDS} s, with the verdict on all {STEPS} steps"
    yield Row(what, runs.worst("seconds") - SECONDS, " s", detail, 10)
    yield Row("the coordinator's peak memory, worst run", runs.worst("peak_mib"), " MiB", "")
    yield Row("the median clock bound", statistics.median(runs.bounds_us), " µs", "")
    yield Row("requests that came after their start", runs.late_requests, "", f"in {RUNS} runs", 0)


def large_diagnosis(lab: Lab, _program: Path) -> Iterator[Row]:
    for workers, seconds in [(MANY, 1), (4 * MOST, 10)]:
        fleet, runs = Fleet(lab, workers), Runs()
        for _ in range(RUNS):
            cost = measure(lab, "diagnose", "--json", "--hostfile", fleet.hostfile())
            steps = cost.result.json["verdict"]["steps"]
            if cost.result.code or steps < STEPS or not names_straggler(cost.result):
                sys.exit(f"bench: {steps} steps, or no straggler: {cost.result.err[:2000]}")
            runs.costs.append(cost)
        fleet.process.wait()
        detail = f"{runs.median('cpu_seconds'):.2g} s of CPU; the workers share the cores"
        what = f"diagnose of {workers:,} workers and {STEPS} steps, worst run"
        yield Row(what, runs.worst("seconds"), " s", detail, seconds)
        yield Row("its peak memory", runs.worst("peak_mib"), " MiB", "", 1024)
