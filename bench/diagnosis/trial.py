"""One capture: the truth about the job, and what profctl said."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bench.diagnosis.plan import Fault
from harness import Result


@dataclass(frozen=True)
class Truth:
    """Nothing in it comes from profctl. It is kept beside the capture, as NAME.json."""

    job: str
    seed: int
    fault: Fault | None
    # The job's mean step during this capture, and during the healthy captures on either side.
    step_ns: float
    healthy_steps_ns: list[float]

    @property
    def healthy_step_ns(self) -> float:
        return sum(self.healthy_steps_ns) / len(self.healthy_steps_ns)

    @property
    def price_ns(self) -> float:
        return self.step_ns - self.healthy_step_ns

    def save(self, path: Path) -> None:
        fields = dataclasses.asdict(self) | {"price_ns": self.price_ns}
        path.write_text(json.dumps(fields, indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = json.loads(path.read_text())
        del fields["price_ns"]
        return cls(**fields | {"fault": fields["fault"] and Fault(**fields["fault"])})

    def __str__(self) -> str:
        if not self.fault:
            return f"no fault, with steps of {self.step_ns / 1e6:.1f} ms"
        healthy = " and ".join(f"{ns / 1e6:.1f}" for ns in self.healthy_steps_ns)
        return (
            f"{self.fault}, which costs {self.price_ns / 1e6:.1f} ms beside steps of {healthy} ms"
        )


@dataclass(frozen=True)
class Answer:
    status: str  # The verdict's, or `failed` if the command gave no summary.
    finding: dict[str, Any] | None  # The first.
    notes: list[str]

    @classmethod
    def of(cls, result: Result) -> Self:
        try:
            verdict, findings = result.json["verdict"], result.json["findings"]
        except (ValueError, KeyError):
            return cls("failed", None, [result.err.strip()])
        return cls(verdict["status"], findings[0] if findings else None, verdict["caveats"])

    def __str__(self) -> str:
        if not (first := self.finding):
            return " ".join([f"{self.status}.", *self.notes])
        cost_ms = first["cost_ns_per_step"] / 1e6
        return f"{first['kind']} on {first['ranks']} for {cost_ms:.1f} ms: {first['message']}"


@dataclass(frozen=True)
class Trial:
    name: str
    truth: Truth
    answer: Answer
    diagnosed: Answer  # By `diagnose`, just before the capture.
