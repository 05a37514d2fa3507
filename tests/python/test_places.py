"""The plain capture names the line that steps wait in, in each interpreter that is at hand."""

import re
import sys
from pathlib import Path

import pytest

from harness import read_events
from harness.faults import WITHOUT_PERF
from python.test_frames import PYTHONS

JOB = Path(__file__).with_name("waiting_job.py")
pytestmark = pytest.mark.serial


def source(comment):
    lines = JOB.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return f"{JOB.name}:{number}"


@pytest.fixture
def start(installed, package_env):
    def start(python, mode, under=()):
        return installed.worker(0, program=python, args=[JOB, mode], under=under, **package_env)

    return start


def advice(lab, worker, kind):
    result = lab.start_capture([worker], "--duration", 1.5).wait()
    assert result.code == 0, result.err
    (found,) = (each for each in result.json["advice"] if each["kind"] == kind)
    return found


@pytest.mark.parametrize("python", PYTHONS)
def test_a_blocked_step_gets_the_executing_line(installed, start, python):
    found = advice(installed, start(python, "blocked"), "blocking_call")
    line = source("the blocked line")
    assert (found["function"], found["source"]) == (f"push_metrics ({line})", line)
    assert f"blocked in `push_metrics` ({line})" in found["message"]
    assert found["saving_ns_per_step"] == pytest.approx(20e6, rel=0.25)

    samples = [e for e in read_events(installed, wall_samples=True) if e.kind == "wall_sample"]
    blocked = [each for each in samples if found["function"] in each.name]
    calls = {each.args["system_call"] for each in blocked if each.args["state"] == "blocked"}
    assert calls & {"clock_nanosleep", "pselect6", "select"}
    # Libraries' frames have their folder.
    assert "post (client/http.py:1)\n" + found["function"] in {
        "\n".join(each.name.split("\n")[:2]) for each in blocked
    }
    assert "/threading.py:" in blocked[0].name.split("\n")[-1]


def test_each_blocked_place_has_its_own_saving(installed, start):
    result = installed.start_capture([start(sys.executable, "twice")], "--duration", 2).wait()
    savings = {each["source"]: each["saving_ns_per_step"] for each in result.json["advice"]}
    assert savings[source("the blocked line")] == pytest.approx(20e6, rel=0.3)
    assert savings[source("the other blocked line")] == pytest.approx(10e6, rel=0.3)


@pytest.mark.parametrize("mode", ["lock", "async"])
def test_waiting_for_the_jobs_own_work_is_no_saving(installed, start, mode):
    result = installed.start_capture([start(sys.executable, mode)], "--duration", 1).wait()
    assert "blocking_call" not in [each["kind"] for each in result.json["advice"]]
    text = installed.run("summary", installed.output).out
    assert ("wait for a lock or for other workers in `waiter" in text) == (mode == "lock")


def test_it_needs_no_perf_events(installed, start):
    worker = start(sys.executable, "blocked", under=WITHOUT_PERF)
    assert advice(installed, worker, "blocking_call")["source"] == source("the blocked line")


@pytest.mark.parametrize("python", PYTHONS)
def test_a_wait_for_the_gil_names_its_holder(installed, start, python):
    found = advice(installed, start(python, "gil"), "gil")
    assert found["source"] == source("the holding line")
    holders = {
        event.thread
        for event in read_events(installed, wall_samples=True)
        if event.args.get("state") == "holds_gil"
    }
    (tid,) = re.findall(r"thread (\d+) holds", found["message"])
    assert [tid in holder for holder in holders] == [True]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("python", PYTHONS)
def test_a_loaders_worker_is_part_of_its_rank(installed, start, python, method):
    found = advice(installed, start(python, method), "input")
    assert found["source"] == source("the loading line")


def test_short_lived_threads_keep_their_stacks(installed, start):
    worker = start(sys.executable, "threads")
    result = installed.start_capture([worker], "--duration", 2, "--sample").wait()
    total_ns = {each["name"].split()[0]: each["total_ns"] for each in result.json["functions"]}
    (ended,) = (each for each in result.json["functions"] if each["name"].startswith("[short"))
    assert ended["self_ns"] < ended["total_ns"] / 3
    assert total_ns["render"] > 2 * total_ns.get("parse", 0)
