"""The same spans under LTTng-UST, in turns with ours."""

import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import programs
from bench.island import make_island
from bench.rows import Row, median_row
from bench.spans import BATCHES, RUNS, SPANS, compare, differences
from bench.throughput import MIXED_SPANS, Cost, describe, run_cost, thread_costs_ns
from harness import Lab, Running, Worker, wait_until

_PACKAGES = "liblttng-ust-dev, lttng-tools and babeltrace2"
# Enough that it discards nothing.
_BUFFERS = ["--subbuf-size=2M", "--num-subbuf=32"]


class Lttng:
    """A session daemon, and a worker that it traces."""

    def __init__(self, lab: Lab) -> None:
        self._trace = lab.folder / "lttng-trace"
        self._enter = [*make_island(lab), "env", f"LTTNG_HOME={lab.folder}"]
        words = [*self._enter, "lttng-sessiond", "--no-kernel", "--group=root"]
        self._daemon = Running(lab.spawn(words, stdout=subprocess.DEVNULL, stderr=None))
        wait_until(lambda: self._run("list").returncode == 0, "LTTng's daemon answers")
        self.worker = Worker(lab.spawn([*self._enter, programs.lttng_worker(lab)]), "")

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = [*self._enter, "lttng", "--no-sessiond", *words]
        return subprocess.run(command, capture_output=True, text=True)

    def _do(self, *words: str) -> None:
        if (result := self._run(*words)).returncode:
            sys.exit(f"bench: lttng {words[0]} failed: {result.stderr}")

    def _take_trace(self, spans: int) -> int:
        """Its size in bytes."""
        counter = ["babeltrace2", str(self._trace), "-c", "sink.utils.counter", "-p", "step=+0"]
        events = re.findall(r"(\d+) Event messages", subprocess.check_output(counter, text=True))
        if events != [str(2 * spans)]:
            sys.exit("bench: LTTng lost events, so the figures would mean nothing")
        size = sum(path.stat().st_size for path in self._trace.rglob("*") if path.is_file())
        shutil.rmtree(self._trace)
        return size

    def run_cost(self, mixed: bool) -> Cost:
        """Its consumer daemon's time is left out, as our coordinator's is."""
        worker, count = self.worker, MIXED_SPANS if mixed else SPANS
        spans, reads = BATCHES * SPANS, compare(worker, "ticks", SPANS)
        self._do("create", "bench", f"--output={self._trace}")
        self._do("enable-channel", "--userspace", *_BUFFERS, "spans")
        self._do("enable-event", "--userspace", "--channel=spans", "bench:*")
        self._do("add-context", "--userspace", "--type=vtid")
        self._do("start")
        worker.wait_recording()
        before_ns = int(worker.do("other_threads_ns"))
        pairs = compare(worker, "bodies" if mixed else "ticks", count, spans // count)
        self._do("destroy")
        worker.wait_recording(False)
        others_ns = (int(worker.do("other_threads_ns")) - before_ns) / spans
        reads_ns, own_ns = thread_costs_ns(pairs, reads, mixed)
        return Cost(reads_ns, own_ns, others_ns, self._take_trace(spans) / spans)

    def close(self) -> None:
        """An interrupt lets the daemon end its consumer."""
        self.worker.kill()
        self._daemon.interrupt()


def beside_lttng(lab: Lab, program: Path) -> Iterator[Row]:
    if not all(map(shutil.which, ["g++", "lttng", "lttng-sessiond", "babeltrace2"])):
        sys.exit(f"bench: the lttng part needs g++ and Debian's {_PACKAGES}")
    lttng, worker = Lttng(lab), lab.worker(0, program=program)
    try:
        off = compare(lttng.worker, "empty_loop", 10 * SPANS)
        yield median_row("LTTng: a span while off, over an empty loop", differences(off), " ns", "")
        for kind, mixed in [("empty", False), ("mixed", True)]:
            turns = [(lttng.run_cost(mixed), run_cost(lab, worker, mixed, 1)) for _ in range(RUNS)]
            theirs = [cost for cost, _ in turns]
            what = f"LTTng: whole-process CPU per {kind} span, over the reads"
            yield median_row(what, [cost.ratio for cost in theirs], "×", describe(theirs))
            shares = [ours.ratio / cost.ratio for cost, ours in turns]
            yield median_row("ours, over LTTng's", shares, "×", describe([o for _, o in turns]), 1)
            detail = f"ours is {statistics.median(ours.bytes for _, ours in turns):.3g}"
            what = f"LTTng: bytes on disk per {kind} span"
            yield median_row(what, [cost.bytes for cost in theirs], "", detail)
    finally:
        lttng.close()
    worker.wait()
