"""The commands that the docs show for files."""

import json
import re
import signal
import subprocess

import pytest

from docs.desk import REGRESSION, require
from docs.pages import block
from readers import captures
from support.gpu_job import GpuJob


@pytest.fixture
def shell(desk):
    """A shell in a folder that has job.pctl."""
    desk.simulate("job.pctl", "--fault", "blocked", "--culprits", 2, "--samples")
    return desk.shell()


def keys_of(value):
    if isinstance(value, dict):
        return set(value) | keys_of(list(value.values()))
    return set().union(*map(keys_of, value)) if isinstance(value, list) else set()


def check_fields(shell, name, capture="job.pctl"):
    """jq takes a field that does not exist for null."""
    programs = " ".join(re.findall(r"jq (?:-\w )?'(.*?)'", block(name).text))
    fields = set(re.findall(r"\.([a-z]\w*)", programs))
    assert fields
    assert fields <= keys_of(json.loads(shell.run(f"profctl summary {capture} --json")))


def test_summaries(shell):
    require("jq")
    assert "Finding: rank 2" in shell.follow("slow-job.md#read-the-tables")
    check_fields(shell, "slow-job.md#read-the-tables")


def test_summaries_of_gpus(desk):
    require("jq")
    command = [desk.lab.bin / "tests/readers/write_capture", desk.folder / "job.pctl"]
    subprocess.run(command, input=captures.script(GpuJob().workers()), text=True, check=True)
    shell = desk.shell()
    assert "null" not in shell.follow("gpu.md#read-the-gpu-tables")
    check_fields(shell, "gpu.md#read-the-gpu-tables")


def test_exports(shell):
    printed = shell.follow("other-tools.md#export-a-capture", {"| head": [0, 128 + signal.SIGPIPE]})
    assert printed.startswith("rank,worker,")


def test_an_export_for_tensorboard(shell):
    shell.follow("other-tools.md#open-it-in-tensorboard")
    assert "1 of 1 worker" in shell.run("profctl import --allow-partial logs/plugins/profile/run1")


def test_importing_a_trace_for_each_rank(shell):
    shell.run("mkdir tb_logs")
    for rank in range(4):
        shell.run(f"profctl export job.pctl --format chrome --ranks {rank} -o tb_logs/{rank}.json")
    assert "4 of 4 workers" in shell.follow("other-tools.md#import-pytorch-traces")


def test_importing_tensorflows_formats(shell):
    folder = "logdir/plugins/profile/RUN"
    shell.run(f"mkdir -p {folder}")
    shell.run(f"profctl export job.pctl --format xspace -o {folder}/host.xplane.pb")
    shell.run("profctl export job.pctl --format runmetadata -o run_metadata.pb && rm job.pctl")
    printed = shell.follow("other-tools.md#import-tensorflow-and-jax-traces")
    assert printed.count("4 of 4 workers") == 2


def test_a_baseline_from_git(desk):
    require("git", "jq")
    desk.simulate("base.pctl")
    desk.simulate("new.pctl", "--fault", "blocked", "--culprits", 2)
    shell = desk.shell()
    shell.run("profctl summary base.pctl --json > baseline.json")
    shell.run("git init --initial-branch=main && git add baseline.json")
    shell.run("git -c user.name=me -c user.email=me@example.invalid commit --message=Baseline")
    name = "ci.md#keep-a-small-baseline"
    assert "on rank 2" in shell.follow(name, {"profctl check": [REGRESSION]})
    check_fields(shell, name, "base.pctl")
    assert shell.type("profctl check new.pctl --baseline baseline.json").code == REGRESSION


def test_the_report_of_a_large_job(desk):
    (desk.folder / "generate_capture").symlink_to(desk.lab.bin / "tests/support/generate_capture")
    smaller = {
        "./dev bazel run //tests/support:generate_capture --": "./generate_capture",
        "--steps 2000": "--steps 10",
        "/tmp/": "",
    }
    desk.shell().follow("performance.md#a-large-report", replace=smaller)
    assert "rank 777" in (desk.folder / "big.html").read_text()
