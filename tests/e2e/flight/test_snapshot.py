"""`profctl snapshot` of workers with and without the flight recorder."""

import os
import subprocess

import pytest

from harness import read_events, true_clock_errors_ns, wait_until
from harness.faults import without_sanitizer

ON = {"PROFCTL_FLIGHT_RECORDER": "1"}


def test_it_fetches_what_happened_before_it_was_asked_and_again(lab):
    workers = [lab.worker(rank, **ON) for rank in range(2)]
    for count, worker in enumerate(workers, 100):
        worker.do("begin outer")
        worker.do(f"spans {count}")
    for _ in range(2):
        result = lab.snapshot(workers, "--last", "1h")
        assert (result.code, result.err) == (0, "")
        assert result.column("spans") == [101, 102]
    assert {(each.name, each.parent, each.cut) for each in read_events(lab)} >= {
        ("outer", "", True),
        ("work", "outer", False),
    }


def test_last_bounds_the_window_and_an_older_open_span_is_in_it(lab):
    worker = lab.worker(0, **ON)
    worker.do("begin old")
    worker.do("spans 5")
    wait_until(lambda: "work" not in lab.snapshot([worker], "--last", 0.2).counts, "they are old")
    result = lab.snapshot([worker], "--last", 0.2)
    assert result.counts == {"old": 1}
    assert result.json["duration_ns"] == pytest.approx(0.2e9, rel=0.01)


def test_a_capture_runs_beside_it_and_keeps_its_own_detail_out_of_it(lab):
    worker = lab.worker(0, **ON)
    worker.do("spans 7")
    capture = lab.start_capture([worker], "--extended", "-o", "capture.pctl")

    def is_captured():
        worker.do("named 6869")
        summary = lab.run("summary", "--json", "capture.pctl")
        return "hi" in summary.counts

    wait_until(is_captured, "the capture is recording")
    worker.do("spans 5")
    assert lab.snapshot([worker], "--last", "1h").counts["work"] == 12
    assert "process_counter" not in {each.kind for each in read_events(lab)}
    result = capture.interrupt()
    assert (result.code, result.counts["work"]) == (0, 5)
    assert worker.do("is_recording") == "1"


def test_the_past_is_aligned_within_the_bound_under_offset_and_drift(lab):
    skews = [(10 * 10**9, 200), (-10 * 10**9, -200)]
    workers = [lab.worker(rank, args=skew, **ON) for rank, skew in enumerate(skews)]
    for worker in workers:
        worker.do("tell_time")
    results = []

    def reaches():
        results.append(lab.snapshot(workers, "--last", 2))
        return results[-1].json["duration_ns"] > 1.9e9

    wait_until(reaches, "the workers have a past")
    for rank, clock in enumerate(results[-1].column("clock")):
        assert max(true_clock_errors_ns(lab, rank)) <= clock["error_ns"]


def test_with_the_flight_recorder_off_only_asking_for_the_past_is_partial(lab):
    worker = lab.worker(0)
    worker.do("hang_in_collective 12 40")
    assert lab.snapshot([worker]).code == 0
    assert worker.do("is_recording") == "0"
    result = lab.snapshot([worker], "--last", 10)
    assert (result.code, result.column("status")) == (3, ["ok"])
    assert "PROFCTL_FLIGHT_RECORDER=1" in result.err


def test_memory_stays_within_the_cap_and_the_reach_is_what_is_left(lab):
    worker = lab.worker(0, PROFCTL_BUFFER_MB="16", **ON)
    lab.snapshot([worker])
    before_mib = worker.resident_mib()
    for _ in range(50):
        worker.do("heavy 1000")  # 2 MB
    result = lab.snapshot([worker], "--last", "1h", "--allow-partial")
    assert 0 < result.counts["heavy"] < 2000
    if not os.environ.get("PROFCTL_TEST_SANITIZER"):
        assert worker.resident_mib() - before_mib < 24


@pytest.mark.parametrize("last", ["0", "-1", "soon", "25h", ""])
def test_a_bad_window_is_bad_usage(lab, last):
    result = lab.run("snapshot", "--workers", "127.0.0.1:1", f"--last={last}")
    assert result.code == 2
    assert "--last" in result.err


def test_a_bad_setting_is_named(lab):
    greeting = lab.worker(0, PROFCTL_FLIGHT_RECORDER="yes").greeting
    assert "PROFCTL_FLIGHT_RECORDER is 'yes', and must be 0, 1 or ops" in greeting


@pytest.mark.parametrize(
    "count", [10, pytest.param(100, marks=[pytest.mark.slow, without_sanitizer])]
)
def test_snapshots_under_full_load_lose_nothing_uncounted_and_repeat_nothing(lab, count):
    """tests/agent/flight_recorder_test.cc takes a thousand, and without any drop."""
    worker = lab.worker(0, **ON)
    worker.do("numbered")
    seen = 0
    for taken in range(count):
        result = lab.snapshot([worker], "--last", "1h" if taken % 100 == 9 else "10ms")
        assert result.column("status") == ["ok"]
        check = [lab.bin / "tests/e2e/flight/check_numbers", lab.output]
        spans, repeated, gaps = map(int, subprocess.check_output(check).split())
        (dropped,) = result.column("dropped")
        assert repeated == 0
        assert gaps <= dropped
        assert result.code == (3 if dropped or "starved" in result.err else 0)
        seen += spans
    assert seen > 0
