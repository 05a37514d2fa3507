"""The commands that the docs show for a running job."""

import re
import shlex
import signal
import sys
from xml.etree import ElementTree

import pytest

from docs.desk import PARTIAL, REGRESSION, require

WHOLE_JOB = "4 of 4 workers"
# Two runs of a live job differ by whatever else the machine does.
ANY_VERDICT = {"profctl check": [0, PARTIAL, REGRESSION]}


@pytest.fixture
def job(desk):
    """A shell beside a job of four ranks."""
    shell = desk.shell()
    shell.start_job("PROFCTL_FLIGHT_RECORDER=1")
    shell.wait_for_job()
    return shell


@pytest.fixture
def train(desk):
    """./train, a job of one rank."""
    desk.stand_in("train", f"RANK=0 WORLD_SIZE=1 SLOW_RANK=0 exec {shlex.quote(str(desk.example))}")


@pytest.fixture
def schedulers(desk):
    """Slurm and Kubernetes say that every job is on this host. tests/cluster has the real ones."""
    desk.stand_in("bin/squeue", 'echo "${1#--jobs=}|${1#--jobs=}|RUNNING|node01|None"')
    desk.stand_in("bin/sinfo", "echo 'node01|node01'")
    desk.stand_in("bin/kubectl", "echo 'train-0|Running||127.0.0.1'")


@pytest.mark.parametrize("name", ["README.md#after-the-fact-and-in-a-hang", "hangs.md#hangs"])
def test_snapshots(job, name):
    assert WHOLE_JOB in job.follow(name)


def test_ways_to_name_workers(desk, job):
    desk.write("nodes", "node01\nnode01\nnode02\n")
    job.run("PBS_NODEFILE=nodes")
    assert "train.default.svc" in job.follow(
        "discovery.md#finding-workers", replace={"8-15": "2-3"}
    )


@pytest.mark.usefixtures("schedulers")
def test_schedulers(job):
    assert job.follow("schedulers.md#slurm-and-kubernetes").count(WHOLE_JOB) == 2


@pytest.mark.usefixtures("schedulers")
def test_a_cluster_with_a_token(desk):
    shell = desk.shell()
    shell.follow("README.md#on-a-cluster")
    shell.start_job()
    shell.wait_for_job()
    assert shell.follow("README.md#on-a-cluster 2").count(WHOLE_JOB) == 3
    assert "requires a token" in desk.shell().type("profctl status --workers host1").err


def test_mutual_tls(desk):
    require("openssl")
    of_job, of_command = desk.shell(), desk.shell()
    desk.write("hosts.txt", "host1\nhost2\n")
    of_job.follow("security.md#making-certificates")
    of_job.follow("security.md#making-certificates 2")
    of_job.start_job()
    of_command.follow("security.md#making-certificates 3")
    of_command.wait_for_job()
    assert "requires TLS" in desk.shell().type("profctl status --hostfile hosts.txt").err


def test_the_json_of_a_capture(job):
    require("jq")
    printed = job.follow("summary.md#json")
    assert re.findall(r"\[\s*(\d+),\s*\d+\s*\]", printed) == ["0", "1", "2", "3"]


def test_the_report(desk, job):
    job.follow("report.md#the-report")
    assert job.run("gunzip < job.html.gz") == (desk.folder / "job.html").read_text()


def test_the_gate(desk, job):
    assert "step time" in job.follow("gate.md#the-gate", ANY_VERDICT)
    cases = ElementTree.parse(desk.folder / "gate.xml").iter("testcase")
    assert "regression" in [case.get("name") for case in cases]


def test_the_gate_in_short(job):
    assert "step time" in job.follow("README.md#in-ci", ANY_VERDICT)


def test_start_and_dump(desk, job):
    desk.stand_in("run-the-load", "profctl status --workers host1")
    # Neither can be repeated by itself, and a pause can make a worker late.
    late = {"profctl start": [0, PARTIAL], "profctl dump": [0, PARTIAL]}
    assert "of 4 workers" in job.follow("remote-control.md#start-stop-and-dump", late)


def test_a_gpu_capture_of_a_job_without_one(job):
    job.follow("gpu.md#gpu-events", {"--gpu": [PARTIAL]})
    assert "use_gpu_profiler is unavailable" in job.warnings


@pytest.mark.usefixtures("train")
def test_the_flight_recorder(desk):
    assert "load_batch" in desk.shell().follow("flight-recorder.md#the-flight-recorder")


@pytest.mark.usefixtures("train")
def test_watching(desk):
    assert "localhost:7470" in desk.shell().follow("watch.md#watching-a-job")


def test_dumps(desk):
    example = shlex.quote(str(desk.example))
    end_after_a_step = 'pid=$COPROC_PID; read -r -u "$COPROC"; kill $pid; wait $pid'
    desk.stand_in("train", f"coproc {{ SLOW_RANK=0 exec {example}; }}\n{end_after_a_step}")
    # A long pause of the machine costs a dump its stacks.
    codes = {"./train": [128 + signal.SIGTERM], "profctl import": [0, PARTIAL]}
    assert "load_batch" in desk.shell().follow("dumps.md#dumps", codes)


@pytest.fixture
def solver(desk):
    """A program that knows nothing of profctl."""
    (desk.folder / "solver").symlink_to("/usr/bin/sha256sum")
    (desk.folder / "input.dat").write_bytes(bytes(20 << 20))


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize(
    "name", ["README.md#in-any-program", "run.md#profiling-an-unmodified-program"]
)
def test_a_whole_run(desk, name):
    # The sampler's ring can overflow while the machine pauses.
    assert "of 1 worker" in desk.shell().follow(name, {"profctl summary": [0, PARTIAL]})


def test_a_part_of_a_run(desk):
    desk.stand_in("server", "while True: pass", interpreter=sys.executable)
    assert "1 of 1 worker" in desk.shell().follow("run.md#profiling-an-unmodified-program 2")


def test_matching_the_programs_under_a_launcher(desk):
    desk.stand_in("bin/mpirun", 'for _ in $(seq "$2"); do "${@:3}" || exit; done')
    program = "print('libprofctl.so' in open('/proc/self/maps').read())"
    desk.stand_in("solver", program, interpreter=sys.executable)
    desk.write("simulate.py", program)
    assert desk.shell().follow("run.md#which-processes-become-workers").split() == ["True"] * 8
