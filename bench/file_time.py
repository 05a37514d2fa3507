"""From the end of a capture's window to a whole file, in turns with TensorFlow's profiler."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.island import make_island
from bench.rows import SIZES, Row, median_row
from bench.spans import RUNS, require
from harness import Lab, Worker, wait_until
from tools.checkout import environment

WORKERS, SECONDS, PER_MS, SPANS = 4, 5, 104, 2_000_000
_QUIET = {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "3"}


@dataclass
class Ending:
    """Seconds after the window's end."""

    file_s: float
    exit_s: float
    bytes_per_span: float


def require_enough(emitted: int, size: int) -> None:
    if emitted < size * SPANS:
        sys.exit(f"bench: the workers emitted only {emitted:,} spans; is the machine busy?")


def our_ending(lab: Lab, workers: list[Worker], size: int) -> Ending:
    # A capture takes the place of an existing file only once it is whole.
    lab.output.write_bytes(b"")
    for worker in workers:
        worker.send(f"pace {size * PER_MS}")
    capture = lab.start_capture(workers, "--duration", SECONDS)
    wait_until(lambda: lab.output.stat().st_size > 0, "the file is whole")
    whole_ns = time.time_ns()
    result = capture.wait()
    exit_ns = time.time_ns()
    emitted = [int(worker.answer()) for worker in workers]
    # The window may close inside a worker's last millisecond of spans.
    short = [a - b for a, b in zip(emitted, result.column("spans"), strict=True)]
    require(all(0 <= count <= size * PER_MS for count in short), result)
    require_enough(sum(emitted), size)
    end_ns = result.json["start_unix_ns"] + min(SECONDS * 10**9, result.json["duration_ns"])
    per_span = lab.output.stat().st_size / sum(emitted)
    return Ending((whole_ns - end_ns) / 1e9, (exit_ns - end_ns) / 1e9, per_span)


class TensorFlow:
    def __init__(self, lab: Lab) -> None:
        self._folder = lab.folder / "tensorflow-logs"
        job = Path(__file__).with_name("tensorflow_job.py")
        words = [*make_island(lab), environment("tensorflow") / "bin/python", "-I", job]
        ports = [[], *([9001 + rank] for rank in range(WORKERS))]
        jobs = [lab.spawn([*words, *port], _QUIET, stderr=subprocess.DEVNULL) for port in ports]
        self._client, *self._workers = (Worker(job, "127.0.0.1") for job in jobs)

    def ending(self) -> Ending:
        """As with ours, the window ends as planned: the duration after its last worker began."""
        for worker in self._workers:
            worker.send(f"pace {PER_MS}")
        addresses = ",".join(worker.address for worker in self._workers)
        exit_ns = int(self._client.do(f"capture {addresses} {self._folder} {1000 * SECONDS}"))
        answers = [[int(word) for word in worker.answer().split()] for worker in self._workers]
        emitted = sum(each[0] for each in answers)
        end_ns = max(each[1] for each in answers) + SECONDS * 10**9
        spans, size, written_ns = map(int, self._client.do(f"count {self._folder}").split())
        shutil.rmtree(self._folder)
        # Its Python sees the window's end only some time after its recorder has stopped.
        if not 0.95 * SPANS <= spans <= emitted:
            sys.exit(f"bench: TensorFlow kept {spans:,} of {emitted:,} spans; is the machine busy?")
        return Ending((written_ns - end_ns) / 1e9, (exit_ns - end_ns) / 1e9, size / spans)

    def close(self) -> None:
        for job in [self._client, *self._workers]:
            job.kill()


def time_to_file(lab: Lab, program: Path) -> Iterator[Row]:
    """TensorFlow keeps every span in memory, so it runs at the usual size alone."""
    workers = [lab.worker(rank, program=program) for rank in range(WORKERS)]
    tensorflow, theirs = TensorFlow(lab), []
    ours: dict[int, list[Ending]] = {size: [] for size in SIZES}
    for _ in range(RUNS):
        theirs.append(tensorflow.ending())
        for size, endings in ours.items():
            endings.append(our_ending(lab, workers, size))
    tensorflow.close()
    for worker in workers:
        worker.wait()

    def detail(endings: list[Ending]) -> str:
        exit_s = statistics.median(each.exit_s for each in endings)
        return f"the command ends at {exit_s:.3g} s; {endings[0].bytes_per_span:.3g} bytes a span"

    what = "TensorFlow: window's end to whole files, 2 million spans"
    yield median_row(what, [each.file_s for each in theirs], " s", detail(theirs))
    worst_s = max(each.file_s for each in ours[1])
    yield Row("window's end to a whole file, worst run", worst_s, " s", "", 0.3)
    for size, sized in SIZES.items():
        seconds = [each.file_s for each in ours[size]]
        yield median_row(f"window's end to a whole file{sized}", seconds, " s", detail(ours[size]))
        shares = [100 * own / other.file_s for own, other in zip(seconds, theirs, strict=True)]
        yield median_row("as a share of TensorFlow's time for 2 million", shares, "%", "", 4)
