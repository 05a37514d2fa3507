"""Which job --slurm-job takes on a node that runs several. Slurm's commands are stand-ins."""

import json

import pytest


@pytest.fixture
def node(lab, new_host):
    host = new_host()
    for tool, line in {"squeue": "12|12|RUNNING|n1|None", "sinfo": f"n1|{host}"}.items():
        (lab.folder / tool).write_text(f"#!/bin/sh\necho '{line}'\n")
        (lab.folder / tool).chmod(0o755)
    return host


def start(lab, command, *args):
    words = [command, "--json", "--timeout", 30, "--slurm-job", 12, *args]
    return lab.start(*words, env={"PATH": str(lab.folder)})


def watched_pids(lab, worker):
    """Every pid that `watch` shows until it has shown this worker's."""
    watch = start(lab, "watch", "--interval", "20ms")
    pids = set()
    while worker.pid not in pids:
        pids |= {row["pid"] for row in json.loads(watch.process.stdout.readline())["workers"]}
    watch.kill()
    return pids


def test_the_id_chooses_and_another_slurm_job_is_never_taken_instead(lab, node):
    other = lab.worker(0, listen=node, SLURM_JOB_ID="13")
    refused = start(lab, "capture").wait()
    assert refused.code == 2
    assert "no worker belongs to the job '12'; found '13' (1 worker); --job" in refused.err
    assert start(lab, "status", "--job", 13).wait().column("pid") == [other.pid]

    lab.worker(0, listen=node, SLURM_JOB_ID="14", PROFCTL_JOB="theirs")
    assert start(lab, "capture").wait().code == 2

    named = lab.worker(0, listen=node, SLURM_JOB_ID="12", PROFCTL_JOB="train")
    assert start(lab, "status").wait().column("pid") == [named.pid]
    assert other.pid not in watched_pids(lab, named)

    plain = lab.worker(0, listen=node, SLURM_JOB_ID="12")
    assert start(lab, "status").wait().column("pid") == [plain.pid]
    assert other.pid not in watched_pids(lab, plain)


def test_ranks_do_not_choose_between_jobs(lab, new_host):
    host = new_host()
    for rank, job in [(0, "a"), (1, "a"), (0, "b")]:
        lab.worker(rank, listen=host, PROFCTL_JOB=job)
    result = lab.capture([host], "--ranks", 1)
    assert (result.code, "several jobs" in result.err) == (2, True)
