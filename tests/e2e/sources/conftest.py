import csv
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Lab, Worker

_SETTINGS = {
    "perf": [],
    "perf_nobody": ["nobody"],
    "forbidden": ["refuse"],
    "forbidden_nobody": ["kill", "nobody"],
}


@dataclass
class Job:
    """A worker of this folder under some restrictions, and what a capture says of it."""

    lab: Lab
    worker: Worker
    restrictions: list[str]

    @property
    def forbidden(self):
        return not {"refuse", "kill"}.isdisjoint(self.restrictions)

    def do(self, command):
        return self.worker.do(command)

    def recording(self, *flags):
        return self.lab.recording([self.worker], *flags)

    def source(self, result, name):
        (found,) = (each for each in result.column("sources")[0] if each["name"] == name)
        return found

    def rows(self, *kinds):
        """The last capture's events of these kinds, with their arguments parsed."""
        path = self.lab.folder / "out.csv"
        self.lab.run("export", self.lab.output, "--format", "csv", "-o", path)
        if not path.exists():  # The capture has not yet written enough to be read.
            return []
        with path.open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["kind"] in kinds]
        return [row | {"args": json.loads(row["args"] or "{}")} for row in rows]


@pytest.fixture
def start_job(lab):
    def start(*restrictions, **options):
        program = lab.bin / "tests/e2e/sources/worker"
        worker = lab.worker(0, program=program, args=restrictions, **options)
        job = Job(lab, worker, list(restrictions))
        paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
        filtered = "Seccomp:\t2" in Path("/proc/self/status").read_text()
        if not job.forbidden and (filtered or paranoid > 2):
            # Decided by what the worker says only where the machine gives cause to doubt.
            scheduler = job.source(lab.capture([worker]), "scheduler")
            if scheduler["method"] != "perf_events":
                pytest.skip(scheduler["note"])
        return job

    return start


@pytest.fixture(params=_SETTINGS)
def job(request, start_job):
    """With and without perf events, as whoever runs the tests and as an unprivileged user."""
    restrictions = _SETTINGS[request.param]
    if "nobody" in restrictions and os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a sanitizer's library, which is in every stack, may be closed to other users")
    return start_job(*restrictions)
