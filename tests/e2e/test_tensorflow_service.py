"""The agent's /tensorflow.ProfilerService/, as a client that knows only field numbers sees it."""

import re
import time

import pytest

from harness import wait_until
from server import tensorflow_client as tf
from server.tensorflow_client import Call, XSpace, decode, encode, profile_request


def call(worker, method, request, **metadata):
    return Call(worker, method, request, **metadata).finish()


def recording(worker, **options):
    profile = Call(worker, "Profile", profile_request(**options))
    worker.wait_recording()
    return profile


def terminate(worker, session=b"session"):
    assert call(worker, "Terminate", encode({1: session})).code == tf.OK


def stop(worker, profile):
    terminate(worker)
    return profile.finish()


def test_the_reply_has_every_event_and_no_file_is_written(lab):
    worker = lab.worker(3)
    before_ns = time.time_ns()
    profile = recording(worker, more={5: bytes(lab.folder / "logs"), 7: b"name"})
    for command in ("one_of_each", "spans 20000", "begin open"):
        worker.do(command)
    space = stop(worker, profile).xspace()
    once = ["step", "phase", "typed", "dynamic", "all_reduce", "send", "request", "open"]
    once += ["loss", "checkpoint"]
    assert space.counts == dict.fromkeys(once, 1) | {"work": 20000}
    assert (space.lost(), profile.empty_trace) == (0, False)
    assert (space.stats["rank"], space.stats["pid"]) == (3, worker.pid)
    start_ns, stop_ns = space.stats["profile_start_time"], space.stats["profile_stop_time"]
    assert before_ns - 10**9 < start_ns < stop_ns < time.time_ns() + 10**9
    assert not any("gpu" in warning for warning in space.warnings)
    assert list(lab.folder.iterdir()) == []


def test_emit_xspace_moves_it_to_its_own_field(lab):
    worker = lab.worker()
    profile = recording(worker, more={9: 1})
    worker.do("spans 5")
    reply = decode(stop(worker, profile).reply)
    assert (list(reply), XSpace(reply[8][0]).counts) == ([8], {"work": 5})


def test_terminate_ends_only_the_capture_with_its_id(lab):
    worker = lab.worker()
    profile = recording(worker)
    terminate(worker, b"another")
    terminate(worker, b"")
    assert lab.capture([worker]).column("status") == ["busy"]
    worker.do("spans 2")
    assert stop(worker, profile).xspace().counts == {"work": 2}

    capture = lab.recording([worker])
    terminate(worker)
    busy = call(worker, "Profile", profile_request(1))
    assert (busy.code, "busy with another capture" in busy.message) == (tf.ALREADY_EXISTS, True)
    worker.do("spans 3")
    assert capture.interrupt().counts == {"work": 3}


def test_only_an_idle_window_that_ran_its_length_is_an_empty_trace(lab):
    worker = lab.worker()
    idle = call(worker, "Profile", profile_request(1))
    assert idle.empty_trace
    assert any("nothing was recorded" in warning for warning in idle.xspace().warnings)
    assert not stop(worker, recording(worker)).empty_trace


def test_levels_choose_what_is_recorded(lab):
    worker = lab.worker()
    profile = recording(worker, host=1, python=1)
    worker.do("spans 1")
    space = stop(worker, profile).xspace()
    assert space.counts == {"work": 1}
    assert any("python_tracer_level" in warning for warning in space.warnings)

    def counts(host):
        return call(worker, "Profile", profile_request(250, host=host)).xspace().counts

    wait_until(lambda: counts(3), "the process's counters are recorded")
    assert counts(2) == {}
    worker.do("steps 1000 0")
    assert counts(0) == {}


def test_it_waits_for_a_near_start_and_not_for_a_far_one(lab):
    worker = lab.worker()
    start_ns = time.time_ns() + 300_000_000
    near = call(worker, "Profile", profile_request(50, start_ns=start_ns)).xspace()
    assert near.stats["profile_start_time"] > start_ns - 100_000_000
    assert near.stats["profile_stop_time"] > start_ns
    past_deadline = {"start_ns": time.time_ns() + 59 * 10**9}, {"grpc_timeout": "30S"}
    for options, metadata in [({"start_ns": 2**64 - 1}, {}), past_deadline]:
        far = call(worker, "Profile", profile_request(1, **options), **metadata).xspace()
        assert any("began at once" in warning for warning in far.warnings)


def test_bad_requests_are_refused_by_name(lab):
    worker = lab.worker()
    for method, request, word in [
        ("Profile", b"", "duration_ms"),
        ("Profile", profile_request(2**64 - 1), "duration_ms"),
        ("Profile", profile_request(1, host=0, device=0), "tracer_level"),
        ("Monitor", encode({1: 60_001}), "duration_ms"),
    ]:
        refused = call(worker, method, request)
        assert (refused.code, word in refused.message) == (tf.INVALID_ARGUMENT, True)
    assert call(worker, "Profile", b"\xff\xff").code != tf.OK
    assert call(worker, "Profile", encode({1: 1})).code == tf.OK


def test_a_token_guards_all_three(lab):
    worker = lab.worker(PROFCTL_TOKEN="secret")
    for method, request in [("Profile", profile_request(1)), ("Terminate", b""), ("Monitor", b"")]:
        assert call(worker, method, request).code == tf.UNAUTHENTICATED
        assert call(worker, method, request, authorization="Bearer no").code == tf.UNAUTHENTICATED
        assert call(worker, method, request, authorization="Bearer secret").code == tf.OK


def test_reflection_lists_only_what_it_can_describe(lab):
    method = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    listed = decode(call(lab.worker(), method, encode({7: b"*"})).reply)[6][0]
    names = [decode(service)[1][0] for service in decode(listed)[1]]
    assert [name for name in names if not name.startswith(b"grpc.")] == [b"profctl.v1.Profiler"]


def test_a_client_that_leaves_ends_its_capture(lab):
    worker = lab.worker()
    recording(worker).close()
    worker.wait_recording(False)
    wait_until(lambda: call(worker, "Profile", profile_request(1)).code == tf.OK, "it is free")


def test_the_job_exits_during_a_capture_and_a_monitor(lab):
    worker = lab.worker()
    calls = [Call(worker, "Monitor", encode({1: 60_000})), recording(worker)]
    assert worker.wait().code == 0
    for each in calls:
        each.close()


def test_a_client_that_stops_reading_loses_the_slot(lab):
    worker = lab.worker()
    stalled = recording(worker)
    worker.do("spans 50000")
    terminate(worker)
    stalled.wait_for_first_bytes()
    wait_until(lambda: call(worker, "Profile", profile_request(1)).code == tf.OK, "it is free")
    stalled.close()


@pytest.mark.parametrize(
    ("cap_mib", "command", "times"),
    [(16, "spans 100000", 10), (16, "heavy 200", 50), (4, "spans 20000", 20)],
)
def test_it_is_cut_at_the_cap_and_counts_the_rest(lab, plain_memory, cap_mib, command, times):
    worker = lab.worker(PROFCTL_BUFFER_MB=str(cap_mib))
    call(worker, "Monitor", b"")
    idle_mib = worker.resident_mib()
    profile = recording(worker)
    for _ in range(times):
        worker.do(command)
        call(worker, "Monitor", encode({1: 15}))  # Lets the drain come by.
    space = stop(worker, profile).xspace()
    # Beside the cap there is the code that a first capture pages in, and its threads' stacks.
    assert worker.peak_mib() - idle_mib < cap_mib + 3
    assert 0 < space.size < cap_mib * 2**19 + 2**14
    emitted = times * int(command.split()[1])
    # Records of time off the CPU count among what is lost, and are no events of an XSpace.
    assert emitted <= space.counts.total() + space.lost() < emitted + 5000
    assert space.lost() > 0


def test_monitor_reports_the_steps_of_its_window(lab):
    worker = lab.worker(2)

    def monitor(duration_ms, timestamp=0):
        return decode(call(worker, "Monitor", encode({1: duration_ms, 3: timestamp})).reply)[1][0]

    assert re.fullmatch(rb"Worker: rank 2 .*\nNow: no step.*\nSteps: 0 begun in .*\n", monitor(1))
    worker.do("steps 2000 0")
    wait_until(lambda: b"Step time: median" in monitor(50), "it has seen a whole step")
    assert re.match(rb"Time: \d{4}-.*Z\nWorker: .*\nNow: .*step \d+", monitor(0, timestamp=1))
