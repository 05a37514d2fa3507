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


def test_a_capture(job):
    assert f"Complete capture: {WHOLE_JOB}" in job.follow("slow-job.md#take-a-capture")


def test_a_snapshot(job):
    assert WHOLE_JOB in job.follow("hang.md#take-a-snapshot")


def test_ways_to_name_workers(desk, job):
    desk.write("nodes", "node01\nnode01\nnode02\n")
    job.run("PBS_NODEFILE=nodes")
    printed = job.follow("cluster.md#name-the-workers 2", replace={"8-15": "2-3"})
    assert "train.default.svc" in printed


@pytest.mark.usefixtures("schedulers")
def test_schedulers(job):
    assert job.follow("cluster.md#name-the-workers").count(WHOLE_JOB) == 3


@pytest.mark.usefixtures("schedulers")
def test_a_cluster_with_a_token(desk):
    shell = desk.shell()
    shell.follow("cluster.md#make-the-workers-reachable")
    shell.start_job()
    shell.wait_for_job()
    assert shell.follow("cluster.md#name-the-workers").count(WHOLE_JOB) == 3
    assert "requires a token" in desk.shell().type("profctl status --workers host1").err


def test_mutual_tls(desk):
    require("openssl")
    of_job, of_command = desk.shell(), desk.shell()
    desk.write("hosts.txt", "host1\nhost2\n")
    of_job.follow("security.md#set-up-mutual-tls")
    of_job.follow("security.md#set-up-mutual-tls 2")
    of_job.start_job()
    of_command.follow("security.md#set-up-mutual-tls 3")
    of_command.wait_for_job()
    assert "requires TLS" in desk.shell().type("profctl status --hostfile hosts.txt").err


def test_the_json_of_a_capture(job):
    require("jq")
    printed = job.follow("json.md#json-output")
    assert re.findall(r"\[\s*(\d+),\s*\d+\s*\]", printed) == ["0", "1", "2", "3"]


def test_the_report(desk, job):
    job.follow("slow-job.md#share-a-report")
    assert job.run("gunzip < job.html.gz") == (desk.folder / "job.html").read_text()


def test_the_gate(desk, job):
    assert "step time" in job.follow("ci.md#compare-with-a-baseline", ANY_VERDICT)
    cases = ElementTree.parse(desk.folder / "gate.xml").iter("testcase")
    assert "regression" in [case.get("name") for case in cases]


def test_start_and_dump(desk, job):
    require("jq")
    step = "$(profctl status --workers host1 --json | jq '[.workers[].last_step.number] | min')"
    desk.stand_in("run-the-load", f"first={step}; until (({step} > first + 2)); do :; done")
    assert WHOLE_JOB in job.follow("slow-job.md#record-around-a-load-of-unknown-length")


def test_a_gpu_capture_of_a_job_without_one(job):
    job.follow("gpu.md#capture-with-kernels", {"--gpu": [PARTIAL]})
    assert "use_gpu_profiler is unavailable" in job.warnings


@pytest.mark.usefixtures("train")
def test_the_flight_recorder(desk):
    assert "load_batch" in desk.shell().follow("slow-job.md#look-at-a-step-that-is-already-over")


@pytest.mark.usefixtures("train")
def test_watching(desk):
    assert "localhost:7470" in desk.shell().follow("slow-job.md#catch-a-rare-slow-step")


def test_dumps(desk):
    example = shlex.quote(str(desk.example))
    end_after_a_step = 'pid=$COPROC_PID; read -r -u "$COPROC"; kill $pid; wait $pid'
    desk.stand_in("train", f"coproc {{ SLOW_RANK=0 exec {example}; }}\n{end_after_a_step}")
    # A long pause of the machine costs a dump its stacks.
    codes = {"./train": [128 + signal.SIGTERM], "profctl import": [0, PARTIAL]}
    assert "load_batch" in desk.shell().follow("hang.md#get-a-dump-from-a-crash", codes)


@pytest.fixture
def solver(desk):
    """A program that knows nothing of profctl."""
    (desk.folder / "solver").symlink_to("/usr/bin/sha256sum")
    (desk.folder / "input.dat").write_bytes(bytes(20 << 20))


@pytest.mark.usefixtures("solver")
def test_a_whole_run(desk):
    name = "slow-job.md#profile-an-unmodified-program"
    # The sampler's ring can overflow while the machine pauses.
    assert "of 1 worker" in desk.shell().follow(name, {"profctl summary": [0, PARTIAL]})


def test_a_part_of_a_run(desk):
    desk.stand_in("server", "while True: pass", interpreter=sys.executable)
    printed = desk.shell().follow("slow-job.md#profile-an-unmodified-program 2", timed=True)
    assert "1 of 1 worker" in printed


def test_matching_the_programs_under_a_launcher(desk):
    desk.stand_in("bin/mpirun", 'for _ in $(seq "$2"); do "${@:3}" || exit; done')
    program = "print('libprofctl.so' in open('/proc/self/maps').read())"
    desk.stand_in("solver", program, interpreter=sys.executable)
    desk.write("simulate.py", program)
    printed = desk.shell().follow("slow-job.md#profile-an-unmodified-program 3")
    assert printed.split() == ["True"] * 8


def test_a_diagnosis(job):
    assert f"Complete diagnosis: {WHOLE_JOB}" in job.follow("slow-job.md#ask-at-once")


def test_monitoring(job):
    assert "http://127.0.0.1:9470/metrics" in job.follow("monitoring.md#watching-a-job-for-weeks")
