"""A job that shares its host with other jobs and other users, and is reached by the host's name."""

import json

import pytest

from harness.network import ADDRESSES, add_host, make_head
from harness.users import OWNER, STRANGER, as_user

TOKEN = {"PROFCTL_TOKEN": "s3cret-t0ken"}
OPEN = {"listen": "0.0.0.0"}
OTHER_TOKEN = OPEN | {"PROFCTL_TOKEN": "other"}


class Node:
    """The host `host1`, and a coordinator's host beside it."""

    def __init__(self, lab, stepping):
        as_user(OWNER)
        self._lab, self._stepping = lab, stepping
        self.head = make_head(lab, all_users=True)
        self.host = add_host(lab, self.head, "host1")

    def worker(self, user, rank=0, **options):
        return self._stepping(rank, under=[*self.host.enter, *as_user(user)], **options)

    def capture(self, *addresses, on=None, env=TOKEN, flags=()):
        under = [*(on or self.head).enter, *as_user(OWNER)]
        return self._lab.capture(addresses, *flags, under=under, env=env)


@pytest.fixture
def node(lab, stepping):
    return Node(lab, stepping)


@pytest.mark.parametrize(
    ("user", "theirs", "name"),
    [
        (STRANGER, {"listen": ""}, ""),
        (STRANGER, {"listen": "", "PROFCTL_JOB": "train"}, "train"),
        (STRANGER, OTHER_TOKEN, ""),
        (OWNER, {"listen": "", "PROFCTL_JOB": "notebook"}, "train"),
        (OWNER, OTHER_TOKEN, ""),
        (OWNER, OTHER_TOKEN | {"PROFCTL_JOB": "eval"}, "train"),
    ],
)
def test_a_neighbour_is_left_out_unless_its_port_is_given(lab, node, user, theirs, name):
    node.worker(user, **theirs)
    for rank in range(2):
        node.worker(OWNER, rank, **OPEN, **TOKEN, PROFCTL_JOB=name)
    ours = ["host1:7471", "host1:7472"]
    for on in [node.head, node.host]:
        result = node.capture("host1", on=on)
        assert (result.code, result.column("address")) == (0, ours)
        assert "left out what is not yours: host1:7470 (" in result.err

    result = node.capture("host1", "host1:7470")
    assert (result.code, result.column("address")) == (3, [*ours, "host1:7470"])

    watch = lab.start("watch", "--json", "-w", "host1", under=node.head.enter, env=TOKEN)
    assert [
        each["address"] for each in json.loads(watch.process.stdout.readline())["workers"]
    ] == ours


def test_a_stopped_neighbour_is_left_out_of_a_capture_and_shows_in_status(lab, node):
    node.worker(OWNER, **OPEN, **TOKEN)
    node.worker(STRANGER, **OTHER_TOKEN).freeze()
    result = node.capture("host1", flags=["--timeout", 2])
    assert (result.code, result.column("address")) == (0, ["host1:7470"])
    status = lab.run("status", "--json", "-w", "host1", under=node.head.enter, env=TOKEN)
    assert status.column("status") == ["ok", "timeout"]


@pytest.mark.parametrize(
    ("mistake", "status"), [({"listen": ""}, "unreachable"), (OTHER_TOKEN, "unauthenticated")]
)
def test_a_worker_of_the_job_with_the_wrong_settings_is_a_loss(node, mistake, status):
    node.worker(OWNER, 0, **OPEN, **TOKEN, PROFCTL_JOB="train")
    node.worker(OWNER, 1, **mistake, PROFCTL_JOB="train")
    result = node.capture("host1")
    assert (result.code, result.column("status")) == (3, ["ok", status])


def test_a_host_with_only_neighbours_refuses(node):
    node.worker(STRANGER, **OTHER_TOKEN)
    result = node.capture("host1")
    assert (result.code, result.column("status")) == (1, ["unauthenticated"])
    assert "the worker has another token" in result.err


@pytest.mark.parametrize("listen", ["0.0.0.0", "10.77.1.3"])
def test_a_strangers_listener_is_refused_at_every_address_of_this_host(node, listen):
    node.host.shell("ip address add 10.77.1.3/24 dev eth0")
    node.worker(STRANGER, listen=listen, PROFCTL_INSECURE="1")
    others = ["host1", ADDRESSES["host1"]] if listen == "0.0.0.0" else []
    for address in ["10.77.1.3:7470", *others]:
        result = node.capture(address, on=node.host, env={})
        assert (result.code, f"belongs to user {STRANGER}" in result.err) == (1, True)
    assert node.capture("10.77.1.3", env={}).code == 0


def test_ones_own_open_worker_is_taken_by_this_hosts_name_and_not_for_another_hosts(node, stepping):
    node.worker(OWNER, **OPEN, PROFCTL_INSECURE="1")
    assert node.capture("host1", on=node.host, env={}).code == 0
    assert node.capture("host1", on=node.host).code == 0

    node.host.shell("echo 1 > /proc/sys/net/ipv4/ip_nonlocal_bind")
    stepping(0, under=node.head.enter, **OPEN, PROFCTL_INSECURE="1")
    result = node.capture("10.77.1.1", on=node.host)
    assert (result.code, "anybody could be posing as it" in result.err) == (1, True)
