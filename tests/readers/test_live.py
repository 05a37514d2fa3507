"""Real workers, read by programs that know nothing of profctl."""

import json
import os
from collections import Counter

import pytest

from harness import Running
from harness.users import OWNER, STRANGER, as_user

NESTING = {
    "step": None,
    "phase": "step",
    "typed": "phase",
    "dynamic": "typed",
    "all_reduce": "dynamic",
    "send": "dynamic",
    "checkpoint": "dynamic",
    "request": None,
}


def test_a_live_capture_reads_the_same_in_every_format(lab, export, trace_processor, tensorflow):
    workers = [lab.worker(rank, args=[rank * 10**10, 200]) for rank in range(2)]
    capture = lab.recording(workers)
    for worker in workers:
        worker.do("one_of_each")
        worker.do("spans 20000")
    result = capture.interrupt()
    totals = {op["name"]: op["total_ns"] for op in result.json["ops"]}

    for format_name, lost_ns in [("perfetto", 0), ("chrome", 1)]:
        slices = trace_processor(export(lab.output, format_name)).slices()
        slices = [each for each in slices if each.category not in ("off_cpu", "wall_sample")]
        assert Counter(each.name for each in slices) == result.counts | {"checkpoint": 2}
        assert {each.name: each.parent for each in slices if each.name != "work"} == NESTING
        for name, total in totals.items():
            read = sum(each.duration for each in slices if each.name == name)
            assert 0 <= total - read <= lost_ns * result.counts[name]
        # Rank 0 was told first, and its clock is 10 s behind.
        starts = {each.process[:6]: each.start for each in slices if each.name == "step"}
        error_ns = sum(clock["error_ns"] for clock in result.column("clock"))
        assert -error_ns <= starts["rank 1"] - starts["rank 0"] <= result.json["duration_ns"]

    view = tensorflow(export(lab.output, "runmetadata"))
    assert Counter(op.title for op in view.ops) == result.counts
    assert len(view.devices) == 2
    start_us = result.json["start_unix_ns"] // 1000
    assert all(0 <= op.start - start_us <= result.json["duration_ns"] / 1000 + 1 for op in view.ops)


@pytest.fixture
def grpcurl(lab):
    if not os.environ.get("PROFCTL_TEST_GRPCURL"):
        pytest.skip("PROFCTL_TEST_GRPCURL is not set; run ./dev test --all")
    return lambda *args, under=(): Running(
        lab.spawn([*under, os.environ["PROFCTL_TEST_GRPCURL"], "-plaintext", *args])
    )


def test_grpcurl_needs_only_reflection_and_a_duration(lab, grpcurl):
    worker = lab.worker(0)
    worker.do("steps 2000 0")
    assert "profctl.v1.Profiler" in grpcurl(worker.address, "list").wait().out
    health = grpcurl(worker.address, "grpc.health.v1.Health/Check").wait()
    assert health.json == {"status": "SERVING"}

    request = '{"opts":{"duration":1}}'
    stream = grpcurl("-d", request, worker.address, "profctl.v1.Profiler/Profile").wait()
    messages = json.loads("[" + stream.out.replace("\n}\n{", "},{") + "]")
    assert (stream.code, "started" in messages[0], "ended" in messages[-1]) == (0, True, True)
    names = {
        node["node_name"]
        for message in messages[1:-1]
        for device in message["run_metadata"]["step_stats"]["dev_stats"]
        for node in device["node_stats"]
    }
    assert names == {"step", "work"}


def test_grpcurl_works_for_the_jobs_user_and_for_no_other(lab, grpcurl):
    worker = lab.worker(0, under=as_user(OWNER))
    call = [worker.address, "profctl.v1.Profiler/Status"]
    assert grpcurl(*call, under=as_user(OWNER)).wait().json["worker"]["pid"] == worker.pid
    assert "admits only its own user" in grpcurl(*call, under=as_user(STRANGER)).wait().err


def test_grpcurl_needs_the_token_even_to_list(lab, grpcurl):
    worker = lab.worker(0, PROFCTL_TOKEN="secret")
    assert "Unauthenticated" in grpcurl(worker.address, "list").wait().err
    assert grpcurl("-H", "authorization: Bearer secret", worker.address, "list").wait().code == 0
