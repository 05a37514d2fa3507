"""Workers on other hosts, and who may reach them.

The hosts are network namespaces, joined to the coordinator's and to nothing else.
"""

import shutil
import subprocess

import pytest

from harness import Running

ADDRESSES = {"host1": "10.77.1.2", "host2": "10.77.2.2"}


class Host:
    def __init__(self, lab, *unshare):
        holder = lab.spawn([*unshare, "sh", "-c", "ip link set lo up && echo up && exec cat"])
        if holder.stdout.readline() != "up\n":
            pytest.skip(f"cannot make a network namespace: {Running(holder).wait().err}")
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--mount", "--uts"]
        self.enter += ["--preserve-credentials", f"--wd={lab.folder}"]

    def shell(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True, timeout=60)


@pytest.fixture
def hosts(lab):
    """host1 and host2, and `head`, which knows them by name."""
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs ip, unshare and nsenter")
    own = ["--net", "--mount", "--uts"]
    hosts = {"head": Host(lab, "unshare", "--map-root-user", *own)}
    head = hosts["head"]
    (lab.folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
    head.shell("mount --bind hosts /etc/hosts")
    for name, ip in ADDRESSES.items():
        host = hosts[name] = Host(lab, *head.enter, "unshare", *own)
        head.shell(
            f"ip link add {name} type veth peer name eth0 netns {host.pid};"
            f"ip address add {ip[:-1]}1/24 dev {name}; ip link set {name} up"
        )
        host.shell(f"hostname {name}; ip address add {ip}/24 dev eth0; ip link set eth0 up")
    return hosts


def test_workers_on_two_hosts_are_captured_by_bare_name(lab, hosts):
    env = {"PROFCTL_TOKEN": "s3cret"}
    workers = [
        lab.worker(rank, listen="0.0.0.0", under=hosts[f"host{1 + rank // 2}"].enter, **env)
        for rank in range(4)
    ]
    capture = lab.start_capture(["host1", "host2"], under=hosts["head"].enter, env=env)
    for rank, worker in enumerate(workers):
        worker.wait_recording()
        worker.do(f"spans {1000 + rank}")
    result = capture.interrupt()

    assert (result.code, result.err) == (0, "")
    assert result.column("address") == ["host1:7470", "host1:7471", "host2:7470", "host2:7471"]
    assert result.column("host") == ["host1", "host1", "host2", "host2"]
    assert result.column("spans") == [1000, 1001, 1002, 1003]
    assert b"s3cret" not in lab.output.read_bytes()


def test_by_default_no_other_host_can_reach_a_worker_and_is_told_how(lab, hosts):
    worker = lab.worker(0, listen="", under=hosts["host1"].enter)
    assert worker.port == 7470
    result = lab.capture(["host1"], under=hosts["head"].enter)
    assert (result.code, result.column("status")) == (1, ["unreachable"])
    assert "PROFCTL_LISTEN=0.0.0.0 and PROFCTL_TOKEN" in result.err
    assert lab.run("status", "-w", "127.0.0.1", under=hosts["host1"].enter).code == 0


def test_an_open_address_is_refused_unless_it_is_allowed(lab, hosts):
    for listen in ["0.0.0.0", "[::]:7470", ADDRESSES["host1"], "host1:9000"]:
        refusal = lab.worker(0, listen=listen, under=hosts["host1"].enter).greeting
        assert "PROFCTL_TOKEN" in refusal
        assert "PROFCTL_INSECURE=1" in refusal
    lab.worker(0, listen="0.0.0.0", under=hosts["host1"].enter, PROFCTL_INSECURE="1")
    assert lab.run("status", "-w", "host1", under=hosts["head"].enter).code == 0


def test_the_token_must_match_however_its_file_was_saved(lab, hosts):
    (lab.folder / "token").write_bytes(b"\xef\xbb\xbfs3cret \r\n")
    for rank in range(2):
        lab.worker(rank, listen="0.0.0.0", under=hosts["host1"].enter, PROFCTL_TOKEN_FILE="token")

    def status(**env):
        return lab.run("status", "--json", "-w", "host1", under=hosts["head"].enter, env=env)

    assert status(PROFCTL_TOKEN="s3cret").column("status") == ["ok", "ok"]
    assert status().column("status") == ["unauthenticated"] * 2
    wrong = status(PROFCTL_TOKEN="s3cre")
    assert (wrong.code, "rejected the token" in wrong.err) == (1, True)
    assert "s3cre" not in wrong.out + wrong.err


def test_unknown_and_unroutable_hosts_have_their_own_words(lab, hosts):
    result = lab.capture(["host3", "10.77.9.9"], under=hosts["head"].enter)
    assert result.column("status") == ["unreachable", "unreachable"]
    assert "cannot resolve the host name host3" in result.err
    assert "no route to 10.77.9.9" in result.err
