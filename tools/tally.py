"""Counts test cases from what pytest and Bazel report."""

import dataclasses
import json
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

# A shared machine pauses now and then. A run has about 50 live verdicts, so one that was right half
# the time would need about 25 repeats.
MAX_REPEATS = 3


@dataclasses.dataclass
class Tally:
    passed: int = 0
    skipped: int = 0
    failures: list[str] = dataclasses.field(default_factory=list)
    repeats: list[str] = dataclasses.field(default_factory=list)  # See tests/harness/repeats.py.

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.passed + other.passed,
            self.skipped + other.skipped,
            self.failures + other.failures,
            self.repeats + other.repeats,
        )

    def __str__(self) -> str:
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        repeated = f", {len(self.repeats)} repeated" if self.repeats else ""
        return f"{self.passed} passed, {len(self.failures)} failed{skipped}{repeated}"

    def within_repeat_budget(self) -> "Tally":
        """For a whole run: adds a failure if too many measurements were repeated."""
        if len(self.repeats) <= MAX_REPEATS:
            return self
        return self + Tally(failures=[f"more than {MAX_REPEATS} measurements were repeated"])

    def unless_explained(self, failure: str) -> "Tally":
        """For a run that went wrong: adds `failure` if no test case owns up to it."""
        return self if self.failures else self + Tally(failures=[failure])


def read_junit(report: Path) -> Tally:
    """The cases in a JUnit file. One that is missing or cut is a failure."""
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except (OSError, ElementTree.ParseError):
        return Tally(failures=["ended without a readable report"])
    tally = Tally()
    for case in cases:
        outcomes = {child.tag for child in case}
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        tally.repeats += [name for _ in case.iterfind("properties/property[@name='repeated']")]
        if outcomes & {"failure", "error"}:
            tally.failures.append(name)
        elif "skipped" in outcomes or case.get("status") == "notrun":
            tally.skipped += 1
        else:
            tally.passed += 1
    return tally


def read_build_events(log: Path) -> Tally:
    """The cases of one `bazel test`, from its --build_event_json_file.

    The log names the reports of that very run, so those that an earlier run left do not count.
    """
    tally = Tally()
    wanted, finished = set(), set()
    for line in log.read_text().splitlines(keepends=True) if log.exists() else []:
        if not line.endswith("\n"):  # Bazel was killed here.
            break
        event = json.loads(line)
        if "testSize" in event.get("configured", {}):
            wanted.add(event["id"]["targetConfigured"]["label"])
        if result := event.get("testResult"):
            label = event["id"]["testResult"]["label"]
            finished.add(label)
            cases = Tally()
            for output in result.get("testActionOutput", []):
                if output["name"] == "test.xml":
                    cases += read_junit(Path(unquote(urlparse(output["uri"]).path)))
            if result["status"] != "PASSED":
                cases = cases.unless_explained(result["status"])
            cases.failures = [f"{label} {name}" for name in cases.failures]
            tally += cases
    return tally + Tally(failures=[f"{label} did not run" for label in sorted(wanted - finished)])
