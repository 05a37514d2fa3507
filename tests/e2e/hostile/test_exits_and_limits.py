"""Chosen scenarios: descriptors that change hands, pthread_exit, and each step of a low limit."""

import errno
import os
import resource
import signal
import subprocess
import time

import pytest

from e2e.hostile.comparison import assert_unharmed
from e2e.hostile.host import ACTED, ACTING, READY, Host
from e2e.hostile.scenarios import (
    IDLE_SHARE,
    KILL_PROCESS,
    MIB,
    RECORDING_SHARE,
    REFUSE,
    Scenario,
    filter_rule,
)

both_entries = pytest.mark.parametrize("entry", ["embedded", "run"])


@both_entries
@pytest.mark.parametrize("data", ["files", "sockets"])
def test_a_job_may_close_every_descriptor_and_open_its_own_during_a_capture(lab, entry, data):
    arguments = {"first": 3, "data": data, "count": 400}
    scenario = Scenario(entry, "all", "replace_descriptors", arguments=arguments, stops="during")
    observed = assert_unharmed(lab, scenario).board.observed.decode()
    assert "descriptor 402 gave 8 bytes: data 399\n" in observed


@both_entries
@pytest.mark.parametrize("watcher", ["idle", "capture"])
@pytest.mark.parametrize(
    ("way", "status", "out"),
    [
        ("pthread_exit", 0, "buffered\na thread outlived main\natexit ran\n"),
        ("signal_after_main", -signal.SIGTERM, ""),
        ("signal_in_atexit", -signal.SIGTERM, ""),
    ],
    ids=["last_thread", "signal", "signal_in_atexit"],
)
def test_after_pthread_exit_in_main_the_job_ends_as_usual(lab, entry, watcher, way, status, out):
    arguments = {"linger_us": 20_000, "killer": int(signal.SIGTERM)}
    with Host(lab, Scenario(entry, watcher, exit=way, arguments=arguments)) as host:
        assert host.reach(READY)
        if watcher == "capture":
            lab.start_capture([host.address])
            assert host.wait_for(lambda: host.board.recording)
        outcome = host.finish()
    assert (outcome.status, outcome.out, outcome.err) == (status, out, "")


@both_entries
@pytest.mark.parametrize("kind", ["nproc", "pids"])
def test_no_limit_on_threads_harms_the_job(lab, entry, kind):
    enough = 1 + RECORDING_SHARE.threads
    for limit in range(1, enough + 1):
        scenario = Scenario(entry, "all", limits={kind: limit}, starved=limit < enough, ticks=5)
        host = assert_unharmed(lab, scenario)
        if limit == 1:
            assert "thread" in host.board.refusal.decode() + host.command_err


@both_entries
def test_no_limit_on_address_space_harms_the_job(lab, entry):
    enough = 8 + RECORDING_SHARE.mib
    for mib in [*range(8, 72, 6), 96, 128, enough]:
        limits = {"as": mib * MIB}
        scenario = Scenario(
            entry, "all", limits=limits, linked=False, starved=mib < enough, ticks=5
        )
        assert_unharmed(lab, scenario)


@both_entries
def test_an_idle_agent_leaves_the_job_its_address_space(lab, entry):
    host = assert_unharmed(lab, Scenario(entry, act="take_memory", limits={"as": 2048 * MIB}))
    assert host.board.taken >= 2040 - IDLE_SHARE.mib


@both_entries
@pytest.mark.parametrize(
    ("act", "limits"), [("take_threads", {"nproc": 20}), ("take_memory", {"as": 1024 * MIB})]
)
def test_a_capture_works_once_the_job_has_given_back_what_it_took(lab, entry, act, limits):
    with Host(lab, Scenario(entry, act=act, limits=limits, arguments={"heap": 24})) as host:
        assert host.reach(ACTING)
        assert lab.capture([host.address], "--all", "--timeout", 1).code in (0, 1, 3)
        assert host.reach(ACTED)
        assert lab.capture([host.address]).column("status") == ["ok"]
        assert host.finish().status == 0


@pytest.mark.parametrize("watcher", ["idle", "snapshot"])
def test_no_thread_of_a_closed_server_is_left_to_end_the_process(lab, watcher):
    """The last thread gives the exit code. Which is last is a race, so this has several tries."""
    arguments = {"close_server": 1, "code": 9}
    scenario = Scenario("embedded", watcher, exit="exit_system_call", arguments=arguments)
    for _ in range(40):
        with Host(lab, scenario) as host:
            assert host.finish().status == 9


@pytest.mark.parametrize(
    "calls",
    [[41], [56, 435], [157], [89, 267]],
    ids=["socket", "clone", "prctl", "readlink"],
)
def test_a_job_that_confines_itself_later_can_idle_and_close_its_server(lab, calls):
    arguments = {
        "filter": filter_rule(KILL_PROCESS, calls),
        "filter_at": "act",
        "filter_all_threads": 1,
        "close_server": 1,
        "code": 9,
    }
    with Host(lab, Scenario("embedded", arguments=arguments)) as host:
        assert host.reach(ACTING)
        time.sleep(0.6)  # Each of the agent's threads wakes more often than this.
        assert host.finish().status == 9


@both_entries
def test_exit_handlers_have_the_usual_stack_after_pthread_exit(lab, entry):
    arguments = {"atexit_stack": 7 * MIB}
    scenario = Scenario(entry, exit="pthread_exit", arguments=arguments, limits={"stack": 8 * MIB})
    assert_unharmed(lab, scenario)


@both_entries
@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_pthread_exit_ends_a_job_that_has_no_proc(lab, entry):
    # pthread_exit loads the unwinder, which the new root lacks.
    with Host(
        lab, Scenario(entry, act="chroot", exit="pthread_exit"), env={"LD_PRELOAD": "libgcc_s.so.1"}
    ) as host:
        outcome = host.finish()
    assert (outcome.status, outcome.out) == (0, "buffered\natexit ran\n")


@both_entries
def test_a_job_that_lowers_its_descriptor_limit_can_be_captured(lab, entry):
    arguments = {"resource": resource.RLIMIT_NOFILE, "to": 64}
    with Host(lab, Scenario(entry, act="lower_limit", arguments=arguments)) as host:
        assert host.reach(ACTING)
        assert lab.capture([host.address]).column("status") == ["ok"]


def test_a_job_that_may_write_no_file_can_fork_under_run(lab):
    arguments = {"by": "fork"}
    assert_unharmed(
        lab,
        Scenario(
            "run", "whole", "children", arguments=arguments, limits={"fsize": 0}, starved=True
        ),
    )


def test_a_capture_can_be_stopped_after_the_job_has_taken_every_thread(lab):
    with Host(lab, Scenario("embedded", act="take_threads", limits={"nproc": 20})) as host:
        assert host.reach(READY)
        client = lab.start("capture", "--json", "-w", host.address, "--duration", "1h")
        assert host.wait_for(lambda: host.board.recording)
        assert host.reach(ACTING)
        assert host.tick(10)
        client.signal(signal.SIGINT)
        assert client.wait().column("status") == ["ok"]


@pytest.mark.skipif(os.geteuid() != 0, reason="changing the user needs root")
def test_serving_neither_deadlocks_with_seteuid_nor_misses_it_under_a_filter(lab):
    programs = lab.bin / "tests/e2e/hostile"
    library = lab.command.parents[1] / "lib/libprofctl.so"
    rule = filter_rule(REFUSE | errno.EPERM, [272])
    words = [programs / "filtered", rule, programs / "changing_user", library]
    process = lab.spawn(words, {"PROFCTL_LISTEN": "127.0.0.1:0"})
    try:
        assert process.communicate(timeout=60) == ("", "")
    except subprocess.TimeoutExpired:
        pytest.fail("it hangs")
    assert process.returncode == 0
