"""--slurm-job and deploy/slurm, against real slurmctld and slurmd on three nodes."""

import os
import re
import stat

import pytest

from cluster.machines import Machines, require
from cluster.recipes import DEPLOY, prepare_training
from harness import wait_until

# No name service knows gpu7. The cgroup plugin is the one that does nothing until it is used.
CGROUPS = "CgroupPlugin=cgroup/v1\n"
SETTINGS = """
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile=/run/%n.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
NodeName=node[01-02] CPUs=64
NodeName=gpu7 NodeAddr=10.78.0.13 CPUs=64
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, lab):
        self.lab = lab
        self.machines = Machines(lab)
        (lab.folder / "slurm.conf").write_text(SETTINGS.format(folder=lab.folder))
        (lab.folder / "cgroup.conf").write_text(CGROUPS)
        self.env = {
            "SLURM_CONF": str(lab.folder / "slurm.conf"),
            "PATH": f"{lab.command.parent}:{prepare_training(lab.folder)}",
            "PROFCTL_TOKEN": "s3cret",
        }
        self.machines.daemon("slurmctld", "slurmctld", "-D", env=self.env)
        self.machines.name("node01", "10.78.0.11")
        self.machines.name("node02", "10.78.0.12")
        for number, name in enumerate(["node01", "node02", "gpu7"], start=11):
            node = self.machines.add(name, number)
            self.machines.daemon(name, "slurmd", "-D", "-N", name, under=node, env=self.env)
        states = ["sinfo", "--noheader", "--format=%D %T"]
        wait_until(
            lambda: self.machines.attempt(*states, env=self.env).out == "3 idle\n",
            f"the nodes are up; see the logs in {lab.folder}",
        )

    def run(self, *words, **env):
        return self.machines.run(*words, env=self.env | env)

    def submit(self, *words, **env):
        return self.run("sbatch", "--parsable", *words, **env)

    def start_workers(self, name, *options, srun="srun"):
        """Submits a job whose tasks are workers. Each adds a line to the file `name`."""
        (self.lab.folder / name).touch()
        worker = f"sleep 1d | {self.lab.bin}/tests/e2e/worker >> {name}"
        script = self.lab.folder / f"{name}.sh"
        lines = ["#!/bin/sh", *(f"#SBATCH {each}" for each in options), f"{srun} sh -c '{worker}'"]
        script.write_text("\n".join(lines))
        return self.submit(script, PROFCTL_LISTEN="0.0.0.0")

    def wait_for_lines(self, name, count, containing=""):
        path = self.lab.folder / name

        def written():
            lines = path.read_text().splitlines() if path.exists() else []
            return sum(containing in line for line in lines) >= count

        wait_until(written, f"{path} has {count} lines")

    def wait_for_state(self, job, state):
        listing = ["squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T"]
        wait_until(lambda: self.run(*listing) == state, f"job {job} is {state}")

    def status(self, job, *flags, **env):
        words = ["status", "--json", "--timeout", 30, "--slurm-job", job, *flags]
        return self.lab.run(*words, under=self.machines.head, env=self.env | env)


@pytest.fixture(scope="module")
def slurm(make_installed, tmp_path_factory):
    require("slurmctld", "slurmd", "sbatch")
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons need root")
    lab = make_installed(tmp_path_factory.mktemp("slurm"))
    try:
        yield Slurm(lab)
    finally:
        lab.close()


@pytest.fixture(scope="module")
def jobs(slurm):
    """Jobs that share their nodes, so that finding the nodes is not enough."""
    wide = ["--nodes=3", "--ntasks=3"]
    parts = ["--nodelist=node01", "hetjob", "--nodelist=gpu7"]
    jobs = {
        "wide": slurm.start_workers("wide", *wide),
        "step": slurm.start_workers("step", *wide, srun="srun -N1 -n2 --overcommit -w node02"),
        "array": slurm.start_workers("array", "--array=0-1", "--nodelist=node02"),
        "throttled": slurm.start_workers("throttled", "--array=4-6%1", "--nodelist=node01"),
        "parts": slurm.start_workers("parts", *parts, srun="srun --het-group=0,1"),
    }
    for name, count in {"wide": 3, "step": 2, "array": 2, "throttled": 1, "parts": 2}.items():
        slurm.wait_for_lines(name, count)
    return jobs


def hosts(result):
    assert result.code == 0, result
    return sorted(result.column("host"))


def test_a_jobs_workers_are_found_and_its_neighbours_are_not(slurm, jobs):
    result = slurm.status(jobs["wide"])
    assert (hosts(result), result.err) == (["gpu7", "node01", "node02"], "")
    assert result.column("rank") == [0, 1, 2]
    assert result.column("job") == [jobs["wide"]] * 3
    reached = {address.partition(":")[0] for address in result.column("address")}
    assert reached == {"node01", "node02", "10.78.0.13"}


def test_a_process_that_the_batch_script_starts_itself_claims_no_peers(slurm, jobs):
    assert slurm.status(jobs["wide"]).column("world_size") == [3] * 3
    job = slurm.start_workers("lone", "--nodes=3", "--ntasks=3", srun="")
    try:
        slurm.wait_for_lines("lone", 1)
        result = slurm.status(job)
        assert (result.column("rank"), result.column("world_size")) == ([0], [-1])
        assert (result.code, result.err) == (0, "")
    finally:
        slurm.run("scancel", job)


def test_the_users_formats_and_filters_change_nothing(slurm, jobs):
    habits = {
        "SQUEUE_FORMAT": "%j",
        "SQUEUE_FORMAT2": "Name",
        "SQUEUE_STATES": "PENDING",
        "SQUEUE_USERS": "nobody",
        "SQUEUE_PARTITION": "other",
        "SINFO_FORMAT": "%P",
        "SINFO_PARTITION": "other",
    }
    assert hosts(slurm.status(jobs["wide"], **habits)) == ["gpu7", "node01", "node02"]


def test_the_job_flag_overrides_the_name(slurm, jobs):
    result = slurm.status(jobs["wide"], "--job", jobs["parts"])
    assert (hosts(result), result.column("job")) == (["gpu7", "node01"], [jobs["parts"]] * 2)


def test_a_step_narrows_the_nodes(slurm, jobs):
    assert hosts(slurm.status(jobs["step"] + ".0")) == ["node02", "node02"]
    absent = slurm.status(jobs["step"] + ".7")
    assert absent.code == 1
    assert re.search(rf"is not running a step 7; it has .*{jobs['step']}\.0", absent.err)


def test_each_task_of_an_array_is_a_job(slurm, jobs):
    array = jobs["array"]
    whole = slurm.status(array)
    assert (whole.code, f"choose one: {array}_0, {array}_1" in whole.err) == (2, True)
    tasks = [slurm.status(f"{array}_{task}") for task in ["0", "1", "1.0"]]
    assert [hosts(task) for task in tasks] == [["node02"]] * 3
    assert tasks[0].column("pid") != tasks[1].column("pid") == tasks[2].column("pid")


def test_an_array_with_one_running_task_means_that_one(slurm, jobs):
    assert hosts(slurm.status(jobs["throttled"])) == ["node01"]
    waiting = slurm.status(jobs["throttled"] + "_6")
    assert (waiting.code, "_6 is pending" in waiting.err) == (1, True)


def test_a_heterogeneous_job_is_found_whole_or_by_component(slurm, jobs):
    parts = jobs["parts"]
    assert hosts(slurm.status(parts)) == ["gpu7", "node01"]
    assert hosts(slurm.status(f"{parts}.0")) == ["gpu7", "node01"]
    second = slurm.status(f"{parts}+1")
    assert (second.code, second.column("host")) == (3, ["gpu7"])
    assert hosts(slurm.status(f"{parts}+1", "--ranks", 1)) == ["gpu7"]
    assert f"knows no job {parts}+2" in slurm.status(f"{parts}+2").err


def test_a_job_that_does_not_run_is_explained(slurm):
    held = slurm.submit("--hold", "--wrap=true")
    failed = slurm.submit("--wrap=false")
    slurm.wait_for_state(failed, "FAILED")
    for job, words in [
        (held, f"job {held} is pending (reason: JobHeld"),
        (failed, f"job {failed} has ended (FAILED)"),
        ("9999", "Slurm knows no job 9999"),
    ]:
        result = slurm.status(job)
        assert (result.code, words in result.err) == (1, True), result


def test_a_suspended_job_is_explained(slurm):
    job = slurm.submit("--wrap=sleep 1d")
    slurm.wait_for_state(job, "RUNNING")
    slurm.run("scontrol", "suspend", job)
    result = slurm.status(job)
    assert (result.code, f"job {job} is suspended" in result.err) == (1, True)


def test_a_controller_that_is_down_is_explained(slurm):
    settings = slurm.lab.folder / "down.conf"
    lines = ["ClusterName=test", "SlurmctldHost=node01", "AuthType=auth/none", "MessageTimeout=1"]
    settings.write_text("\n".join(lines))
    result = slurm.status("1", SLURM_CONF=str(settings))
    assert result.code == 1
    assert re.search("cannot look up Slurm job 1: squeue says: .*Unable to contact", result.err)


def test_the_sbatch_script_serves_with_a_private_token(slurm):
    folder = slurm.lab.folder
    job = slurm.submit(DEPLOY / "slurm/job.sh", "python", "train.py")
    log = folder / f"slurm-{job}.out"
    slurm.wait_for_lines(log.name, 4, "training")

    token_file = folder / f"profctl-{job}.token"
    token = token_file.read_text().strip()
    assert (stat.S_IMODE(token_file.stat().st_mode), len(token)) == (0o600, 44)
    everything = slurm.run("sh", "-c", "cat /proc/*/cmdline /proc/*/environ | cat -v")
    assert "train.py" in everything
    assert token not in everything + log.read_text()
    assert set(slurm.status(job).column("status")) == {"unauthenticated"}

    command = re.search("To capture: (.*)", log.read_text())[1]
    # On a loaded machine a rank may start late, which makes the capture partial.
    flags = "--num-steps 5 --timeout 30 --allow-partial -o job.pctl --json"
    result = slurm.machines.attempt("sh", "-c", f"{command} {flags}", env=slurm.env)
    assert result.code == 0, result
    assert result.column("rank") == [0, 1, 2, 3]
    assert len(set(result.column("host"))) == 2
    assert result.counts["load_batch"] >= 5

    slurm.run("scancel", job)
    wait_until(lambda: not token_file.exists(), "the token is removed")


def test_the_sbatch_script_ends_as_its_command_does(slurm):
    job = slurm.submit(DEPLOY / "slurm/job.sh", "sh", "-c", "exit 5")
    slurm.wait_for_state(job, "FAILED")
    assert "ExitCode=5:0" in slurm.run("scontrol", "show", "job", job)
    assert not list(slurm.lab.folder.glob(f"profctl-{job}.token*"))
