"""Hosts that are network namespaces, joined to each other and to nothing else."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from harness.processes import LIMIT_S, Lab, Running, Worker

ADDRESSES = {"host1": "10.77.1.2", "host2": "10.77.2.2"}
_OWN = ["--net", "--mount", "--uts"]


class Host:
    """A command that begins with `enter` runs on it."""

    def __init__(self, lab: Lab, *unshare: str) -> None:
        holder = lab.spawn([*unshare, "sh", "-c", "ip link set lo up && echo up && exec cat"])
        assert holder.stdout
        if holder.stdout.readline() != "up\n":
            pytest.skip(f"cannot make a network namespace: {Running(holder).wait().err}")
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", *_OWN]
        if not Path(f"/proc/{self.pid}/ns/user").samefile("/proc/self/ns/user"):
            self.enter.append("--user")
        self.enter += ["--preserve-credentials", f"--wd={lab.folder}"]
        # That daemon's socket crosses network namespaces, and it would look names up outside.
        self.shell("[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd")

    def shell(self, script: str) -> None:
        subprocess.run([*self.enter, "sh", "-ec", script], check=True, timeout=LIMIT_S)


class Link:
    """A cable that can lose and delay packets. Its ways are `out` from the head, and `back`."""

    def __init__(self, lab: Lab, head: Host, *devices: str) -> None:
        program = [sys.executable, "-I", "-S", Path(__file__).with_name("relay.py")]
        self._relay = Worker(lab.spawn([*head.enter, *program, *devices]), "")
        if self._relay.greeting != "up":
            pytest.skip(f"cannot make a TUN device: {self._relay.greeting}")

    def set(self, *ways: str, loss: float = 0, delay_s: float = 0, jitter_s: float = 0) -> None:
        """Changes both ways, unless one is named."""
        faults = {"loss": loss, "delay_s": delay_s, "jitter_s": jitter_s}
        self._relay.do(json.dumps(dict.fromkeys(ways or ["out", "back"], faults)))

    def cut(self) -> None:
        """Packets vanish, and neither end is told."""
        self.set(loss=1)

    def heal(self) -> None:
        self.set()

    def tally(self, way: str) -> Any:
        """The packets `passed` and `dropped` so far, and the `least_s` and `most_s` one took."""
        return json.loads(self._relay.do("{}"))[way]


def make_head(lab: Lab, *, all_users: bool = False) -> Host:
    """The coordinator's host, which knows those in ADDRESSES by name. `all_users` needs root."""
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs ip, unshare and nsenter")
    head = Host(lab, "unshare", *([] if all_users else ["--map-root-user"]), *_OWN)
    (lab.folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
    head.shell("mount --bind hosts /etc/hosts")
    return head


def _plug_in(lab: Lab, head: Host, name: str) -> Host:
    """Makes a host of the head's device `eth0`, whose other end is the device `name`."""
    host, ip = Host(lab, *head.enter, "unshare", *_OWN), ADDRESSES[name]
    head.shell(
        f"ip link set eth0 netns {host.pid};"
        f"ip address add {ip[:-1]}1/24 dev {name}; ip link set {name} up"
    )
    host.shell(f"hostname {name}; ip address add {ip}/24 dev eth0; ip link set eth0 up")
    return host


def add_host(lab: Lab, head: Host, name: str) -> Host:
    head.shell(f"ip link add {name} type veth peer name eth0")
    return _plug_in(lab, head, name)


def add_host_behind_link(lab: Lab, head: Host, name: str) -> tuple[Host, Link]:
    link = Link(lab, head, name, "eth0")
    return _plug_in(lab, head, name), link
