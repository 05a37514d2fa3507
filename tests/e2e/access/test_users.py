"""Two users on one node: without a token, neither end takes the other user for its own."""

import json

import pytest

from e2e.access import listeners, wire
from e2e.access.listeners import Listener
from harness.users import OWNER, STRANGER, acting_as, as_user

PERMISSION_DENIED = 7
TOKEN = {"PROFCTL_TOKEN": "s3cret-t0ken"}
WITH_AND_WITHOUT_A_TOKEN = pytest.mark.parametrize("env", [{}, TOKEN], ids=["none", "token"])


@pytest.fixture
def owner():
    return as_user(OWNER)


@pytest.fixture
def stranger():
    return as_user(STRANGER)


def test_another_user_cannot_read_stop_dump_or_hold_a_job(lab, owner, stranger):
    worker = lab.worker(0, under=owner)

    def run(user, *words):
        return lab.run(*words, "--timeout", 30, "-w", worker.address, under=user)

    def refused(*words):
        result = run(stranger, *words)
        return result.code == 1 and f"belongs to user {OWNER}" in result.err

    assert refused("capture", "-d", 0.1, "-o", "theirs.pctl")
    assert refused("snapshot", "-o", "theirs.pctl")
    assert refused("start", "--duration", 86400)

    capture = lab.recording([worker], under=owner)
    assert refused("stop")
    worker.do("spans 3")
    result = capture.interrupt()
    assert (result.code, result.counts) == (0, {"work": 3})

    assert run(owner, "start").code == 0
    worker.do("spans 5")
    assert refused("dump", "-o", "theirs.pctl")
    assert run(owner, "dump", "--json", "-o", "mine.pctl").counts == {"work": 5}


def test_the_worker_itself_admits_only_its_user_and_root_to_every_service(lab, owner):
    port = lab.worker(0, under=owner).port
    paths = [
        wire.STATUS,
        "/profctl.v1.Profiler/Stop",
        "/profctl.v1.Profiler/Shorten",
        "/tensorflow.ProfilerService/Terminate",
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    ]
    for user in [OWNER, 0]:
        with acting_as(user):
            assert [wire.call(port, path) for path in paths] == [wire.OK] * len(paths)
    with acting_as(STRANGER):
        assert [wire.call(port, path) for path in paths] == [PERMISSION_DENIED] * len(paths)
        assert wire.call(port, wire.CHECK) == wire.OK


def test_root_may_capture_anyones_job_and_is_no_way_in(lab, stepping, owner, stranger):
    assert lab.capture([stepping(0, under=owner)]).code == 0
    result = lab.capture([stepping(0)], under=stranger)
    assert (result.code, result.column("status")) == (1, ["unauthenticated"])
    assert "admits only its own user and root" in result.err


def test_a_shared_token_lets_another_user_in(lab, stepping, owner, stranger, new_host):
    host = new_host()
    workers = [stepping(rank, listen=host, under=owner, **TOKEN) for rank in range(2)]
    result = lab.capture([host], under=stranger, env=TOKEN)
    assert (result.code, result.column("status"), result.err) == (0, ["ok", "ok"], "")

    workers[1].freeze()
    result = lab.capture([host], "--timeout", 2, under=stranger, env=TOKEN)
    assert (result.code, result.column("status")) == (3, ["ok", "timeout"])


@pytest.mark.parametrize(
    ("roots", "theirs", "flags"),
    [("", "", []), ("one", "one", []), ("one", "one", ["--job", "one"]), ("one", "two", [])],
)
def test_root_names_another_users_stopped_worker(
    lab, stepping, owner, new_host, roots, theirs, flags
):
    host = new_host()
    stepping(0, listen=host, PROFCTL_JOB=roots)
    stepping(1, listen=host, under=owner, PROFCTL_JOB=theirs).freeze()
    result = lab.capture([host], "--timeout", 2, *flags)
    assert (result.code, result.column("status")) == (3, ["ok", "timeout"])


def test_a_stopped_worker_is_named_where_only_another_job_answers(lab, stepping, owner, new_host):
    shared, other = new_host(), new_host()
    stepping(0, listen=shared, PROFCTL_JOB="roots")
    stepping(0, listen=other, under=owner, PROFCTL_JOB="theirs")
    stepping(1, listen=shared, under=owner, PROFCTL_JOB="theirs").freeze()
    result = lab.capture([shared, other], "--timeout", 2, "--job", "theirs")
    assert (result.code, result.column("status")) == (3, ["ok", "timeout"])


def assert_only_named(lab, host, owner, env):
    result = lab.capture([host], under=owner, env=env)
    assert (result.code, result.column("address")) == (0, [f"{host}:7471", f"{host}:7472"])
    assert f"left out what is not yours: {host}:7470 (user {STRANGER})" in result.err


@WITH_AND_WITHOUT_A_TOKEN
@pytest.mark.parametrize("serve", [listeners.silently, listeners.in_plain_text])
def test_a_strangers_listener_spoils_nothing(lab, stepping, owner, new_host, env, serve):
    host = new_host()
    with acting_as(STRANGER):
        listener = Listener(serve, host, 7470)
    with listener:
        for rank in range(2):
            stepping(rank, listen=host, under=owner, **env)
        assert_only_named(lab, host, owner, env)
    assert not any(b"HTTP/2" in heard for heard in listener.heard)


@WITH_AND_WITHOUT_A_TOKEN
@pytest.mark.parametrize("theirs", [{"PROFCTL_INSECURE": "1"}, {"PROFCTL_TOKEN": "other"}])
def test_a_strangers_agent_spoils_nothing(lab, stepping, owner, stranger, new_host, env, theirs):
    host = new_host()
    stepping(0, listen=host, under=stranger, **theirs)
    for rank in range(2):
        stepping(rank, listen=host, under=owner, **env)
    assert_only_named(lab, host, owner, env)

    watch = lab.start("watch", "--json", "-w", host, under=owner, env=env)
    shown = json.loads(watch.process.stdout.readline())["workers"]
    assert [each["address"] for each in shown] == [f"{host}:7471", f"{host}:7472"]


@WITH_AND_WITHOUT_A_TOKEN
def test_a_stranger_who_would_answer_is_refused_by_port_and_by_host(
    lab, owner, stranger, new_host, env
):
    host = new_host()
    lab.worker(0, listen=host, under=stranger, PROFCTL_INSECURE="1")
    for address in [host, f"{host}:7470"]:
        result = lab.capture([address], under=owner, env=env)
        assert (result.code, result.column("status")) == (1, ["unauthenticated"])
        assert f"{host}:7470: this port belongs to user {STRANGER}" in result.err


def test_with_a_token_not_even_root_takes_a_strangers_worker_that_lacks_it(lab, stranger):
    result = lab.capture([lab.worker(0, under=stranger)], env=TOKEN)
    assert (result.code, "did not show that it has the token" in result.err) == (1, True)


def test_a_stranger_who_takes_over_a_watched_port_is_not_believed(lab, owner, stranger, new_host):
    address = f"{new_host()}:7470"
    worker = lab.worker(0, listen=address, under=owner)
    watch = lab.start("watch", "--json", "--interval", 0.1, "-w", address, under=owner)

    def next_worker():
        while not (workers := json.loads(watch.process.stdout.readline()).get("workers")):
            pass
        return workers[0]

    while next_worker()["status"] != "ok":
        pass
    watch.freeze()
    worker.kill()
    assert lab.worker(0, listen=address, under=stranger, PROFCTL_INSECURE="1").port == 7470
    watch.thaw()
    while (shown := next_worker())["status"] != "unauthenticated":
        assert shown["pid"] == worker.pid


@WITH_AND_WITHOUT_A_TOKEN
@pytest.mark.parametrize("user", [OWNER, 0])
def test_a_tunnel_of_the_user_or_of_root_works(lab, stepping, owner, env, user):
    worker = stepping(0, under=owner, **env)
    with acting_as(user):
        tunnel = Listener(listeners.as_tunnel_to(worker.port))
    with tunnel:
        result = lab.capture([tunnel.address], under=owner, env=env)
    assert (result.code, result.column("pid"), result.err) == (0, [worker.pid], "")
