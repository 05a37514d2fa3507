"""Clients that are wrong, slow or flooding: each is refused, and the worker stays as it was."""

import contextlib
import gzip
import os
import time

import pytest

from e2e.access import floods, wire
from harness import Result, wait_until

pytestmark = pytest.mark.serial

TOKEN = {"PROFCTL_TOKEN": floods.TOKEN}
BEARER = wire.bearer(floods.TOKEN)
MAX_CONNECTIONS = 128


def count_threads(worker):
    return len(os.listdir(f"/proc/{worker.pid}/task"))


def unknown_field(size):
    """A request of `size` bytes, from 16 kB to 2 MB, that any method takes."""
    size -= 4
    return bytes([15 << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + bytes(size)


def member(stack, worker, source):
    client = stack.enter_context(wire.Client(worker.port, source=source))
    assert client.call(wire.STATUS, BEARER) == wire.OK
    return client


@pytest.fixture
def worker(lab):
    return lab.worker(0, **TOKEN)


@pytest.fixture
def small_worker(lab):
    """It may have 128 descriptors, so it takes 16 connections, and 8 from one address."""
    return lab.worker(0, under=["sh", "-c", 'ulimit -n 128 && exec "$@"', "-"], **TOKEN)


def test_a_request_may_have_64_kib(worker):
    with wire.Client(worker.port) as client:
        data = wire.request(1, unknown_field(65536))
        client.send(wire.headers(1, wire.STATUS, BEARER) + data[: 3 * (16384 + 9)])
        assert client.until(lambda kind, _: kind == wire.WINDOW_UPDATE)
        client.send(data[3 * (16384 + 9) :])
        assert client.code() == wire.OK
        client.send(wire.headers(3, wire.STATUS, BEARER) + wire.request(3, bytes(65537))[:16393])
        assert client.code() == wire.RESOURCE_EXHAUSTED


def test_a_huge_request_is_refused_at_its_first_bytes(worker):
    with wire.Client(worker.port) as client:
        client.send(wire.headers(1, wire.CHECK) + wire.frame(wire.DATA, 0, 1, b"\0\x40\0\0\0"))
        assert client.code() == wire.RESOURCE_EXHAUSTED


def test_neither_padding_nor_split_frames_hide_a_huge_request(worker):
    parts = [b"\x05" + part + bytes(5) for part in (b"\0", b"\x40\0\0\0")]
    with wire.Client(worker.port) as client:
        data = b"".join(wire.frame(wire.DATA, wire.PADDED, 1, part) for part in parts)
        client.send(wire.headers(1, wire.CHECK) + data)
        assert client.code() == wire.RESOURCE_EXHAUSTED


def test_requests_that_have_begun_may_promise_256_kib_together(worker):
    with wire.Client(worker.port) as client:
        for stream in range(1, 11, 2):
            begun = wire.frame(wire.DATA, 0, stream, b"\0\0\1\0\0")
            client.send(wire.headers(stream, wire.CHECK) + begun)
        assert client.until_closed().endswith("limit of request size")


def test_answers_that_are_not_read_do_not_pile_up(worker):
    question = b"\x22\x13profctl.v1.Profiler"  # For the file that has this symbol.
    with wire.Client(worker.port) as client:
        asked = wire.request(1, question, last=False) * 200
        client.send(wire.headers(1, wire.REFLECT, BEARER) + asked)
        assert client.until_closed().endswith("limit of unread replies")


@pytest.mark.parametrize(
    "data",
    [
        wire.frame(wire.DATA, wire.END_STREAM, 1),
        wire.frame(wire.DATA, wire.END_STREAM, 1, b"\0\0\0\0\2\x08"),
        wire.request(1, last=False) + wire.request(1),
        wire.request(1, b"\xff"),
    ],
    ids=["none", "cut", "two", "malformed"],
)
def test_a_unary_call_needs_one_whole_request(worker, data):
    with wire.Client(worker.port) as client:
        client.send(wire.headers(1, wire.STATUS, BEARER) + data)
        assert client.code() == wire.INTERNAL
    assert worker.wait() == Result(0, "", "")


def test_a_call_ends_after_its_deadline_though_its_client_does_not_cancel_it(worker):
    with wire.Client(worker.port) as client:
        client.send(wire.headers(1, wire.CLOCK, BEARER | {"grpc-timeout": "1m"}))
        assert client.until(lambda kind, _: kind == wire.RESET) == (8).to_bytes(4)


def test_a_token_that_was_replaced_while_nobody_called_admits_nobody(lab):
    token = lab.folder / "token"
    token.write_text("one")
    worker = lab.worker(0, PROFCTL_TOKEN_FILE="token")
    token.write_text("two")
    time.sleep(2.1)  # The documented time.
    assert wire.call(worker.port, wire.STATUS, wire.bearer("one")) == wire.UNAUTHENTICATED
    assert wire.call(worker.port, wire.STATUS, wire.bearer("two")) == wire.OK


def test_a_token_file_that_blocks_does_not_hold_up_the_exit(lab):
    token, pipe = lab.folder / "token", lab.folder / "pipe"
    token.write_text("one")
    worker = lab.worker(0, PROFCTL_TOKEN_FILE="token")
    os.mkfifo(pipe)
    pipe.rename(token)
    # Opening returns once the worker reads, which it does while it has a client.
    with wire.Client(worker.port), token.open("wb"):
        assert wire.call(worker.port, wire.STATUS, wire.bearer("one")) == wire.OK
        assert worker.wait() == Result(0, "", "")


def test_a_call_may_come_a_byte_at_a_time(worker):
    with wire.Client(worker.port) as client:
        for byte in wire.headers(1, wire.CHECK) + wire.request(1):
            client.send(bytes([byte]))
        assert client.code() == wire.OK


@pytest.mark.usefixtures("plain_memory")
def test_a_packed_request_is_not_unpacked(worker):
    assert wire.call(worker.port, wire.CHECK) == wire.OK
    before = worker.peak_mib()
    with wire.Client(worker.port) as client:
        bomb = wire.request(1, gzip.compress(bytes(50 << 20)), packed=True)
        client.send(wire.headers(1, wire.CHECK, {"grpc-encoding": "gzip"}) + bomb)
        assert client.code() == wire.UNIMPLEMENTED
    assert worker.peak_mib() < before + 16


@pytest.mark.parametrize(("size", "code"), [(7000, wire.OK), (9000, wire.RESOURCE_EXHAUSTED)])
def test_metadata_may_have_8_kib(worker, size, code):
    with wire.Client(worker.port) as client:
        assert client.until(lambda kind, _: kind == wire.SETTINGS)
        assert client.call(wire.CHECK, {"filler": "x" * size}) == code


def test_metadata_is_limited_for_a_client_that_acknowledges_nothing(worker):
    with wire.Client(worker.port) as client:
        block = wire.headers(1, wire.CHECK, {"filler": "x" * 17000})[9:]
        rest = wire.frame(wire.CONTINUATION, wire.END_HEADERS, 1, block[9000:])
        client.send(wire.frame(wire.HEADERS, 0, 1, block[:9000]) + rest[:9])
        assert client.until_closed().endswith("limit of request size")


def test_a_connection_may_have_16_streams(worker):
    with wire.Client(worker.port) as client:
        assert client.until(lambda kind, _: kind == wire.SETTINGS)
        for stream in range(1, 33, 2):
            client.send(wire.headers(stream, wire.WATCH) + wire.request(stream))
            assert client.until(lambda kind, _: kind == wire.DATA)
        client.send(wire.headers(33, wire.WATCH) + wire.request(33))
        assert client.until(lambda kind, _: kind in (wire.DATA, wire.RESET)) in (None, b"\0\0\0\7")


def test_strangers_give_way_and_no_address_takes_more_than_half(small_worker, ask):
    with contextlib.ExitStack() as stack:
        first = [member(stack, small_worker, "127.0.0.2") for _ in range(8)]
        with wire.Client(small_worker.port, source="127.0.0.2") as ninth:
            assert ninth.call(wire.STATUS, BEARER) in (wire.RESOURCE_EXHAUSTED, None)
        strangers = [
            stack.enter_context(wire.Client(small_worker.port, source="127.0.0.3"))
            for _ in range(8)
        ]
        assert [each.call(wire.CHECK) for each in strangers] == [wire.OK] * 8
        assert ask(small_worker, TOKEN)[0] == "ok"
        assert strangers[0].until_closed().endswith("limit of connections")
        for each in first:
            each.send(wire.headers(3, wire.STATUS, BEARER) + wire.request(3))
            assert each.until(lambda kind, _: kind == wire.DATA)


@pytest.mark.parametrize("tls", [False, True])
def test_the_command_says_that_a_full_worker_is_busy(lab, ask, ca, tls):
    under = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "-"]
    worker = lab.worker(0, under=under, **(ca.worker.env if tls else {}))
    env = ca.env if tls else {}
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            client = stack.enter_context(
                wire.Client(worker.port, wire.tls_context() if tls else None)
            )
            assert client.call(wire.STATUS) == wire.OK
        # A connection that has no place is kept only briefly, and this machine may be slower.
        wait_until(lambda: "its limit of connections" in ask(worker, env)[1], "it is told")
        wait_until(lambda: wire.call(worker.port, wire.CHECK) == wire.OK, "a probe passes")
        assert ask(worker, env)[0] != "ok"
    wait_until(lambda: ask(worker, env)[0] == "ok", "there is room again")


def test_a_stranger_that_keeps_being_refused_is_closed_and_others_are_served(worker, ask):
    with wire.Client(worker.port, source=floods.SOURCE) as client:
        for stream in range(1, 10_000, 2):
            client.send(wire.headers(stream, wire.STATUS))
            if client.until(lambda kind, _: kind == wire.HEADERS) is None:
                break
        assert "past this worker's limit of" in client.farewell
    assert ask(worker, TOKEN)[0] == "ok"


def test_real_use_stays_inside_the_limits(worker):
    """More connections than a stranger could ever make in a burst, each with a round of pings."""
    for _ in range(300):
        with wire.Client(worker.port) as client:
            client.send(wire.headers(1, wire.CLOCK, BEARER))
            for _ in range(4):
                client.send(wire.request(1, last=False))
                assert client.until(lambda kind, _: kind == wire.DATA), client.farewell


@pytest.mark.parametrize("kind", floods.KINDS)
def test_a_flood_neither_grows_the_worker_nor_spoils_a_capture(lab, ask, ca, kind):
    tls = kind == "handshakes"
    worker = lab.worker(0, **TOKEN, **(ca.worker.env if tls else {}))
    env = TOKEN | (ca.env if tls else {})
    capture = lab.recording([worker], env=env)
    worker.do("spans 1000")
    lab.wait_for_spans([1000])
    mib, threads, descriptors = worker.peak_mib(), count_threads(worker), len(worker.descriptors())
    started = time.monotonic()

    def has_flooded():
        assert len(worker.descriptors()) <= descriptors + MAX_CONNECTIONS // 2 + 8
        assert count_threads(worker) <= threads + 48
        enough = 2 if "with the token" in kind else 300
        return flood.connections >= enough and time.monotonic() > started + 1

    with floods.Flood(worker.port, kind) as flood:
        wait_until(has_flooded, "the worker has closed connection after connection")
        # Calls with the token can take every thread for a moment.
        wait_until(lambda: ask(worker, env)[0] == "ok", "another address is served")
        worker.do("spans 1000")
    result = capture.interrupt()
    assert (result.code, result.counts) == (0, {"work": 2000})
    if not os.environ.get("PROFCTL_TEST_SANITIZER"):
        assert worker.peak_mib() < mib + 24
    wait_until(lambda: len(worker.descriptors()) <= descriptors, "its descriptors are level")
    assert worker.wait() == Result(0, "", "")


def test_the_job_exits_as_usual_in_the_middle_of_handshakes(lab, ca):
    worker = lab.worker(0, **ca.worker.env)
    worker.do("leak_server")
    with floods.Flood(worker.port, "handshakes") as flood:
        wait_until(lambda: flood.connections > 10, "it floods")
        worker.send("exit 7")
        assert worker.wait() == Result(7, "", "")


@pytest.mark.slow
def test_a_handshake_that_never_ends_is_closed(lab, ca):
    worker = lab.worker(0, **ca.worker.env)
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(wire.connect(worker.port)) for _ in range(3)]
        slow[1].sendall(b"\x16\x03\x01")
        slow[2].sendall(b"PRI")
        dripping = stack.enter_context(wire.connect(worker.port))
        dripping.sendall(b"\x16\x03\x01\x10\x00")

        def drip_is_refused():
            time.sleep(0.1)
            try:
                dripping.sendall(b"\1")
            except ConnectionError:
                return True
            return False

        wait_until(drip_is_refused, "a byte now and then keeps no connection open")
        for connection in slow:
            while connection.recv(4096):
                pass
