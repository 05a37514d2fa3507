"""deploy/Containerfile, with no engine: its last stage is laid out in a folder, and run there."""

import json
import os
import re
import shutil

import pytest

from cluster.machines import Machines
from cluster.recipes import DEPLOY

# The image's user is not the job's.
TOKEN = "s3cret-t0ken"

# What an engine and any base image provide.
_ENGINE = """
cd root
mkdir dev proc tmp
touch dev/urandom
chmod -R a+rX .
chmod 1777 tmp
mount --bind /dev/urandom dev/urandom
mount -t proc none proc
"""


def stages():
    """The instructions of each stage, by their first words."""
    texts = re.split("^(?=FROM )", (DEPLOY / "Containerfile").read_text(), flags=re.M)[1:]
    return [dict(re.findall("^([A-Z]+) (.*)", text, re.M)) for text in texts]


def test_the_last_stage_captures_as_its_user_with_only_libc(installed):
    if os.geteuid() != 0:
        pytest.skip("only root can become the image's user")
    build, image = stages()
    source, built, placed = image["COPY"].split()
    assert source == "--from=" + build["FROM"].split(" AS ")[1]
    # This is the command that made the tree under test.
    assert build["RUN"] == f"./dev install {built}"

    root = installed.folder / "root"
    shutil.copytree(installed.command.parents[1], root / placed.lstrip("/"))
    machines = Machines(installed)
    needed = machines.run("ldd", root / placed.lstrip("/") / "bin/profctl")
    system = re.findall(r"(?:=> |\t)(/(?:usr/)?lib\S*)", needed)
    machines.run("cp", "--parents", "--dereference", *system, root)
    machines.run("sh", "-ec", _ENGINE)
    user, group = image["USER"].split(":")
    enter = [shutil.which("unshare"), f"--root={root}", f"--wd={image['WORKDIR']}"]
    enter += [f"--setuid={user}", f"--setgid={group}"]

    def container(*words):
        entry_point = json.loads(image["ENTRYPOINT"])
        env = ["env", "-i", image["ENV"], f"PROFCTL_TOKEN={TOKEN}"]
        return machines.attempt(*env, *enter, *entry_point, *words)

    assert "capture" in container(*json.loads(image["CMD"])).out
    worker = installed.worker(0, under=machines.head, PROFCTL_TOKEN=TOKEN)
    flags = ["--duration=0.1", "--timeout=30", "--output=out.pctl", "--allow-partial", "--json"]
    result = container("capture", "--workers", worker.address, *flags)
    assert result.code == 0, result
    assert result.column("rank") == [0]
    assert (root / "tmp/out.pctl").stat().st_uid == int(user) != 0
