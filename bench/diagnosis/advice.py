"""Whether advice is right, on real jobs that have a flaw and then have it mended.

The measured saving is the difference between the job's own step times while nothing records.
"""

import contextlib
import dataclasses
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from bench.diagnosis.jobs import Job
from bench.diagnosis.running_job import RunningJob
from bench.rows import Row
from harness import Lab

# The kinds that need several ranks, each of which then has a core.
PAIRED = ["exposed_communication", "pipeline_bubble"]
KINDS = ["input", "gc", "checkpoint", "gil", "blocking_call", "cpu_contention", *PAIRED]
TRIALS_PER_KIND = 5
DURATION_S = 3.0
SAVING_TOLERANCE = 0.2
# A mended job may get advice that is worth this share of its step.
LEFT_OVER = 0.05


@dataclasses.dataclass
class AdviceTrial:
    kind: str
    measured_ns: float
    # The summaries' advice, in order.
    flawed: list[dict[str, Any]]
    mended: list[dict[str, Any]]
    mended_step_ns: float

    @property
    def is_first(self) -> bool:
        return [each["kind"] for each in self.flawed[:1]] == [self.kind]

    @property
    def predicted_ns(self) -> float:
        own = [each for each in self.flawed if each["kind"] == self.kind]
        return float(own[0]["saving_ns_per_step"]) if own else 0

    @property
    def is_priced(self) -> bool:
        return abs(self.predicted_ns - self.measured_ns) <= SAVING_TOLERANCE * self.measured_ns

    @property
    def is_quiet(self) -> bool:
        most_ns = LEFT_OVER * self.mended_step_ns
        return all(each["saving_ns_per_step"] <= most_ns for each in self.mended)

    def __str__(self) -> str:
        def listed(advice: list[dict[str, Any]]) -> str:
            parts = (f"{each['kind']} {each['saving_ns_per_step'] / 1e6:.1f}" for each in advice)
            return ", ".join(parts) or "none"

        return (
            f"{self.kind}: mending saves {self.measured_ns / 1e6:.1f} ms and leaves "
            f"{self.mended_step_ns / 1e6:.1f}; advice: {listed(self.flawed)}; "
            f"then: {listed(self.mended)}"
        )


def _try(lab: Lab, running: RunningJob, kind: str, size: float) -> AdviceTrial:
    def observe(action: str) -> tuple[float, list[dict[str, Any]]]:
        running.switch(action, kind, size)
        before_ns = running.time_steps(DURATION_S / 2)
        result, _ = running.capture(DURATION_S, lab.output)
        return (before_ns + running.time_steps(DURATION_S / 2)) / 2, result.json["advice"]

    (flawed_ns, flawed), (mended_ns, mended) = observe("flawed"), observe("mended")
    return AdviceTrial(kind, flawed_ns - mended_ns, flawed, mended, mended_ns)


def run_trials(lab: Lab, kinds: Sequence[str], count: int, seed: int) -> Iterator[AdviceTrial]:
    for kind in kinds:
        print(f"diagnosis: running {kind}", file=sys.stderr, flush=True)
        paired = kind in PAIRED
        job = Job(kind, 1 + paired, 0, ("flawed",), "pytorch", pinned=paired)
        draw = random.Random(f"{seed} {kind}")
        (lab.folder / kind).mkdir()
        with contextlib.closing(Lab(lab.bin, lab.folder / kind, lab.command)) as own:
            running = RunningJob(own, job)
            for _ in range(count):
                yield _try(own, running, kind, draw.random())
            running.stop()


def rows(trials: Sequence[AdviceTrial]) -> Iterator[Row]:
    def share(what: str, passed: Sequence[bool], target: float | None, detail: str = "") -> Row:
        detail = f"{sum(passed)} of {len(passed)}{detail}"
        return Row(what, 100 * sum(passed) / len(passed), "%", detail, target, at_least=True)

    yield share("the right advice first", [each.is_first for each in trials], 95)
    yield share(f"its saving within {SAVING_TOLERANCE:.0%}", [t.is_priced for t in trials], 90)
    quiet = [each.is_quiet for each in trials]
    yield share(f"mended jobs with no advice over {LEFT_OVER:.0%}", quiet, 100)
    for kind in dict.fromkeys(each.kind for each in trials):
        own = [each for each in trials if each.kind == kind]
        detail = f"; first {sum(t.is_first for t in own)}; quiet {sum(t.is_quiet for t in own)}"
        yield share(f"  the right saving, {kind}", [each.is_priced for each in own], None, detail)
