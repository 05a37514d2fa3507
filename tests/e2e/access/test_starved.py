"""Each way in which a worker says that it is at a limit has its own words and next step."""

import struct

import pytest

from e2e.access import listeners, wire
from e2e.access.listeners import Listener

ENHANCE_YOUR_CALM = 11


def answering(reply):
    """Sends `reply` once a call has come."""

    def serve(connection, heard):
        connection.sendall(wire.frame(wire.SETTINGS))
        while b"profctl" not in heard and (data := connection.recv(65536)):
            heard += data
        connection.sendall(reply)
        listeners.silently(connection, heard)

    return serve


@pytest.mark.parametrize(
    ("limit", "next_step"),
    [
        ("connections", "a client that floods it"),
        ("request rate", "a client that floods it"),
        ("request size", "a proxy"),
        ("memory", "ulimit -v"),
        ("unread replies", "keep up with it"),
        ("bytes before authentication", "the credentials"),
        ("time for a handshake", "not stalled"),
    ],
)
def test_every_limit_of_a_connection(ask, limit, next_step):
    words = f"past this worker's limit of {limit}".encode()
    goaway = wire.frame(wire.GOAWAY, payload=struct.pack(">II", 0, ENHANCE_YOUR_CALM) + words)
    with Listener(answering(goaway)) as worker:
        status, said = ask(worker.address, {})
    assert (status, f"at its limit of {limit}; " in said, next_step in said) == ("busy", True, True)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("", "the worker is out of memory; give the job more memory"),
        ("cannot start a thread", "the worker cannot start a thread; raise the job's limits"),
        ("it is at its limit of calls", "overloaded (it is at its limit of calls); try again"),
    ],
)
def test_every_lack_that_fails_a_call(ask, cause, words):
    with Listener(answering(wire.failure(1, wire.RESOURCE_EXHAUSTED, cause))) as worker:
        status, said = ask(worker.address, {})
    assert (status, words in said) == ("busy", True), said
