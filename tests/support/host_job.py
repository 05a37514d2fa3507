"""Simulates a job on CPUs whose collectives run beside its thread, as workers for captures.script.

A step has two parts. In each, a rank works, starts an all-reduce, works a little more, and waits.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

from readers.captures import Event, Track, Worker

MS = 1_000_000
PARTS = ["attention", "mlp"]


@dataclass
class HostJob:
    ranks: int = 4
    steps: int = 20
    seed: int = 1
    records_waits: bool = True  # An import, or a capture of format version 1, has no wait events.
    extra_ns: Callable[[int, int, str], int] = lambda rank, step, part: 0

    def workers(self):
        draw = random.Random(self.seed)
        now = [MS] * self.ranks
        steps, lanes = ([[] for _ in now] for _ in range(2))
        for number in range(self.steps):
            for rank, start in enumerate(now):
                steps[rank].append(Event("step", start, kind="step", args=[("step", number)]))
            for index, part in enumerate(PARTS):
                identity = [("group", "0"), ("sequence", len(PARTS) * number + index)]
                calls = [
                    start + int(4 * MS * draw.gauss(1, 0.02)) + self.extra_ns(rank, number, part)
                    for rank, start in enumerate(now)
                ]
                done = max(calls) + MS
                for rank, call in enumerate(calls):
                    args = [*identity, ("async", True), ("queued_ns", 0)]
                    lanes[rank].append(Event("gloo:all_reduce", call, done, [], "collective", args))
                    spans = steps[rank][-1].children
                    spans += [Event(part, now[rank], call), Event("norm", call, call + MS // 2)]
                    now[rank] = done + draw.randrange(20_000, 50_000)
                    if self.records_waits:
                        args = [("awaits", "collective"), *identity]
                        spans.append(Event("Work.wait", spans[-1].end, now[rank], [], "wait", args))
            for rank, end in enumerate(now):
                steps[rank][-1].end = end
        return [
            Worker(rank, [Track(steps[rank]), Track(lanes[rank], "collectives", tid=0)])
            for rank in range(self.ranks)
        ]
