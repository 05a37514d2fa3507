"""profctl watch, on live jobs."""

import fcntl
import itertools
import os
import pty
import re
import select
import signal
import struct
import termios

import pytest

from harness import read_events, wait_until
from harness.faults import without_sanitizer
from harness.repeats import assert_measured
from harness.watch import RING, Watch, addresses, start_job

pytestmark = pytest.mark.serial

HOUR_MS = 3_600_000


def lone_rank(lab, rank, listen="127.0.0.1:0", **env):
    return lab.worker(rank, listen=listen, program=lab.bin / "tests/e2e/watch/job", **RING | env)


def guilty_spans(lab, snapshot):
    return [event for event in read_events(lab, snapshot["file"]) if event.name == "guilty"]


def test_a_one_off_stall_is_caught_with_the_guilty_span(lab):
    workers = start_job(lab, 3)
    watch = Watch(lab, workers, "--on-slow-step", "2x", "--max-snapshots", 1000, "-o", "new/folder")
    watch.wait_until_stepping(*workers)
    caught = []

    # A pause of the machine is a slow step too, and a stall during its snapshot raises no other.
    def catches_a_stall():
        watch.wait_for_polls(4)
        seen = len(watch.events("snapshot"))
        workers[1].do("200")
        step = watch.wait_until_stepping(*workers)[1]["step"]
        watch.wait_for_status(lambda rows: all(row["step"] > step + 60 for row in rows))
        caught[:] = [
            (snapshot, span)
            for snapshot in watch.events("snapshot")[seen:]
            if snapshot["complete"]
            for span in guilty_spans(lab, snapshot)
            if not span.cut
        ]
        return caught

    assert_measured(catches_a_stall, "a snapshot has the guilty span")
    # The interrupt, or a pause, may spoil one of those other snapshots.
    code = watch.run.interrupt().code
    assert code == (0 if all(each["complete"] for each in watch.events("snapshot")) else 3)
    snapshot, span = caught[0]
    assert (span.rank, span.parent) == ("1", "load_batch")
    assert span.end_ns - span.start_ns >= 199_000_000
    assert snapshot["trigger"] == "slow_step"
    assert re.fullmatch(r"step \d+ .* on rank \d, where .* is usual", snapshot["reason"])
    assert snapshot["file"].startswith("new/folder/")
    assert lab.run("summary", "--json", snapshot["file"]).column("rank") == [0, 1, 2]


@without_sanitizer
def test_a_step_that_does_not_end_is_covered_though_longer_than_last(lab):
    workers = start_job(lab, 2)
    watch = Watch(lab, workers, "--on-slow-step", "1s", "--last", "1ms", "--max-snapshots", 1000)
    watch.wait_until_stepping(*workers)
    watch.wait_for_polls(2)
    workers[0].do(str(HOUR_MS))
    # A pause can make an earlier step as slow, but that one ends.
    snapshots = map(watch.wait_for_snapshot, itertools.count(1))
    snapshot = next(each for each in snapshots if "has run for" in each["reason"])
    events = read_events(lab, snapshot["file"])
    (span,) = (event for event in events if event.name == "guilty")
    assert span.end_ns - span.start_ns > 900_000_000
    assert any(event.name == "all_reduce" and event.end_ns < span.start_ns for event in events)
    watch.wait_for_polls(5)
    assert watch.events("snapshot")[-1] == snapshot


def test_each_stall_takes_one_snapshot_up_to_the_count(lab):
    workers = start_job(lab, 2)
    workers[1].do(str(HOUR_MS))
    watch = Watch(lab, workers, "--on-stall", "1s", "--max-snapshots", 2)
    first = watch.wait_for_snapshot(1)
    assert first["trigger"] == "stall"
    assert re.fullmatch(r"rank \d has not (advanced|answered) for .*", first["reason"])
    assert [span.rank for span in guilty_spans(lab, first)] == ["1"]
    watch.wait_for_polls(25)
    assert len(watch.events("snapshot")) == 1

    workers[1].send("0")
    workers[0].do(str(HOUR_MS))
    assert watch.run.wait().code == 0
    files = [snapshot["file"] for snapshot in watch.events("snapshot")]
    assert sorted(files) == sorted(path.name for path in lab.folder.glob("*.pctl"))
    assert len(files) == 2


def test_text_says_why_and_where_and_warns_of_the_ring_once(lab):
    workers = [lab.worker(rank) for rank in range(2)]
    for worker in workers:
        worker.do("hang_in_collective 7 3")
    result = lab.run(
        *("watch", "-w", addresses(workers), "--timeout", 30, "--interval", "20ms"),
        *("--on-stall", "300ms", "--max-snapshots", 1, "--allow-partial"),
    )
    (file,) = lab.folder.iterdir()
    assert result.code == 0, result.err
    assert re.search(rf"^Stall: rank \d has not .*\n  Wrote {file.name}$", result.out, re.M)
    assert result.err.count("so snapshots will hold") == 1
    assert "\x1b" not in result.out


def test_it_waits_for_workers_and_follows_them_to_other_ports(lab, new_host):
    host = new_host()
    watch = Watch(lab, [host])
    watch.wait_for_status(lambda rows: [row["status"] for row in rows] == ["unreachable"])
    first, second = (lone_rank(lab, rank, host, PROFCTL_JOB="a") for rank in range(2))
    watch.wait_until_stepping(first, second)

    second.kill()
    watch.wait_for_status(lambda rows: [row["status"] for row in rows] == ["ok", "unreachable"])
    second = lone_rank(lab, 1, f"{host}:7475", PROFCTL_JOB="a")
    third = lone_rank(lab, 2, host, PROFCTL_JOB="a")
    stranger = lone_rank(lab, 0, host, PROFCTL_JOB="b")
    watch.wait_until_stepping(first, second, third)

    for worker in (stranger, first, second, third):
        worker.kill()
    watch.wait_until_stepping(lone_rank(lab, 0, f"{host}:7480", PROFCTL_JOB="renamed"))
    result = watch.run.interrupt()
    assert result.code == 0, result.err
    assert result.err.count("connection refused") == 1


@without_sanitizer
def test_a_restart_on_the_same_address_is_no_slow_step(lab, new_host):
    address = f"{new_host()}:7470"
    old = lone_rank(lab, 0, address)
    watch = Watch(lab, [address], "--on-slow-step", "100x")
    watch.wait_until_stepping(old)
    old.kill()
    new = lab.worker(0, listen=address, **RING)
    watch.wait_for_status(lambda rows: rows[0]["pid"] == new.pid)
    taken = len(watch.events("snapshot"))
    new.do("hang_in_collective 0 0")
    watch.wait_for_status(
        lambda rows: re.match(r"in step 0 for ([4-9]|\d\d)\.\d+ s", rows[0]["position"])
    )
    assert len(watch.events("snapshot")) == taken
    assert watch.run.interrupt().code in (0, 3)


def test_a_stopped_worker_holds_up_no_poll(lab):
    stopped, running = (lone_rank(lab, rank) for rank in range(2))
    stopped.freeze()
    watch = Watch(lab, [stopped, running], timeout="1h")
    rows = watch.wait_for_status(lambda rows: len(rows) == 2 and rows[1]["step"])
    assert rows[0]["status"] == "timeout"
    watch.wait_for_status(lambda later: later[1]["step"] > rows[1]["step"] + 10)
    stopped.thaw()
    watch.wait_until_stepping(stopped, running)


def test_a_failed_snapshot_is_reported_and_the_watch_goes_on(lab, new_host):
    address = f"{new_host()}:7470"
    worker = lone_rank(lab, 0, address)
    watch = Watch(lab, [address], "--on-stall", "2s", "--max-snapshots", 1)
    watch.wait_until_stepping(worker)
    worker.kill()
    snapshot = watch.wait_for_snapshot(1)
    assert snapshot["reason"].startswith("rank 0 has not answered for ")
    assert (snapshot["file"], snapshot["complete"]) == (None, False)
    watch.wait_until_stepping(lone_rank(lab, 0, address))
    result = watch.run.interrupt()
    assert (result.code, "no worker could be captured" in result.err) == (3, True)


def test_several_jobs_on_a_bare_host_need_a_choice(lab, new_host):
    host = new_host()
    workers = [lone_rank(lab, 0, host, PROFCTL_JOB=job) for job in "ab"]
    result = lab.run("watch", "-w", host, "--timeout", 30)
    assert result.code == 2
    assert "'a' (1 worker), 'b' (1 worker); choose one with --job" in result.err
    Watch(lab, [host], "--job", "b").wait_until_stepping(workers[1])


def test_it_fails_if_nobody_ever_answers(lab, new_host):
    result = lab.run("watch", "-w", f"{new_host()}:7470", "--duration", "100ms")
    assert (result.code, "no worker answered" in result.err) == (1, True)


def test_a_terminal_is_redrawn_within_its_size(lab):
    workers = [lone_rank(lab, rank) for rank in range(4)]
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 5, 40, 0, 0))
    before = termios.tcgetattr(theirs)
    words = ["watch", "-w", addresses(workers), "--interval", "20ms", "--timeout", 30]
    watch = lab.start(*words, stdout=theirs, env={"TERM": "xterm"})
    shown = bytearray()

    def read():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))
        return shown.decode()

    wait_until(lambda: read().count("and 2 more") >= 3, "it has drawn three times")
    watch.signal(signal.SIGINT)
    wait_until(lambda: read() and watch.process.poll() is not None, "it has ended")
    assert watch.wait().code == 0
    assert termios.tcgetattr(theirs) == before
    for drawn, frame in itertools.pairwise(re.split(r"\r\x1b\[(?=\d+A)", read())):
        table = re.fullmatch(r"(?:\d+A\x1b\[J)?\x1b\[\?7l([^\x1b]*)\x1b\[\?7h", drawn)[1]
        lines = table.splitlines()
        assert len(lines) <= 4 and max(map(len, lines)) <= 40
        assert frame.startswith(f"{len(lines)}A")
    assert read().endswith("\x1b[?7h")
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        *(("--on-slow-step", value) for value in ["", "x", "1x", "nanx", "infx", "2", "0s", "a"]),
        *(("--on-stall", value) for value in ["", "0", "2x"]),
        ("--interval", "1ms"),
        ("--last", "25h"),
        ("--duration", "soon"),
        ("--max-snapshots", "0"),
        ("--output", ""),
    ],
)
def test_a_bad_value_names_its_flag(lab, new_host, flag, value):
    trigger = [] if flag == "--on-stall" else ["--on-stall", 30]
    result = lab.run("watch", "-w", new_host(), *trigger, flag, value)
    assert (result.code, result.out) == (2, "")
    assert flag in result.err


def test_a_folder_that_cannot_be_written_fails_at_the_start(lab, new_host):
    (lab.folder / "file").touch()
    result = lab.run("watch", "-w", new_host(), "--on-stall", 30, "-o", "file/below")
    assert (result.code, result.out) == (1, "")
    assert "'file/below' is not a folder to write in" in result.err
