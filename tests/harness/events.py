"""A capture's events, by way of the CSV export."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.processes import Lab


@dataclass
class Event:
    rank: str
    thread: str
    kind: str
    name: str
    start_ns: int
    end_ns: int
    parent: str
    cut: bool
    args: dict[str, Any]

    def every(self, key: str) -> list[Any]:
        """The values of an argument that may repeat."""
        return [value for name, value in self.args.items() if name.partition("#")[0] == key]

    def holds(self, other: "Event") -> bool:
        return self.start_ns <= other.start_ns and other.end_ns <= self.end_ns


def read_events(lab: Lab, path: Path | None = None, *, wall_samples: bool = False) -> list[Event]:
    """In the order in which they began. Wall samples come at random, and so only if asked for."""
    result = lab.run("export", path or lab.output, "--format", "csv", "-o", "-", "--allow-partial")
    assert result.code == 0, result.err
    events = [
        Event(
            rank=row["rank"],
            thread=row["thread"],
            kind=row["kind"],
            name=row["name"],
            start_ns=int(row["start_ns"]),
            end_ns=int(row["start_ns"]) + int(row["duration_ns"]),
            parent=row["parent"],
            cut=bool(row["cut"]),
            args=json.loads(row["args"] or "{}"),
        )
        for row in csv.DictReader(io.StringIO(result.out))
        if wall_samples or row["kind"] != "wall_sample"
    ]
    return sorted(events, key=lambda event: event.start_ns)
