"""A token is never sent, yet encrypts the traffic and shows each end who the other is."""

import contextlib
import socket

import pytest

from e2e.access import listeners, wire
from e2e.access.listeners import Listener
from harness import wait_until

SECRET = "s3cret-t0ken"
TOKEN = {"PROFCTL_TOKEN": SECRET}
SUBCOMMANDS = [
    ["status"],
    ["capture", "--duration", "0.1", "-o", "out.pctl"],
    ["snapshot", "-o", "out.pctl"],
    ["start"],
    ["dump", "-o", "out.pctl"],
    ["start"],
    ["stop"],
    ["watch", "--duration", "1"],
]


@pytest.mark.parametrize("speaks", ["plain text", "TLS"])
def test_no_subcommand_gives_a_listener_the_token(lab, ca, new_host, speaks):
    serve = listeners.in_tls(ca.worker) if speaks == "TLS" else listeners.in_plain_text
    host = new_host()
    with Listener(serve, host, 7470) as listener:
        started = [
            lab.start(*words, "--timeout", 1, "-w", address, env=TOKEN)
            for words, address in zip(SUBCOMMANDS, [host, listener.address] * 4, strict=True)
        ]
        assert all(each.wait().code != 0 for each in started)
    assert len(listener.heard) >= len(SUBCOMMANDS)
    heard = b"".join(listener.heard)
    assert SECRET.encode() not in heard
    assert b"authorization" not in heard
    assert speaks != "TLS" or not heard


def test_whoever_reads_the_network_sees_nothing_and_can_replay_nothing(lab, stepping):
    worker = stepping(0, **TOKEN)
    with Listener(listeners.as_tunnel_to(worker.port)) as tap:
        for words in SUBCOMMANDS:
            result = lab.run(*words, "--timeout", 30, "-w", tap.address, env=TOKEN)
            assert result.code == 0, result.err
    assert len(tap.heard) >= len(SUBCOMMANDS)
    for heard in tap.heard:
        assert SECRET.encode() not in heard
        assert b"HTTP/2" not in heard
        with wire.connect(worker.port) as replay, contextlib.suppress(ConnectionError):
            replay.sendall(heard)
            replay.shutdown(socket.SHUT_WR)
            replay.makefile("rb").read()
        assert worker.do("is_recording") == "0"


def test_each_kind_of_server_has_its_own_words(lab, ask, ca):
    guarded = lab.worker(0, **TOKEN)
    with Listener(listeners.as_tunnel_to(lab.worker(0).port)) as tunnel:
        for worker, env, words in [
            (guarded, {}, "the worker requires a token"),
            (guarded, {"PROFCTL_TOKEN": "wrong"}, "the worker has another token"),
            (guarded, ca.env | TOKEN, "unset every PROFCTL_TLS_ variable"),
            (lab.worker(0, **ca.worker.env, **TOKEN), TOKEN, "has a certificate of its own"),
            (tunnel.address, TOKEN, "the worker has no token, so anybody could be posing as it"),
        ]:
            status, said = ask(worker, env)
            assert (status, words in said) == ("unauthenticated", True), said


def test_the_users_own_loopback_job_needs_no_token(lab, stepping, new_host):
    host = new_host()
    stepping(0, listen=host)
    stepping(1, listen=host)
    result = lab.capture([host], env=TOKEN)
    assert (result.code, result.column("status"), result.err) == (0, ["ok", "ok"], "")


def test_on_another_host_only_workers_with_the_token_are_taken(lab, stepping, hosts):
    there = {"listen": "0.0.0.0", "under": hosts["host1"].enter}
    here = {"under": hosts["head"].enter, "env": TOKEN}
    stepping(0, **there, PROFCTL_JOB="open", PROFCTL_INSECURE="1")
    result = lab.capture(["host1"], **here)
    assert (result.code, "the worker has no token" in result.err) == (1, True)

    stepping(0, **there, PROFCTL_JOB="theirs", PROFCTL_TOKEN="other")
    stepping(0, **there, PROFCTL_JOB="mine", **TOKEN)
    result = lab.capture(["host1"], **here)
    assert (result.code, result.column("address")) == (0, ["host1:7472"])
    assert "left out what is not yours: host1:7470 (" in result.err


def test_other_clients_send_the_token_in_plain_text_or_in_tls(lab):
    port = lab.worker(0, **TOKEN).port
    for tls in [None, wire.tls_context()]:
        assert wire.call(port, wire.STATUS, wire.bearer(SECRET), tls) == wire.OK
        assert wire.call(port, wire.STATUS, wire.bearer("wrong"), tls) == wire.UNAUTHENTICATED
        assert wire.call(port, wire.STATUS, tls=tls) == wire.UNAUTHENTICATED


def test_a_new_token_replaces_the_keys_and_a_running_capture_can_still_be_stopped(lab, ask):
    (lab.folder / "token").write_text(SECRET)
    worker = lab.worker(0, PROFCTL_TOKEN_FILE="token")
    capture = lab.recording([worker], env=TOKEN)
    (lab.folder / "token").write_text("new")
    wait_until(lambda: ask(worker, {"PROFCTL_TOKEN": "new"})[0] == "ok", "the new token is in use")
    assert "has another token" in ask(worker, TOKEN)[1]
    worker.do("spans 3")
    result = capture.interrupt()
    assert (result.code, result.counts) == (0, {"work": 3})
