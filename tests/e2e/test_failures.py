"""Workers, clients and disks that fail. Each costs only its own data, and has its own words."""

import contextlib
import os
import resource
import select
import signal
import socket
import threading
import time

import pytest

from e2e.timing import LONG_TIMEOUT, only_waits, was_late
from harness import wait_until


@pytest.fixture
def closed_port():
    """Bound and not listening, so it refuses and nothing else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def stranger():
    """Starts a server that answers every connection with the given bytes, and closes it."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve(reply):
        while True:
            try:
                connection = listener.accept()[0]
            except OSError:
                return
            with connection:
                connection.recv(4096)
                connection.sendall(reply)

    def start(reply):
        threading.Thread(target=serve, args=[reply], daemon=True).start()
        return f"127.0.0.1:{listener.getsockname()[1]}"

    yield start
    listener.shutdown(socket.SHUT_RDWR)
    listener.close()


def stepping(lab, rank, **settings):
    worker = lab.worker(rank, **settings)
    worker.do("steps 2000 0")
    return worker


def timeout_for(fault):
    """Only a frozen worker has to be waited out."""
    return ("--timeout", 3) if fault == "freeze" else LONG_TIMEOUT


def by_address(result):
    return {worker["address"]: worker for worker in result.json["workers"]}


def test_each_kind_of_failure_has_its_own_status_and_next_step(lab, closed_port, stranger):
    healthy, hung, busy = (stepping(lab, rank) for rank in range(3))
    guarded = stepping(lab, 3, PROFCTL_TOKEN="secret")
    web = stranger(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    hung.freeze()
    other_capture = lab.recording([busy], "-o", "other.pctl")
    targets = [healthy, hung, busy, guarded, web, closed_port]
    result = lab.start_capture(targets, "--num-steps", 2, "--timeout", 3).wait()

    assert (result.code, result.json["complete"]) == (3, False)
    workers = by_address(result)
    for address, status, words in [
        (closed_port, "unreachable", ["connection refused", "PROFCTL_LISTEN=0.0.0.0"]),
        (hung.address, "timeout", ["timed out", "--timeout"]),
        (busy.address, "busy", ["another capture", "try again"]),
        (guarded.address, "unauthenticated", ["requires a token", "PROFCTL_TOKEN"]),
        (web, "incompatible", ["another protocol", "check the port"]),
    ]:
        assert workers[address]["status"] == status
        assert all(word in workers[address]["message"] for word in words), workers[address]
        assert workers[address]["message"] in result.err
    assert (workers[healthy.address]["status"], workers[healthy.address]["steps"]) == ("ok", 2)
    assert lab.run("summary", "--json", lab.output).json == result.json
    assert lab.run("summary", "--allow-partial", lab.output).code == 0
    assert lab.run("export", lab.output, "--format", "csv", "-o", "out.csv").code == 3
    assert other_capture.interrupt().code == 0


@pytest.mark.parametrize("reply", [b"SSH-2.0-OpenSSH_9.2\r\n", b"\xff" * 100, b""])
def test_a_port_that_speaks_something_else_is_incompatible(lab, stranger, reply):
    result = lab.capture([stranger(reply)])
    assert (result.code, result.column("status")) == (1, ["incompatible"])


def test_when_all_fail_there_is_json_but_no_file_and_the_old_file_stays(lab, closed_port):
    result = lab.capture([closed_port], "--allow-partial")
    assert (result.code, result.json["complete"], result.json["file"]) == (1, False, None)
    assert (result.column("status"), result.column("spans")) == (["unreachable"], [0])
    assert list(lab.folder.iterdir()) == []

    lab.output.write_text("precious")
    assert lab.capture([closed_port], "--force").code == 1
    assert [path.read_text() for path in lab.folder.iterdir()] == ["precious"]


def test_status_exits_by_how_many_answered(lab, closed_port):
    worker = lab.worker(0)
    assert lab.run("status", *LONG_TIMEOUT, "-w", f"{worker.address},{closed_port}").code == 3
    assert lab.run("status", *LONG_TIMEOUT, "-w", closed_port).code == 1


@pytest.mark.parametrize(("fault", "status"), [("kill", "lost"), ("freeze", "timeout")])
def test_a_worker_that_fails_halfway_keeps_what_it_had_sent(lab, fault, status):
    healthy, victim = lab.worker(0), lab.worker(1)
    capture = lab.recording([healthy, victim], *timeout_for(fault))
    victim.do("begin stuck")
    victim.do("spans 1000")
    lab.wait_for_spans([0, 1001])
    getattr(victim, fault)()
    healthy.do("spans 50")
    result = capture.interrupt()

    assert result.code == 3
    assert result.column("status") == ["ok", status]
    assert result.column("spans") == [50, 1001]
    assert result.counts["stuck"] == 1
    assert "rank 1: " in result.err


def test_a_second_interrupt_stops_waiting_for_a_hung_worker(lab):
    healthy, hung = lab.worker(0), lab.worker(1)
    capture = lab.recording([healthy, hung], "--timeout", "1h")
    hung.do("spans 5")
    lab.wait_for_spans([0, 5])
    hung.freeze()
    capture.signal(signal.SIGINT)
    healthy.wait_recording(False)
    time.sleep(0.5)  # Signals that come closer together than 0.3 s count as one.
    result = capture.interrupt()
    assert (result.code, result.column("status")[1], result.counts) == (3, "lost", {"work": 5})


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_num_steps_does_not_wait_for_a_failed_worker(lab, fault):
    healthy, stepless = stepping(lab, 0), lab.worker(1)
    capture = lab.recording([healthy, stepless], "--num-steps", 4, *timeout_for(fault))
    getattr(stepless, fault)()
    result = capture.wait()
    assert (result.code, result.column("steps")) == (3, [4, 0])


def test_a_worker_that_closes_its_server_delivers_everything_first(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("spans 777")
    assert worker.wait().code == 0
    result = capture.wait()
    assert (result.code, result.counts) == (3, {"work": 777})
    assert "shut down" in result.err


@pytest.mark.parametrize("replacing", [False, True])
def test_a_killed_client_leaves_nothing_on_and_a_file_that_reads_up_to_the_cut(lab, replacing):
    worker = lab.worker(0)
    if replacing:
        lab.output.write_text("precious")
    partial = lab.folder / "out.pctl.partial" if replacing else lab.output
    capture = lab.recording([worker], "--force")
    worker.do("spans 4000")
    lab.wait_for_spans([4000], partial)
    capture.kill()

    worker.wait_recording(False)
    cut = lab.run("summary", "--json", partial)
    assert (cut.code, cut.counts) == (3, {"work": 4000})
    assert "cut short" in cut.err
    assert not replacing or lab.output.read_text() == "precious"
    capture = lab.recording([worker], "--force")
    worker.do("spans 3")
    assert capture.interrupt().counts == {"work": 3}


def test_a_full_disk_ends_the_capture_and_replaces_nothing(lab):
    worker = lab.worker(0)
    lab.output.write_text("precious")
    capture = lab.recording([worker], "--force")
    worker.do("spans 100")
    lab.wait_for_spans([100], lab.folder / "out.pctl.partial")
    resource.prlimit(capture.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    worker.do("heavy 2000")
    result = capture.wait()

    assert (result.code, result.json["complete"]) == (1, False)
    assert "File too large" in result.err
    assert "out.pctl.partial" in result.err
    assert lab.output.read_text() == "precious"
    worker.wait_recording(False)
    cut = lab.run("summary", "--json", "out.pctl.partial")
    assert (cut.code, cut.counts["work"]) == (3, 100)


def test_a_stalled_reader_costs_counted_drops(lab):
    worker = lab.worker(0, PROFCTL_BUFFER_MB="8")
    capture = lab.recording([worker])
    worker.do("begin outer")
    capture.freeze()
    for _ in range(100):
        worker.do("heavy 1000")
    capture.thaw()
    result = capture.interrupt()

    (shown,) = result.json["workers"]
    assert (result.code, shown["status"]) == (3, "ok")
    assert shown["dropped"] > 0
    assert shown["spans"] + shown["dropped"] == 100_001
    assert result.counts["outer"] == 1
    assert "PROFCTL_BUFFER_MB" in result.err


@pytest.mark.usefixtures("plain_memory")
def test_a_stalled_reader_cannot_push_the_worker_past_its_cap(lab):
    worker = lab.worker(0, PROFCTL_BUFFER_MB="16")
    assert lab.run("status", *LONG_TIMEOUT, "-w", worker.address).code == 0
    before = worker.resident_mib()
    lab.recording([worker]).freeze()
    for _ in range(300):
        worker.do("heavy 1000")
    # Beyond the cap come the code that a capture runs and gRPC's message in flight.
    assert worker.peak_mib() - before < 16 + 8


def test_a_stalled_reader_does_not_keep_the_worker_busy_past_its_deadline(lab):
    worker = lab.worker(0)
    worker.do("flood")
    stalled = lab.recording([worker], "--duration", 2, "-o", "stalled.pctl")
    stalled.freeze()
    worker.wait_recording(False)
    wait_until(lambda: lab.capture([worker]).column("status") == ["ok"], "a capture gets in")


@pytest.mark.slow
@pytest.mark.usefixtures("plain_memory")
def test_memory_is_flat_at_both_ends_past_two_gigabytes(lab):
    worker = lab.worker(0)
    worker.do("flood")
    capture = lab.recording([worker])
    try:
        for size in range(200 * 10**6, 2201 * 10**6, 200 * 10**6):
            wait_until(lambda size=size: lab.output.stat().st_size > size, f"{size:,} bytes")
        peaks = worker.peak_mib(), capture.peak_mib()
        capture.signal(signal.SIGINT)
        os.waitid(os.P_PID, capture.pid, os.WEXITED | os.WNOWAIT)
        result = capture.wait()
    finally:
        lab.output.unlink()
    assert result.column("status") == ["ok"]
    assert result.counts["heavy"] > 1_000_000
    assert max(peaks) < 128


def test_one_request_to_stop_that_arrives_twice_loses_nothing(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("spans 9")
    capture.freeze()
    capture.signal(signal.SIGINT)
    capture.signal(signal.SIGTERM)
    capture.thaw()
    result = capture.wait()
    assert (result.code, result.counts) == (0, {"work": 9})


@only_waits
def test_a_timed_capture_ends_without_a_worker_that_hung(lab):
    healthy, hung = stepping(lab, 0), stepping(lab, 1)
    capture = lab.recording([healthy, hung], "--duration", 3, "--timeout", 3)
    hung.freeze()
    result = capture.wait()
    first, second = result.json["workers"]
    assert (result.code, second["status"], "timed out" in second["message"]) == (3, "timeout", True)
    assert first["status"] == "ok" or was_late(first)


class SlowLink:
    """Relays one connection to a worker, and holds back the first request that has `marker`."""

    def __init__(self, worker, marker, delay_s):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.marker, self.delay_s = marker, delay_s
        threading.Thread(target=self.relay, args=[worker.port], daemon=True).start()

    def relay(self, port):
        with self.listener, self.listener.accept()[0] as client:
            server = socket.create_connection(("127.0.0.1", port))
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with server, contextlib.suppress(ConnectionError):
                while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                    if end is client and self.marker in data:
                        time.sleep(self.delay_s)
                        self.delay_s = 0
                    other[end].sendall(data)


@only_waits
def test_one_delayed_ping_does_not_shift_a_workers_window(lab):
    link = SlowLink(stepping(lab, 1), b"Profiler/Clock", 3)
    result = lab.capture([stepping(lab, 0), link.address])
    assert link.delay_s == 0
    # Trusting that ping would start the worker 1.5 s late, and by its own plan on time.
    for worker in result.json["workers"]:
        assert worker["start_ns"] < 750_000_000 or was_late(worker)


@pytest.mark.parametrize("duration_s", [0.1, 1])
def test_the_window_opens_once_a_late_worker_records(lab, duration_s):
    link = SlowLink(stepping(lab, 1), b"Profiler/Profile", 0.6)
    result = lab.capture([stepping(lab, 0), link.address], "--duration", duration_s)
    assert (link.delay_s, result.code) == (0, 0)
    common_ns = min(result.column("end_ns")) - max(result.column("start_ns"))
    assert 0.9 * duration_s < common_ns / 1e9 < duration_s + 0.2


@only_waits
@pytest.mark.parametrize("flags", [("--duration", 0.2), ("--num-steps", 3, "--duration", 60)])
def test_a_capture_waits_for_as_long_as_workers_keep_starting(lab, flags):
    links = [SlowLink(stepping(lab, rank), b"Profiler/Profile", 1.1 * rank) for rank in range(5)]
    result = lab.capture([link.address for link in links], *flags, "--timeout", 3)
    assert (result.code, result.column("status")) == (0, ["ok"] * 5)
    assert min(result.column("end_ns")) > max(result.column("start_ns"))


@only_waits
def test_a_command_that_was_starved_still_waits_for_workers_to_start(lab):
    link = SlowLink(stepping(lab, 1), b"Profiler/Profile", 4.5)
    capture = lab.start_capture([stepping(lab, 0), link.address], "--duration", 0.2)
    lab.wait_for_spans([1, 0])
    capture.freeze()
    time.sleep(3.2)
    capture.thaw()
    assert capture.wait().column("status") == ["ok", "ok"]


@only_waits
def test_a_worker_that_misses_its_window_is_not_called_idle(lab):
    link = SlowLink(stepping(lab, 1), b"Profiler/Profile", 4)
    result = lab.capture([stepping(lab, 0), link.address], "--duration", 1)
    assert (result.code, result.column("status")[1]) == (3, "timeout")
    assert "missed that much" in result.err
    # The other recorded on while the late one was awaited.
    assert result.column("end_ns")[0] - result.column("start_ns")[0] < 1.2e9


@pytest.mark.parametrize("replacing", [False, True])
def test_two_captures_cannot_write_one_path(lab, replacing):
    first, second = lab.worker(0), lab.worker(1)
    if replacing:
        lab.output.write_text("old")
    capture = lab.recording([first], "--force")
    refused = lab.capture([second], "--force")
    assert (refused.code, "another capture is writing it" in refused.err) == (1, True)
    assert capture.interrupt().column("rank") == [0]
