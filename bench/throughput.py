"""What spans cost the whole process and the disk, and how many a worker can deliver."""

import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.rows import SIZES, Row, median_row
from bench.spans import BATCHES, RUNS, SPANS, Pairs, compare, differences, require
from harness import Lab, Worker

# A mixed span's body takes about as long as 30 empty spans.
MIXED_SPANS = SPANS // 4
# Spans a millisecond. The first is more than a thread can record.
PACES = [100_000, 40_000, 25_000, 20_000, 12_500, 10_000, 5_000, 1_000]


@dataclass
class Cost:
    """Of one span, over a whole run."""

    reads_ns: float
    own_ns: float  # The mean on the thread that records.
    others_ns: float
    bytes: float
    setup_ns: float = 0  # Of the whole run, before its window.

    @property
    def ratio(self) -> float:
        return (self.own_ns + self.others_ns) / self.reads_ns


def describe(costs: list[Cost]) -> str:
    own, others, reads = (
        statistics.median(getattr(cost, part) for cost in costs)
        for part in ["own_ns", "others_ns", "reads_ns"]
    )
    return f"{own:.3g} ns on its thread and {others:.3g} ns on others, beside {reads:.3g} ns"


def mean_baseline_ns(pairs: Pairs) -> float:
    return statistics.mean(baseline for baseline, _ in pairs)


def thread_costs_ns(pairs: Pairs, reads: Pairs, mixed: bool) -> tuple[float, float]:
    """The means of two reads and of a span. A mixed span's baseline is its body, not the reads."""
    if mixed:
        return mean_baseline_ns(reads), statistics.mean(differences(pairs))
    return mean_baseline_ns(pairs), statistics.mean(span for _, span in pairs)


def run_cost(lab: Lab, worker: Worker, mixed: bool, size: int) -> Cost:
    """The other threads' time runs from the window's start until the command has ended."""
    count = MIXED_SPANS if mixed else SPANS
    batches = size * BATCHES * SPANS // count
    reads = compare(worker, "ticks", SPANS)
    asked_ns = int(worker.do("other_threads_ns"))
    capture = lab.recording([worker])
    before_ns = int(worker.do("other_threads_ns"))
    pairs = compare(worker, "bodies" if mixed else "ticks", count, batches)
    result = capture.interrupt()
    spans = batches * count
    others_ns = (int(worker.do("other_threads_ns")) - before_ns) / spans
    require(sum(result.counts.values()) == spans, result)
    reads_ns, own_ns = thread_costs_ns(pairs, reads, mixed)
    return Cost(
        reads_ns, own_ns, others_ns, lab.output.stat().st_size / spans, before_ns - asked_ns
    )


def process_cost(lab: Lab, program: Path) -> Iterator[Row]:
    for size, sized in SIZES.items():
        empty, mixed = [], []
        for run in range(2 * RUNS - 1):
            worker = lab.worker(0, program=program)
            empty.append(run_cost(lab, worker, False, size))
            if size == 1 or run % 4 == 0:
                mixed.append(run_cost(lab, worker, True, size))
            worker.wait()
        for kind, costs, target in [("empty", empty, 2), ("mixed", mixed, None)]:
            what = f"whole-process CPU per {kind} span, over the reads{sized}"
            yield median_row(what, [cost.ratio for cost in costs], "×", describe(costs), target)
        if size == 1:
            what = "the worker's CPU time to set up its first capture"
            yield median_row(what, [cost.setup_ns / 1e6 for cost in empty], " ms", "")
        detail = f"{statistics.median(cost.bytes for cost in empty):.3g} for an empty one"
        what = f"bytes on disk per mixed span{sized}"
        yield median_row(what, [cost.bytes for cost in mixed], "", detail, 3)


def lossless_rate(lab: Lab, worker: Worker, spans: int) -> float:
    """Millions a second, at the first pace at which every span reaches the file."""
    for pace in PACES:
        capture = lab.recording([worker])
        elapsed_ns = int(worker.do(f"emit {spans // pace} {pace}"))
        result = capture.interrupt()
        if result.code == 0 and result.counts == {"empty": spans}:
            return 1000 * spans / elapsed_ns
    return 0


def span_rate(lab: Lab, program: Path) -> Iterator[Row]:
    """The usual size is ten times what the worker's buffers hold."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    worker = lab.worker(0, program=program)
    for size, sized in SIZES.items():
        spans, rates, reads = size * 20_000_000, [], []
        for _ in range(RUNS):
            reads.append(1000 / mean_baseline_ns(compare(worker, "ticks", SPANS)))
            rates.append(lossless_rate(lab, worker, spans))
        detail = f"{spans:,} spans; the reads alone allow {statistics.median(reads):.3g} M"
        what = f"spans a second from one worker with no loss{sized}"
        yield median_row(what, rates, " M", detail, 10, at_least=True)
    worker.wait()
