"""Python stacks in snapshots, in each interpreter that is at hand."""

import json
import os
import sys
from pathlib import Path

import pytest

from harness import wait_until
from harness.faults import WITHOUT_PERF

JOB = Path(__file__).with_name("stacks_job.py")
OTHER_PYTHONS = [path for path in os.environ.get("PROFCTL_TEST_PYTHONS", "").split(":") if path]
PYTHONS = [
    pytest.param(sys.executable, id="toolchain"),
    *(pytest.param(path, id=path, marks=pytest.mark.slow) for path in OTHER_PYTHONS),
]


class Job:
    def __init__(self, lab, worker):
        self.lab, self.worker, self.pid = lab, worker, worker.pid

    def start_snapshot(self):
        flags = ["--workers", self.worker.address, "--timeout", 30]
        return self.lab.start("snapshot", "--json", *flags, "-o", self.lab.folder / "now.pctl")

    def threads(self):
        result = self.start_snapshot().wait()
        assert result.column("status") == ["ok"], result.err
        return {each["tid"]: group for group in result.json["stacks"] for each in group["threads"]}

    def until(self, tid, innermost, **fields):
        """The first snapshot that has the thread there, and had the time to copy its stack."""
        threads = {}

        def there():
            threads.clear()
            threads.update(self.threads())
            thread = threads.get(tid, {})
            if thread.get("native") == ["[incomplete]"]:
                return False
            return thread.get("python", [])[:1] == [innermost] and fields.items() <= thread.items()

        try:
            wait_until(there, f"the thread is in {innermost} with {fields}")
        except TimeoutError:
            pytest.fail(f"the thread stayed at {threads.get(tid)}")
        return threads


def frame(function):
    lines = JOB.read_text().splitlines()
    (line,) = (at for at, text in enumerate(lines, 1) if text.endswith(f"# in {function}"))
    return f"{function} (stacks_job.py:{line})"


def holders(threads):
    return [tid for tid, thread in threads.items() if thread["holds_gil"]]


@pytest.fixture(params=PYTHONS)
def job(request, installed, package_env):
    return Job(installed, installed.worker(0, program=request.param, args=[JOB], **package_env))


def test_blocked_and_deadlocked_threads(job):
    reader, first, second, deep, own = json.loads(job.worker.do("blocks"))
    for tid in first, second:
        job.until(tid, frame("take_both"), state="blocked", system_call="futex")
    job.until(deep, frame("load_batch"), system_call="read")
    threads = job.until(reader, frame("load_batch"), state="blocked", system_call="read")

    assert threads[reader]["python"][1] == frame("train_step")
    assert "_bootstrap (threading.py:" in threads[reader]["python"][-1]
    assert "_PyEval_EvalFrameDefault" in threads[reader]["native"]
    assert threads[reader]["native"][-1] != "[incomplete]"
    assert threads[deep]["python"][-2].startswith("recurse (")
    assert threads[deep]["python"][-1] == "[incomplete]"
    assert len("\n".join(threads[deep]["python"] + threads[deep]["native"])) <= 32 << 10
    wait_until(
        lambda: set(job.threads()) == {job.pid, reader, first, second, deep}, f"{own} is out"
    )
    wait_until(lambda: not holders(job.threads()), "the GIL is free")


@pytest.mark.parametrize(
    ("function", "state"),
    [("spin_in_python", "running"), ("spin_in_c", "running"), ("sleep_with_gil", "blocked")],
)
def test_a_thread_that_keeps_the_gil(job, function, state):
    reader = json.loads(job.worker.do("blocks"))[0]
    job.until(reader, frame("load_batch"), system_call="read")
    job.worker.send(function)
    threads = job.until(job.pid, frame(function), state=state, holds_gil=True)
    assert holders(threads) == [job.pid]
    assert threads[job.pid]["python"][-1].startswith("<module> (stacks_job.py:")
    assert "_PyEval_EvalFrameDefault" in threads[job.pid]["native"]
    assert threads[reader]["python"][:2] == [frame("load_batch"), frame("train_step")]


def test_without_perf_events_a_running_thread_has_its_python_stack(installed, package_env):
    options = {"program": sys.executable, "args": [JOB], "under": WITHOUT_PERF}
    job = Job(installed, installed.worker(0, **options, **package_env))
    job.worker.send("spin_in_python")
    wait_until(
        lambda: job.threads()[job.pid]["python"][:1] == [frame("spin_in_python")], "it is seen"
    )
    thread = job.threads()[job.pid]
    assert (thread["state"], thread["holds_gil"]) == ("running", True)
    assert thread["native"] == ["[incomplete]"]


def test_during_a_sampling_capture(job):
    capture = job.lab.recording([job.worker], "--sample", "--sample-hz", 1000)
    job.worker.send("spin_in_c")
    for _ in range(3):
        job.until(job.pid, frame("spin_in_c"), state="running", holds_gil=True)
    wait_until(
        lambda: any(job.lab.run("summary", "--json", job.lab.output).column("samples")),
        "samples arrive",
    )
    assert capture.interrupt().column("status") == ["ok"]


def test_no_system_call_is_interrupted(job):
    job.worker.send("naps")
    seen = []

    def seen_often():
        thread = job.threads()[job.pid]
        if any(each.startswith("naps (") for each in thread["python"]):
            seen.append(thread["state"])
        return seen.count("running") >= 10 and "blocked" in seen

    wait_until(seen_often, "it has been seen running and blocked")
    assert job.worker.process.poll() is None


def test_threads_come_and_go_and_the_interpreter_exits(job):
    reader = json.loads(job.worker.do("churns"))[0]
    for _ in range(10):
        job.until(reader, frame("load_batch"), system_call="read")
    snapshots = [job.start_snapshot() for _ in range(4)]
    snapshots[0].wait()
    assert job.worker.wait().code == 0
