"""Captures of many workers: nothing is lost, and the coordinator's resources do not run out."""

import collections
import resource
import sys

import pytest

from harness import records
from harness.fleet import Fleet, is_whole, measure, names_straggler

pytestmark = pytest.mark.serial

MANY = 128
PINGS_RECORD = 3
# gRPC keeps a pool of 4 to 16 threads by the number of cores, and adds one each second while all
# are busy. A thread for each worker would be far beyond this.
GRPC_SPARE_THREADS = 16


def capture(lab, fleet):
    flags = ["--workers", ",".join(fleet.addresses), "--timeout", 30, "-o", lab.output]
    return measure(lab, "capture", "--json", "--duration", 0.5, *flags)


def open_files(soft, hard):
    return ["sh", "-c", f'ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$@"', "-"]


def test_every_span_arrives_within_the_clocks_bounds_on_the_same_threads(lab):
    few = capture(lab, Fleet(lab, 8))
    assert is_whole(few.result, 8), few.result.err
    fleet = Fleet(lab, MANY)
    many = capture(lab, fleet)

    assert is_whole(many.result, MANY), many.result.err
    assert many.result.column("rank") == list(range(MANY))
    assert many.threads <= few.threads + GRPC_SPARE_THREADS
    errors = fleet.clock_errors_ns(many.result)
    for error, clock in zip(errors, many.result.column("clock"), strict=True):
        assert error <= clock["error_ns"]
    # The straggler loses 1.2 ms a step. On a busy machine the clocks may be too rough to show that.
    worst_ns = max(clock["error_ns"] for clock in many.result.column("clock"))
    doubts_clocks = worst_ns > 1_000_000 and "the clock error is up to" in many.result.out
    assert names_straggler(many.result) or doubts_clocks
    rounds = [each for _, kind, each in records(lab.output.read_bytes()) if kind == PINGS_RECORD]
    assert len(rounds) >= MANY
    assert max(map(len, rounds)) <= 8 * 35  # 8 pings, where a few workers get 32.


def test_num_steps_keeps_the_same_steps_of_all(lab):
    result = lab.capture(Fleet(lab, 40).addresses, "--num-steps", 3, "--duration", 1)
    assert result.code == 0, result.err
    assert collections.Counter(result.column("steps")) == {3: 40}


def test_a_low_soft_limit_on_descriptors_is_raised(lab):
    addresses, under = Fleet(lab, 60).addresses, open_files(32, 256)
    result = lab.capture(addresses, under=under)
    assert is_whole(result, 60), result.err
    flags = ["--json", "--timeout", 30, "--workers", ",".join(addresses)]
    assert lab.run("status", *flags, under=under).column("status") == ["ok"] * 60


def test_a_low_hard_limit_is_named_with_the_number_that_would_do(lab):
    addresses = Fleet(lab, 60).addresses
    refused = lab.capture(addresses, under=open_files(32, 48))
    assert (refused.code, refused.json["workers"], lab.output.exists()) == (1, [], False)
    assert "needs at least 76 open files" in refused.err
    assert "cannot raise its limit past 48" in refused.err
    assert is_whole(lab.capture(addresses, under=open_files(32, 76)), 60)


def test_the_other_commands_name_a_low_hard_limit_too(lab):
    flags = ["--timeout", 30, "--workers", ",".join(Fleet(lab, 60).addresses)]
    for command in ["status", "stop"]:
        refused = lab.run(command, *flags, under=open_files(32, 48))
        assert (refused.code, "cannot raise its limit past 48" in refused.err) == (1, True)
    refused = lab.run("watch", *flags, "--on-stall", 30, under=open_files(32, 100))
    assert (refused.code, "needs at least 136 open files" in refused.err) == (1, True)


def test_a_program_under_run_keeps_its_limit(installed):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 512:
        pytest.skip("the hard limit on descriptors is below 512")
    show = "import resource; print(*resource.getrlimit(resource.RLIMIT_NOFILE))"
    under, env = open_files(200, 512), {"PROFCTL_LISTEN": "127.0.0.1:0"}
    result = installed.run("run", "--", sys.executable, "-c", show, under=under, env=env)
    assert (result.code, result.out) == (0, "200 512\n")


def test_diagnose_needs_no_descriptor_for_each_worker(lab):
    flags = ["--json", "--timeout", 30, "--workers", ",".join(Fleet(lab, 512).addresses)]
    result = lab.run("diagnose", *flags, under=open_files(256, 256))
    assert result.code == 0, result.err
    assert names_straggler(result)
    assert result.json["findings"][0]["cost_ns_per_step"] == pytest.approx(12_500_000, rel=0.05)
    assert result.column("rank") == list(range(512))
