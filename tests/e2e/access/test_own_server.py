"""profctl::GrpcService on a job's own gRPC server follows the rules of the agent's port."""

import pytest

from e2e.access import wire
from harness.users import OWNER, STRANGER, acting_as, as_user

TOKEN = {"PROFCTL_TOKEN": "s3cret-t0ken"}


@pytest.fixture
def serve(lab):
    return lambda **options: lab.worker(0, program=lab.bin / "tests/e2e/own_server", **options)


def reply_to(user, port):
    """The headers and trailers of a call for the status, which gRPC spells out."""
    with acting_as(user), wire.Client(port) as client:
        client.send(wire.headers(1, wire.STATUS) + wire.request(1))
        return client.until(lambda kind, flags: kind == wire.HEADERS and flags & wire.END_STREAM)


def test_a_port_with_its_credentials_admits_only_the_token(lab, ask, serve):
    worker = serve(**TOKEN)
    assert lab.snapshot([worker]).code == 1
    assert lab.run("snapshot", "-w", worker.address, "-o", "out.pctl", env=TOKEN).code == 0
    assert "has another token" in ask(worker, {"PROFCTL_TOKEN": "wrong"})[1]


def test_a_plain_port_is_not_sent_the_token(ask, serve):
    status, said = ask(serve(args=["plain"], **TOKEN), TOKEN)
    assert (status, "its credentials()" in said) == ("unauthenticated", True)


def test_without_a_token_it_admits_its_own_user_and_root(lab, serve):
    worker = serve(under=as_user(OWNER))
    for under in [as_user(OWNER), []]:
        assert lab.run("status", "--timeout", 30, "-w", worker.address, under=under).code == 0
    assert b"admits only its own user" in reply_to(STRANGER, worker.port)
    anyones = serve(under=as_user(OWNER), PROFCTL_INSECURE="1")
    assert b"grpc-status\x010" in reply_to(STRANGER, anyones.port)


def test_without_a_token_another_host_is_refused(lab, hosts, serve):
    worker = serve(listen="0.0.0.0:0", under=hosts["host1"].enter)
    result = lab.run("status", "-w", f"host1:{worker.port}", under=hosts["head"].enter)
    assert (result.code, "cannot say which user is calling" in result.err) == (1, True)
