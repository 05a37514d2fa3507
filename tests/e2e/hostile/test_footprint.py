"""What an idle agent adds to a process."""

import dataclasses
import os
import subprocess

import pytest

from e2e.access.certificates import Authority
from e2e.hostile.host import ACTING, READY, Host
from e2e.hostile.scenarios import IDLE_SHARE, MIB, Scenario

pytestmark = pytest.mark.parametrize("entry", ["embedded", "run"])


def bare_kib(lab, scenario, name):
    with Host(lab, scenario, bare=True) as bare:
        assert bare.reach(READY)
        return bare.status(name)


def credentials(protection, folder):
    """Gives the worker's variables and the client's."""
    if protection == "tls":
        ca = Authority(folder, "ca")
        return ca.env | ca.worker.env, ca.env | ca.client.env
    token = {"PROFCTL_TOKEN": "footprint"} if protection == "token" else {}
    return token, token


@pytest.mark.parametrize("protection", ["plain", "token", "tls"])
def test_it_adds_few_threads_and_little_address_space(lab, entry, protection):
    scenario = Scenario(entry)
    own_kib = bare_kib(lab, scenario, "VmSize")
    worker_env, client_env = credentials(protection, lab.folder)
    client_env = (
        client_env | {"PROFCTL_TLS_NAME": "127.0.0.1"} if protection == "tls" else client_env
    )
    with Host(lab, scenario, env=worker_env) as host:
        assert host.reach(ACTING)
        assert host.tick(10)
        assert 1 <= host.status("Threads") - 1 <= IDLE_SHARE.threads
        assert host.status("VmSize") - own_kib <= IDLE_SHARE.mib << 10

        assert lab.capture([host.address], "--all", env=client_env).column("status") == ["ok"]
        assert host.wait_for(lambda: host.status("Threads") - 1 <= IDLE_SHARE.threads)


def test_it_does_not_multiply_the_jobs_thread_local_data(lab, entry):
    scenario = Scenario(entry, thread_data_mib=256)
    own_kib = bare_kib(lab, scenario, "VmHWM")
    with Host(lab, scenario) as host:
        assert host.reach(ACTING)
        assert host.tick(10)
        assert host.status("Threads") > 1
        assert host.status("VmRSS") - own_kib <= IDLE_SHARE.mib << 10


def test_the_job_can_lock_all_its_memory_within_64_mib(lab, entry):
    limit = 64 * MIB
    scenario = Scenario(entry, act="lock_memory", arguments={"current": 1})
    # Where the limit cannot be raised so far, root locks the memory, and the size that the kernel
    # would have compared with the limit is checked below.
    if (
        subprocess.run(["prlimit", f"--memlock={limit}", "true"], capture_output=True).returncode
        == 0
    ):
        scenario = dataclasses.replace(scenario, limits={"memlock": limit})
    elif os.geteuid() != 0:
        pytest.skip("ulimit -l cannot be raised to 64 MiB")
    with Host(lab, scenario) as host:
        assert host.reach(READY)
        assert host.status("Threads") > 1
        assert host.status("VmSize") <= limit >> 10
        assert host.reach(ACTING)
        assert b"mlockall failed" not in host.board.observed
        assert 0 < host.status("VmLck") <= limit >> 10
        assert host.finish().status == 0
