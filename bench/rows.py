"""The rows of the benchmark's table: a measured figure beside its baseline and its target."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# How many times the usual size a row is measured at, and what its name then ends in.
SIZES = {1: "", 10: ", ×10"}


@dataclass
class Row:
    what: str
    value: float
    unit: str
    detail: str
    target: float | None = None
    at_least: bool = False  # The target is a floor, rather than a ceiling.

    @property
    def missed(self) -> bool:
        if self.target is None:
            return False
        return self.value < self.target if self.at_least else self.value > self.target

    def __str__(self) -> str:
        verdict = ""
        if self.target is not None:
            bound = "at least" if self.at_least else "at most"
            verdict = f"{'MISSED' if self.missed else 'met':6} {bound} {self.target:g}{self.unit}"
        return f"{self.what:62} {self.value:7.4g}{self.unit:4} {verdict:24} {self.detail}"


def median_row(
    what: str,
    samples: Sequence[float],
    unit: str,
    detail: str,
    target: float | None = None,
    *,
    at_least: bool = False,
) -> Row:
    """The median, with a 95% bootstrap interval."""
    draw = random.Random(0)
    medians = sorted(statistics.median(draw.choices(samples, k=len(samples))) for _ in range(1000))
    interval = f"95% {medians[25]:.4g} to {medians[974]:.4g}"
    return Row(
        what,
        statistics.median(samples),
        unit,
        "; ".join(filter(None, [interval, detail])),
        target,
        at_least,
    )
