"""A job that runs in a network namespace of its own, while its faults are switched.

Each rank has two files in the job's folder:

- It reads `order-RANK` after every step, and exits if that is gone. The file holds
  `ACTION PLACE SECONDS PERIOD TURN`, which applies to the steps whose number modulo PERIOD is TURN.
- It writes its process id to `steps-RANK`, and then a line at the end of each step, with the time
  of CLOCK_MONOTONIC in nanoseconds.
"""

import contextlib
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from bench import programs
from bench.diagnosis.jobs import Job
from bench.diagnosis.plan import Fault
from bench.python_rows import package_env
from harness import Lab, Result
from harness.network import Host
from tools.checkout import ROOT, SCRATCH, environment

NO_FAULT = "none nowhere 0 1 0"
WARM_UP_STEPS = 30
# After an order, the ranks read it within two steps, and prepare for it in the third.
SETTLING_STEPS = 4
# Every flaw repeats within this many steps.
FLAW_PERIOD = 8
# Reached only when the job is stuck. It allows for torch.compile on a busy machine.
LIMIT_S = 600
# Linux gives a process this many times less of a core for each level of niceness.
WEIGHT_PER_NICENESS = 1.25
# What is compiled for a job is named by its sources, and so can be kept between runs.
CACHE = SCRATCH / "diagnosis-cache"
# Neither a job nor a hog is to outlive a benchmark that is killed.
TIED = ["setpriv", "--pdeathsig=TERM"]
PYTORCH_ENV = {
    "PYTHONPATH": str(ROOT),
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "XDG_CACHE_HOME": str(CACHE),
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


class RunningJob:
    """It has warmed up when the constructor returns. `lab` must have a folder of its own."""

    def __init__(self, lab: Lab, job: Job) -> None:
        self._lab, self._job = lab, job
        self._cores = sorted(os.sched_getaffinity(0))
        if job.cpu_bound and len(self._cores) < job.ranks:
            sys.exit(f"bench: the job {job.name} needs {job.ranks} cores")
        try:
            self._host = Host(lab, "unshare", "--map-root-user", "--net", "--mount", "--uts")
        except pytest.skip.Exception as refusal:
            sys.exit(f"bench: {refusal}")
        self._output = lab.folder / "output"
        self._order({})
        for rank in range(job.ranks):
            self._log(rank).touch()
        self._processes = self._start_pytorch() if job.environment else self._start_cpp()
        self._wait_for_steps(WARM_UP_STEPS)
        if job.cpu_bound and job.pinned:
            self._pin_ranks()
            self._wait_for_steps(SETTLING_STEPS)

    def capture(self, duration_s: float, path: Path) -> tuple[Result, float]:
        """One plain capture, and the mean step in nanoseconds that the job logged meanwhile."""
        first = len(self._step_ends())
        flags = ["--workers", "127.0.0.1", "--duration", duration_s, "--json", "-o", path]
        result = self._lab.run("capture", *flags, under=self._host.enter)
        if len(self._step_ends()) < first + 2:
            self._wait_for_steps(2)
        ends = self._step_ends()[first:]
        return result, (ends[-1] - ends[0]) / (len(ends) - 1)

    def diagnose(self, duration_s: float, path: Path) -> Result:
        """A plain `diagnose`, once the job has run as it is for that long."""
        time.sleep(duration_s)
        flags = ["--workers", "127.0.0.1", "--json", "-o", path]
        return self._lab.run("diagnose", *flags, under=self._host.enter)

    def time_steps(self, duration_s: float) -> float:
        """The mean step in nanoseconds, over at least that long and whole periods of a flaw."""
        first, end = len(self._step_ends()) - 1, time.monotonic() + duration_s
        while time.monotonic() < end:
            self._wait_for_steps(1)
        self._wait_for_steps(FLAW_PERIOD)
        ends = self._step_ends()[first:]
        steps = (len(ends) - 1) // FLAW_PERIOD * FLAW_PERIOD
        return (ends[steps] - ends[0]) / steps

    def switch(self, action: str, kind: str, size: float) -> None:
        """Has all ranks of ranks/flawed.py change in the same step, and waits until they settle."""
        turn = len(self._step_ends()) + FLAW_PERIOD
        self._order(dict.fromkeys(range(self._job.ranks), f"{action} {kind} {size} 1 {turn}"))
        self._wait_for_steps(2 * FLAW_PERIOD + SETTLING_STEPS)

    @contextlib.contextmanager
    def suffering(self, fault: Fault, step_ns: float) -> Iterator[None]:
        """The job has settled with the fault on entry, and without it on exit."""
        hog = self._start_hog(fault) if fault.action == "hog" else None
        if not hog:
            rotating = fault.kind == "rotating"
            seconds = fault.size * step_ns / 1e9 * (1 if rotating else fault.period)
            order = f"{fault.action} {fault.place} {seconds} {fault.period}"
            self._order(
                {rank: f"{order} {turn * rotating}" for turn, rank in enumerate(fault.ranks)}
            )
        self._wait_for_steps(SETTLING_STEPS)
        yield
        if hog:
            hog.kill()
            hog.wait()
        self._order({})
        self._wait_for_steps(SETTLING_STEPS)

    def stop(self) -> None:
        for rank in range(self._job.ranks):
            (self._lab.folder / f"order-{rank}").unlink()
        for process in self._processes:
            process.wait(LIMIT_S)

    def _spawn(self, words: Sequence[object], env: dict[str, str]) -> subprocess.Popen[str]:
        words = [*self._host.enter, *TIED, *words]
        with self._output.open("a") as output:
            return self._lab.spawn(words, env, stdout=output, stderr=output)

    def _start_cpp(self) -> list[subprocess.Popen[str]]:
        words = [programs.faulty_job(self._lab), self._job.device_s]
        env = {"WORLD_SIZE": str(self._job.ranks)}
        return [self._spawn(words, env | {"RANK": str(rank)}) for rank in range(self._job.ranks)]

    def _start_pytorch(self) -> list[subprocess.Popen[str]]:
        job, tools = self._job, environment(self._job.environment) / "bin"
        # A worker would build the callback by itself, but only after the first captures.
        build = [tools / "python", "-c", "import profctl; profctl.build_pytorch_callback()"]
        package = {"PYTHONPATH": package_env(self._lab)["PYTHONPATH"]}
        if self._spawn(build, PYTORCH_ENV | package).wait():
            self._fail("cannot build the callback")
        module, *arguments = job.program
        words = [self._lab.command, "run", "--", tools / "torchrun", "--master-addr=127.0.0.1"]
        words += [f"--nproc-per-node={job.ranks}", "--master-port=29500"]
        words += ["-m", f"bench.diagnosis.ranks.{module}", *arguments, str(job.device_s)]
        return [self._spawn(words, PYTORCH_ENV)]

    def _pin_ranks(self) -> None:
        for rank in range(self._job.ranks):
            pid = self._log(rank).read_text().split()[0]
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), {self._cores[rank]})

    def _start_hog(self, fault: Fault) -> subprocess.Popen[str]:
        niceness = round(-math.log(fault.size, WEIGHT_PER_NICENESS))
        words = ["taskset", "-c", self._cores[fault.ranks[0]], "nice", "-n", niceness]
        return self._lab.spawn([*TIED, *words, "sh", "-c", "while :; do :; done"])

    def _order(self, orders: dict[int, str]) -> None:
        draft = self._lab.folder / "order"
        for rank in range(self._job.ranks):
            draft.write_text(orders.get(rank, NO_FAULT))
            draft.replace(self._lab.folder / f"order-{rank}")

    def _log(self, rank: int) -> Path:
        return self._lab.folder / f"steps-{rank}"

    def _step_ends(self) -> list[int]:
        """Those of rank 0. The collectives keep the other ranks within a step of it."""
        return [int(line) for line in self._log(0).read_text().split("\n")[1:-1]]

    def _wait_for_steps(self, count: int) -> None:
        wanted, deadline = len(self._step_ends()) + count, time.monotonic() + LIMIT_S
        while len(self._step_ends()) < wanted:
            if any(process.poll() is not None for process in self._processes):
                self._fail("has ended")
            if time.monotonic() > deadline:
                self._fail("is stuck")
            time.sleep(0.05)

    def _fail(self, what: str) -> None:
        sys.exit(f"bench: the job {self._job.name} {what}:\n{self._output.read_text()}")
