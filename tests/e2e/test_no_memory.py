"""Captures of a worker that has hardly any address space left."""

import re
import resource
from pathlib import Path

import pytest

UNLIMITED = resource.RLIM_INFINITY


def leave_room(worker, room):
    used = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1])
    limit = UNLIMITED if room == UNLIMITED else (used << 10) + room
    resource.prlimit(worker.pid, resource.RLIMIT_AS, (limit, UNLIMITED))


@pytest.mark.usefixtures("plain_memory")
def test_a_capture_names_the_lack_of_memory_and_a_later_one_works(lab):
    # With one malloc arena, no thread has address space in reserve.
    worker = lab.worker(MALLOC_ARENA_MAX="1")
    worker.do("steps 1000 0")
    messages = []
    for room_kib in [2048, 40_000, *range(512, 4096, 256)]:
        leave_room(worker, room_kib << 10)
        result = lab.capture([worker], "--all", "--force")
        leave_room(worker, UNLIMITED)
        if result.code != 0:
            messages.append(result.err)
    assert "cannot reserve 32 MB for events" in messages[0]
    assert all(re.search("memory|events were dropped", message) for message in messages), messages
    assert lab.capture([worker]).counts["work"] > 0
    assert worker.wait().code == 0


@pytest.mark.usefixtures("plain_memory")
def test_a_worker_that_cannot_even_answer_is_not_taken_for_another_protocol(lab):
    worker = lab.worker()
    leave_room(worker, 0)
    result = lab.run("status", "--json", "--timeout", 30, "-w", worker.address)
    assert result.column("status") == ["busy"]
    assert "out of memory" in result.column("message")[0]
