"""Machines for a scheduler to run on: network namespaces on one bridge, with no way out.

They share a PID namespace whose first process reads a pipe from pytest. So every daemon and every
job ends with the fixture, or with pytest if that is killed.
"""

import os
import shutil

import pytest

from harness import Running

# An empty /run hides the sockets of the real machine's daemons, and holds our namespaces.
_START = """
mount -t tmpfs none /run
mount -t tmpfs none /sys/fs/cgroup
mount --bind hosts /etc/hosts
hostname head
ip link set lo up
ip link add switch type bridge
ip address add 10.78.0.1/24 dev switch
ip address add fd78::1/64 dev switch nodad
ip link set switch address 02:00:00:00:00:01 up
echo up
read -r _
"""


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


class Machines:
    """`head` is the words that run a command on the first machine, which is 10.78.0.1."""

    def __init__(self, lab):
        require("ip", "unshare", "nsenter")
        self.lab = lab
        self.hosts = lab.folder / "hosts"
        self.hosts.write_text("127.0.0.1 localhost\n10.78.0.1 head\n")
        own = ["--net", "--mount", "--uts"]
        first = ["--pid", "--fork", "--kill-child", "--mount-proc"]
        # Root does without a user namespace, in which Slurm could not call setgroups.
        make, enter = [], []
        if os.geteuid() != 0:
            make, enter = ["--map-root-user"], ["--user", "--preserve-credentials"]
        holder = lab.spawn(["unshare", *make, *own, *first, "bash", "-ec", _START])
        if holder.stdout.readline() != "up\n":
            pytest.skip(f"cannot make the namespaces: {Running(holder).wait().err}")
        self.head = ["nsenter", f"--target={holder.pid}", *enter, *own]
        self.head += [f"--pid=/proc/{holder.pid}/ns/pid_for_children", f"--wdns={lab.folder}"]

    def run(self, *words, **options):
        """Runs a command on the first machine, which must succeed, and gives its output."""
        result = self.attempt(*words, **options)
        assert result.code == 0, result
        return result.out.strip()

    def attempt(self, *words, **options):
        return Running(self.lab.spawn([*self.head, *words], **options)).wait()

    def add(self, name, number):
        """Makes 10.78.0.`number` and fd78::`number`. Gives the words that run a command there."""
        own = f"--net=/run/{name}.net --uts=/run/{name}.uts"
        script = f"""
            touch /run/{name}.net /run/{name}.uts
            unshare {own} hostname {name}
            ip link add port{number} master switch up type veth peer name eth0 netns /run/{name}.net
            nsenter {own} ip -batch - <<END
                link set lo up
                address add 10.78.0.{number}/24 dev eth0
                address add fd78::{number}/64 dev eth0 nodad
                link set eth0 up\nEND"""
        self.run("sh", "-ec", script)
        return [*self.head, "nsenter", *own.split()]

    def name(self, name, *addresses):
        with self.hosts.open("a") as hosts:
            hosts.writelines(f"{address} {name}\n" for address in addresses)

    def daemon(self, name, *words, under=None, **options):
        with (self.lab.folder / f"{name}.log").open("w") as log:
            words = [*(under or self.head), *words]
            return self.lab.spawn(words, stdout=log, stderr=log, **options)
