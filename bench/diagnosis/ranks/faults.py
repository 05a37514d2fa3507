"""A rank's side of the benchmark: it logs its steps, and suffers the fault that it is told to.

bench/diagnosis/running_job.py describes the two files. Nothing here marks a span.
"""

import gc
import os
import time
from pathlib import Path

# By this step the job has made its lasting objects.
FREEZE_STEP = 5
# Enough objects that the time to collect them can be measured.
SAMPLE_OBJECTS = 100_000


def _work(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(5000))


def _heap_for_pause(seconds: float) -> list[list[None]]:
    """So many objects that a full collection takes about that long."""
    gc.disable()
    gc.collect()
    heap: list[list[None]] = [[] for _ in range(SAMPLE_OBJECTS)]
    # The first estimate is too high, since the sample fits in the CPU's cache.
    for _ in range(2):
        start = time.thread_time()
        gc.collect()
        wanted = round(len(heap) * seconds / (time.thread_time() - start))
        heap.extend([] for _ in range(wanted - len(heap)))
        del heap[wanted:]
    gc.enable()
    return heap


class Faults:
    def __init__(self) -> None:
        rank = os.environ["RANK"]
        self._order_file = Path(f"order-{rank}")
        self._log = os.open(f"steps-{rank}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        os.write(self._log, b"%d\n" % os.getpid())
        self._step = 0
        self._order = self._action = self._place = ""
        self._seconds = 0.0
        self._period, self._turn = 1, 0
        self._heap: list[list[None]] = []
        self._collected_at = -1

    def reach(self, place: str, visits: int = 1) -> None:
        """The job is at a place that it passes `visits` times in each step."""
        if place != self._place or self._step % self._period != self._turn:
            return
        if self._action == "sleep":
            time.sleep(self._seconds / visits)
        elif self._action == "work":
            _work(self._seconds / visits)
        elif self._action == "gc" and self._collected_at != self._step:
            self._collected_at = self._step
            gc.collect()

    def due_order(self) -> tuple[str, str, float] | None:
        """An order to switch a flaw, which flawed.py describes, if it holds from this step on."""
        is_due = self._action in ("flawed", "mended") and self._step == self._turn
        return (self._action, self._place, self._seconds) if is_due else None

    def end_step(self) -> None:
        self.reach("between")
        os.write(self._log, b"%d\n" % time.monotonic_ns())
        self._step += 1
        if self._step == FREEZE_STEP:
            # A pause then depends on the fault's heap, and not on what has been imported.
            gc.freeze()
        try:
            order = self._order_file.read_text()
        except FileNotFoundError:
            os._exit(0)
        if order != self._order:
            self._order = order
            self._action, self._place, seconds, period, turn = order.split()
            self._seconds, self._period, self._turn = float(seconds), int(period), int(turn)
            self._heap = _heap_for_pause(self._seconds) if self._action == "gc" else []
