"""profctl start, stop and dump: a capture that outlives the command that began it."""

import time

import pytest

from e2e.imports.tensorflow_messages import Parsed
from harness import records, true_clock_errors_ns


@pytest.fixture
def control(lab):
    def run(command, workers, *flags):
        output = ["-o", lab.output] if command == "dump" else []
        addresses = ",".join(worker.address for worker in workers)
        return lab.run(command, "--json", "--timeout", 30, "-w", addresses, *output, *flags)

    return run


def test_a_script_starts_runs_a_load_stops_and_dumps(lab, control):
    workers = [lab.worker(rank) for rank in range(2)]
    started = control("start", workers)
    assert (started.code, started.column("status")) == (0, ["ok", "ok"])
    assert list(lab.folder.iterdir()) == []
    for rank, worker in enumerate(workers):
        worker.do(f"spans {100_000 + rank}")
    assert lab.capture(workers).column("status") == ["busy", "busy"]

    assert control("stop", workers).code == 0
    assert [worker.do("is_recording") for worker in workers] == ["0", "0"]
    workers[0].do("spans 5")
    dumped = control("dump", workers)
    assert (dumped.code, dumped.column("spans")) == (0, [100_000, 100_001])

    again = control("dump", workers)
    assert (again.code, "profctl start" in again.err) == (1, True)
    assert lab.run("summary", "--json", lab.output).json == dumped.json
    assert control("stop", workers).code == 1


def test_dump_ends_a_capture_that_is_still_running(lab, control):
    worker = lab.worker(0)
    control("start", [worker], "--no-kernel")
    worker.do("one_of_each")
    assert set(control("dump", [worker]).counts) == {"step", "phase", "all_reduce", "send"}
    assert worker.do("is_recording") == "0"


def test_the_time_limit_ends_it_and_what_it_holds_survives_another_capture(lab, control):
    worker = lab.worker(0)
    worker.do("steps 2000 0")
    control("start", [worker], "--duration", 1)
    worker.wait_recording(False)
    capture = lab.recording([worker])
    worker.do("one_of_each")
    assert "typed" in capture.interrupt().counts
    assert set(control("dump", [worker]).counts) == {"step", "work"}


def test_a_second_start_says_that_it_replaces_what_was_not_dumped(lab, control):
    worker = lab.worker(0)
    control("start", [worker])
    assert control("start", [worker]).column("status") == ["busy"]
    control("stop", [worker])
    assert "never dumped" in control("start", [worker]).err


def test_what_it_holds_stays_within_the_cap_and_the_rest_is_counted(lab, control):
    worker = lab.worker(0, PROFCTL_BUFFER_MB="8")
    control("start", [worker])
    for _ in range(50):
        worker.do("heavy 1000")
    dumped = control("dump", [worker])
    (shown,) = dumped.json["workers"]
    assert (dumped.code, shown["spans"] + shown["dropped"]) == (3, 50_000)
    assert 0 < lab.output.stat().st_size < 2 << 20


def test_clocks_are_measured_at_the_start_as_well(lab, control):
    worker = lab.worker(0, args=[10**10, 200])
    worker.do("tell_time")
    control("start", [worker], "--duration", 2)
    started_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    worker.wait_recording(False)
    (clock,) = control("dump", [worker]).column("clock")
    assert max(true_clock_errors_ns(lab, 0)) <= clock["error_ns"]
    rounds = [Parsed(payload) for _, kind, payload in records(lab.output.read_bytes()) if kind == 3]
    sent_ns = [ping[1] for each in rounds for ping in each.every(1)]
    assert min(sent_ns) < started_ns < max(sent_ns)


def test_a_recording_that_ended_at_its_limit_says_so(lab, control):
    worker = lab.worker(0)
    control("start", [worker])
    assert "time limit" not in control("dump", [worker]).out

    control("start", [worker], "--duration", 0.2)
    worker.wait_recording(False)
    dumped = control("dump", [worker])
    assert dumped.column("status") == ["ok"]
    assert "ended at its time limit" in dumped.column("message")[0]
    assert "time limit" in " ".join(lab.run("summary", lab.output).out.split())
