"""Draws the faults that a job is given."""

import itertools
import random
from dataclasses import dataclass

from bench.diagnosis.jobs import Job

PLACES = ["dataset", "forward", "backward", "optimizer", "between"]
# A fault's size, as a share of the healthy step.
SMALLEST, LARGEST = 0.2, 1.5


@dataclass(frozen=True)
class Fault:
    kind: str  # sleep, work, gc, hog, rotating or majority.
    action: str  # What happens to a faulty rank: sleep, work, gc or hog.
    ranks: list[int]  # A rotating fault visits them in this order.
    place: str
    size: float
    period: int = 1  # A faulty rank is struck once in so many steps.

    def __str__(self) -> str:
        what = self.kind if self.kind == self.action else f"{self.kind} {self.action}"
        where = f" in {self.place}" if self.place else ""
        often = f", every {self.period} steps" if self.period > 1 else ""
        return f"{what} of {self.size:.0%} on {self.ranks}{where}{often}"


def _kinds(job: Job) -> list[str]:
    possible = {
        "sleep": True,
        "work": True,
        "rotating": True,
        "gc": bool(job.environment),
        "hog": job.cpu_bound,  # On a shared core, it would slow innocent ranks too.
        "majority": job.ranks > 2,
    }
    return [kind for kind in possible if possible[kind]]


def _draw(job: Job, kind: str, draw: random.Random) -> Fault:
    ranks = draw.sample(range(job.ranks), job.ranks)
    place, size = draw.choice(PLACES), draw.uniform(SMALLEST, LARGEST)
    majority = job.ranks // 2 + 1
    match kind:
        case "rotating":
            turns = draw.randint(majority, job.ranks)
            return Fault(kind, draw.choice(["sleep", "work"]), ranks[:turns], place, size, turns)
        case "majority":
            # With work, they would take the cores from the others.
            return Fault(kind, "sleep", sorted(ranks[:majority]), place, size)
        case "gc":
            return Fault(kind, kind, ranks[:1], place, size, draw.randint(1, 2))
        case "hog":
            # Without privileges, a hog can take at most half of the core.
            return Fault(kind, kind, ranks[:1], "", draw.uniform(SMALLEST, 1))
        case _:
            return Fault(kind, kind, ranks[:1], place, size)


def faults_of(job: Job, seed: int, count: int) -> list[Fault]:
    """The kinds come in turn. A shorter plan is the start of a longer one."""
    draw, kinds = random.Random(f"{seed} {job.name}"), _kinds(job)
    draw.shuffle(kinds)
    return [_draw(job, kind, draw) for kind in itertools.islice(itertools.cycle(kinds), count)]
