"""What a native span costs the thread that records it."""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import programs
from bench.rows import SIZES, Row, median_row
from harness import Lab, Result, Worker

RUNS = 5
BATCHES, SPANS = 100, 20_000

Pairs = list[tuple[float, float]]


def pairs_of(answer: str) -> Pairs:
    costs = [float(word) for word in answer.split()]
    return list(zip(costs[::2], costs[1::2], strict=True))


def compare(worker: Worker, baseline: str, count: int, batches: int = BATCHES) -> Pairs:
    """Pairs of the baseline's and a span's cost, each over `count` iterations."""
    return pairs_of(worker.do(f"against_{baseline} {batches} {count}"))


def ratios(pairs: Pairs) -> list[float]:
    return [span / baseline for baseline, span in pairs]


def differences(pairs: Pairs) -> list[float]:
    return [span - baseline for baseline, span in pairs]


def medians(pairs: Pairs, baseline: str) -> str:
    first, second = (statistics.median(column) for column in zip(*pairs, strict=True))
    return f"{second:.3g} ns beside {first:.3g} ns for {baseline}"


def require(holds: bool, result: Result) -> None:
    if not holds or result.code != 0:
        sys.exit(f"bench: events were lost, so the figures would mean nothing:\n{result.err}")


def recorded(lab: Lab, worker: Worker, command: str, spans: int) -> Pairs:
    """The answer to a command that runs in a capture, and must leave so many spans in it."""
    capture = lab.recording([worker])
    pairs = pairs_of(worker.do(command))
    result = capture.interrupt()
    require(result.counts == {"empty": spans}, result)
    return pairs


def span_cost(lab: Lab, program: Path) -> Iterator[Row]:
    """A sample is the median of one process, since processes differ more than batches do."""
    forms = {"": [program], " from dlopen": [programs.loader(lab), programs.worker_library(lab)]}
    for size, sized in SIZES.items():
        count = size * SPANS
        off: dict[str, list[Pairs]] = {form: [] for form in forms}
        on: dict[str, list[Pairs]] = {form: [] for form in forms}
        for _ in range(2 * RUNS - 1):
            for form, (first, *rest) in forms.items():
                worker = lab.worker(0, program=first, args=rest)
                off[form].append(compare(worker, "empty_loop", 10 * count))
                command = f"against_ticks {BATCHES} {count}"
                on[form].append(recorded(lab, worker, command, BATCHES * count))
                worker.wait()
        for form in forms:
            yield median_row(
                f"a span{form} while off, over an empty loop{sized}",
                [statistics.median(differences(run)) for run in off[form]],
                " ns",
                medians([pair for run in off[form] for pair in run], "the loop"),
                0.3,
            )
            yield median_row(
                f"a span{form} while recording, over two rdtsc reads{sized}",
                [statistics.median(ratios(run)) for run in on[form]],
                "×",
                medians([pair for run in on[form] for pair in run], "the reads"),
                1.15,
            )


def two_threads(lab: Lab, program: Path) -> Iterator[Row]:
    worker = lab.worker(0, program=program)
    for size, sized in SIZES.items():
        count, samples, crowded = size * SPANS, [], []
        for _ in range(2 * RUNS - 1):
            one, two = (
                recorded(lab, worker, f"together {n} {BATCHES} {count}", n * BATCHES * count)
                for n in (1, 2)
            )
            samples.append(statistics.median(ratios(two)) / statistics.median(ratios(one)))
            crowded += two
        what = f"a span with two threads recording, over one{sized}"
        yield median_row(what, samples, "×", medians(crowded, "the reads"), 1.1)
    worker.wait()


def tail(lab: Lab, program: Path) -> Iterator[Row]:
    """Each run is a new process, so it pays for the first touch of its buffers."""
    for size, sized in SIZES.items():
        runs: Pairs = []
        for _ in range(2 * RUNS - 1):
            worker, batches = lab.worker(0, program=program), size * BATCHES
            runs += recorded(lab, worker, f"tail {batches} {SPANS}", batches * SPANS)
            worker.wait()
        yield median_row(
            f"a span's 99.99th percentile, less that of the reads{sized}",
            [ns / 1000 for ns in differences(runs)],
            " µs",
            medians(runs, "the reads"),
            2,
        )


def wear(lab: Lab, program: Path) -> Iterator[Row]:
    """A worker that has been captured 1,000 times, in turns with one that has been once."""
    fresh, worn = (lab.worker(rank, program=program) for rank in range(2))
    for _ in range(1000):
        lab.capture([worn], "--duration", "1ms")
    costs: dict[Worker, list[float]] = {fresh: [], worn: []}
    for worker in [fresh, worn] * RUNS:
        command = f"against_ticks {BATCHES} {SPANS}"
        costs[worker] += ratios(recorded(lab, worker, command, BATCHES * SPANS))
    for worker in costs:
        worker.wait()
    baseline = statistics.median(costs[fresh])
    yield median_row(
        "a span after 1,000 captures, over a fresh worker's",
        [ratio / baseline for ratio in costs[worn]],
        "×",
        f"the fresh one's is {baseline:.3g}× the reads",
        1.1,
    )
