"""A place for the peers' servers, which would otherwise listen widely or call out."""

import sys

from harness import Lab, Running

_SET_UP = (
    "ip link set lo up && mount -t tmpfs none /run && mount -t tmpfs none /dev/shm"
    " && echo up && exec cat"
)


def make_island(lab: Lab) -> list[str]:
    """The words that put a command there. It has its own loopback, /run and /dev/shm."""
    holder = lab.spawn(["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", _SET_UP])
    assert holder.stdout
    if holder.stdout.readline() != "up\n":
        sys.exit(f"bench: cannot make a network namespace: {Running(holder).wait().err}")
    spaces = ["--user", "--net", "--mount", "--preserve-credentials"]
    return ["nsenter", f"--target={holder.pid}", *spaces, f"--wd={lab.folder}"]
