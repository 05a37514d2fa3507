"""`profctl run` on PyTorch jobs that were not written for it (plain_training.py)."""

import socket
from pathlib import Path

import pytest

from harness import wait_until
from harness.faults import delivered
from harness.repeats import measured

SCRIPT = Path(__file__).with_name("plain_training.py")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun_flags(ranks):
    port = free_port()
    return [
        "--nnodes=1",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        f"--nproc-per-node={ranks}",
    ]


class Jobs:
    def __init__(self, lab, host, env):
        self.lab = lab
        self.host = host
        self.env = env | {"PROFCTL_LISTEN": host, "PYTHONPATH": ""}

    def start(self, ranks, *args, **env):
        """Returns the run and its ranks' pids, once they all train."""
        run = self.lab.start("run", *args, env=self.env | env)
        files = [self.lab.folder / f"rank-{rank}" for rank in range(ranks)]

        def trains(file):
            assert run.process.poll() is None, run.wait()
            return file.exists()

        for file in files:
            wait_until(lambda file=file: trains(file), f"there is {file.name}")
        return run, [int(file.read_text()) for file in files]

    def workers(self):
        status = self.lab.run("status", "--json", "--timeout", "30", "--workers", self.host)
        return sorted(zip(status.column("rank"), status.column("pid"), strict=True))

    def check_whole_run(self, run, pids, code):
        assert self.workers() == list(enumerate(pids))
        result = run.wait()
        assert (result.code, result.out) == (code, ""), result.err
        assert "profctl: warning" not in result.err
        check_capture(self.lab.run("summary", "--json", self.lab.output), pids, steps=4)


@pytest.fixture
def jobs(installed, new_host, torch_env, built_callback):
    return Jobs(installed, new_host(), torch_env)


def check_capture(summary, pids, steps):
    assert summary.code == 0, summary.err
    found = zip(summary.column("rank"), summary.column("pid"), strict=True)
    assert sorted(found) == list(enumerate(pids))
    assert set(summary.column("world_size")) == {len(pids)}
    assert min(summary.column("steps")) >= steps
    assert summary.counts.get("aten::addmm", 0) >= steps * len(pids)


@pytest.mark.serial
def test_the_ranks_of_torchrun_are_captured_twice(jobs, installed, torch_python):
    torchrun = torch_python.with_name("torchrun")
    run, pids = jobs.start(4, "--", torchrun, *torchrun_flags(4), SCRIPT, "given", 0, "fork")
    assert jobs.workers() == list(enumerate(pids))

    def callback_is_built():
        sources = installed.capture([jobs.host]).column("sources")
        notes = [each["note"] for own in sources for each in own if each["name"] == "pytorch"]
        return notes == [""] * 4

    wait_until(callback_is_built, "every rank has the native callback")
    flags = ["--num-steps", "3", "--duration", "30", "--shapes", "--memory"]
    for _ in range(2):
        # A pause can leave a rank's hooks off for the first step.
        summary = measured(
            lambda: delivered(installed.capture([jobs.host], *flags)),
            lambda result: check_capture(result, pids, steps=3),
        )
        assert all(own[0]["allocations"] > 0 for own in summary.column("allocators"))
        groups = installed.run("summary", "--json", "--group-by", "shape", installed.output)
        shapes = [row["shapes"] for row in groups.json["groups"] if row["name"] == "aten::addmm"]
        assert "8,16" in str(shapes).replace(" ", "")
    result = run.wait()
    assert (result.code, result.out, "profctl" in result.err) == (0, "", False), result.err


def test_a_launcher_behind_a_wrapper_that_replaces_the_path(jobs, installed, torch_python):
    wrapper = installed.folder / "job.sh"
    wrapper.write_text(
        f'#!/bin/sh\nPYTHONPATH=. {torch_python} -m torch.distributed.run "$@"\nexit 6'
    )
    wrapper.chmod(0o755)
    words = [wrapper, *torchrun_flags(1), SCRIPT, "given", 0, "fork"]
    jobs.check_whole_run(*jobs.start(1, "-o", installed.output, "--kernel", "--", *words), code=6)


@pytest.mark.parametrize("start", ["spawn", "fork"])
def test_ranks_that_the_script_starts(jobs, installed, torch_python, start):
    words = [torch_python, SCRIPT, start, 9, "fork"]
    jobs.check_whole_run(*jobs.start(2, "-o", installed.output, "--kernel", "--", *words), code=9)


@pytest.mark.parametrize(
    ("flags", "first_line"),
    [(["--match", "python*"], ""), ([], "import profctl; profctl.serve()")],
    ids=["matched", "serving"],
)
def test_data_loaders_neither_hang_nor_serve(jobs, installed, torch_python, flags, first_line):
    script = installed.folder / "train.py"
    script.write_text(f"{first_line}\n{SCRIPT.read_text()}")
    words = [torch_python, script, "given", 0, "fork", "spawn", "forkserver"]
    env = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}
    env["MASTER_PORT"] = str(free_port())
    started = jobs.start(1, "-o", installed.output, "--kernel", *flags, "--", *words, **env)
    jobs.check_whole_run(*started, code=0)


def test_the_clean_up_of_a_job_that_ends_is_no_stalled_step(
    installed, torch_python, torch_env, built_callback
):
    script = """
import time, torch
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
for _ in range(30):
    time.sleep(0.01)
    model(torch.ones(8)).sum().backward()
    optimizer.step()
time.sleep(2)
"""
    ran = installed.run("run", "-o", "job.pctl", "--", torch_python, "-c", script, env=torch_env)
    assert ran.code == 0, ran.err
    summary = installed.run("summary", "job.pctl", "--skip-steps", 5, "--json")
    assert summary.column("steps") == [24]
    assert summary.json["verdict"]["cut_step_ns"] == 0
    checked = installed.run("check", "job.pctl", "--skip-steps", 5, "--max-step-p99=1s")
    assert checked.code == 0, checked.err
