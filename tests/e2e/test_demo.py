"""The example job, run by the demo's own script."""

import csv
import io
import json
from pathlib import Path

import pytest

from harness import Running
from harness.faults import delivered, first_finding
from harness.repeats import measured

SCRIPT = Path(__file__).parents[2] / "examples/data_parallel/demo.sh"


def test_the_example_prints_its_usage(lab):
    train = lab.bin / "examples/data_parallel/train"
    asked, wrong = (Running(lab.spawn([train, word])).wait() for word in ["--help", "--steps=3"])
    assert (asked.code, asked.out.startswith("Usage:"), asked.err) == (0, True, "")
    assert (wrong.code, wrong.err) == (2, "train: unknown argument --steps=3\n" + asked.out)


@pytest.mark.serial
def test_the_demo_shows_the_slow_rank_and_leaves_files_but_no_workers(lab):
    train = lab.bin / "examples/data_parallel/train"
    capture = lab.folder / "demo files/demo.pctl"

    def run_demo():
        return delivered(Running(lab.spawn([SCRIPT, lab.command, train, "demo files"])).wait())

    def check(demo):
        assert (demo.code, demo.err) == (0, "")
        (load_batch,) = (line for line in demo.out.splitlines() if line.startswith("load_batch"))
        assert "rank 2" in load_batch
        finding = first_finding(lab.run("summary", "--json", capture))
        assert (finding["ranks"], finding["where"]) == ([2], "load_batch")

    demo = measured(run_demo, check)
    assert "Complete capture: 4 of 4 workers" in demo.out
    assert (lab.folder / "demo files/demo.pftrace").stat().st_size > 0
    assert demo.out.splitlines()[-1] == "demo files/demo.html"

    finding = first_finding(lab.run("summary", "--json", capture))
    assert (
        finding["message"].partition(", blocked")[0]
        in (lab.folder / "demo files/demo.html").read_text()
    )
    pids = lab.run("summary", "--json", capture).column("pid")
    assert [pid for pid in pids if Path(f"/proc/{pid}").exists()] == []

    # No rank can leave an all-reduce before the last has entered it, so on one true clock the
    # four spans of each sequence number overlap.
    rows = csv.DictReader(io.StringIO(lab.run("export", capture, "--format", "csv", "-o", "-").out))
    rounds = {}
    for row in rows:
        if row["name"] == "all_reduce" and not row["cut"]:
            start = int(row["start_ns"])
            sequence = json.loads(row["args"])["sequence"]
            rounds.setdefault(sequence, []).append((start, start + int(row["duration_ns"])))
    slack = 2 * max(c["error_ns"] for c in lab.run("summary", "--json", capture).column("clock"))
    whole = [spans for spans in rounds.values() if len(spans) == 4]
    assert whole
    for spans in whole:
        assert max(start for start, _ in spans) <= min(end for _, end in spans) + slack
