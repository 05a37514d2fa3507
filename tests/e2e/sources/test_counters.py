"""--extended: the counters about the whole process."""

import pytest

from harness import wait_until

pytestmark = pytest.mark.serial


@pytest.mark.parametrize("restrictions", [[], ["nobody"]], ids=["self", "nobody"])
def test_counters_come_all_through_a_capture_and_at_its_close(start_job, restrictions):
    job = start_job("refuse", *restrictions)
    capture = job.recording("--extended")
    wait_until(
        lambda: len({row["start_ns"] for row in job.rows("process_counter")}) >= 2, "two readings"
    )
    written = 0 if restrictions else int(job.do(f"write {job.lab.folder / 'data'} 1000000"))
    job.do("spin")
    resident_bytes = job.worker.resident_mib() * 2**20  # Before the agent gives its buffers back.
    result = capture.interrupt()
    assert result.code == 0
    last = {row["name"]: row["args"]["value"] for row in job.rows("process_counter")}
    assert last["cpu_ns"] >= 99e6
    assert last["resident_bytes"] == pytest.approx(resident_bytes, rel=0.5)
    assert last["network_sent_bytes"] > 0  # The capture itself, on loopback.
    note = job.source(result, "counters")["note"] or ""
    assert "disk_written_bytes" in note or last["disk_written_bytes"] >= written
    assert ("throttled_ns" in last) != ("throttled_ns" in note)


def test_there_are_none_unless_asked_for(start_job):
    job = start_job("refuse")
    capture = job.recording()
    job.do("spin")
    assert capture.interrupt().code == 0
    assert job.rows("span")
    assert not job.rows("process_counter")
