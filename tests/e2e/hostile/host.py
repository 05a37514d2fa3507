"""Starts the program of host.h in a scenario's confinement, with profctl or bare."""

import contextlib
import ctypes
import itertools
import mmap
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

READY, ACTING, ACTED, AWAITING_SIGNAL = range(1, 5)
# Reached only by a host that hangs.
HANG_S = 20
# A user id that has no other process, so that `ulimit -u` counts only the host's threads.
_users = itertools.count(1_000_000 + os.getpid() % 100_000 * 10_000)


class Board(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int64) for name in ("pid", "stage", "passed", "ticks", "recording")),
        ("taken", ctypes.c_int64),
        ("refusal", ctypes.c_char * 512),
        ("observed", ctypes.c_char * 32768),
    ]


@dataclass
class Outcome:
    """All that must be the same with profctl and without."""

    stage: int
    # The exit code, or minus the signal that killed it.
    status: int | str
    out: str
    err: str
    observed: list[str]
    files: dict[str, bytes]

    def lines(self):
        whole = [f"{name}: {getattr(self, name)!r}" for name in ("stage", "status", "out", "err")]
        files = [f"file {name}: {content}" for name, content in sorted(self.files.items())]
        return whole + self.observed + files


def make_pids_cgroup(name, limit):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        parent = Path(f"/sys/fs/cgroup/{controllers}{path}")
        if controllers not in ("pids", "") or not (parent / "cgroup.procs").exists():
            continue
        with contextlib.suppress(OSError):
            (parent / name).mkdir()
            if (parent / name / "pids.max").exists():
                (parent / name / "pids.max").write_text(str(limit))
                return parent / name
            (parent / name).rmdir()
    pytest.skip("a pids cgroup cannot be made here")


def sampling_flags(scenario):
    return ["--sample-hz", scenario.sample_hz] if scenario.sample_hz != 99 else []


class Host:
    """The running program. Leaving a `with` block ends whatever is left of it."""

    def __init__(self, lab, scenario, *, bare=False, env=None):
        if scenario.needs_root and os.geteuid() != 0:
            pytest.skip("changing the user needs root")
        self.lab, self.scenario, self.bare = lab, scenario, bare
        self.user = next(_users)
        # Not that of the host before, whose threads may still be ending.
        network = f"127.{200 + os.getpid() // 250 % 50}.{os.getpid() % 250}"
        self.address = f"{network}.{1 + self.user % 250}:17470"
        self.folder = lab.folder / f"{'bare' if bare else 'host'}-{self.user}"
        self.folder.mkdir()
        with (self.folder / "board").open("w+b") as file:
            file.truncate(ctypes.sizeof(Board))
            self.board = Board.from_buffer(mmap.mmap(file.fileno(), 0))
        self.cgroup = None
        if "pids" in scenario.limits:
            self.cgroup = make_pids_cgroup(f"profctl-test-{self.user}", scenario.limits["pids"])
        settings = {"PROFCTL_LISTEN": self.address, "TMPDIR": str(lab.folder)}
        if scenario.watcher == "snapshot":
            settings["PROFCTL_FLIGHT_RECORDER"] = "1"
        self.process = lab.spawn(self._words(), settings | (env or {}), start_new_session=True)

    def _words(self):
        scenario, programs = self.scenario, self.lab.bin / "tests/e2e/hostile"
        program = programs / f"host_{scenario.thread_data_mib}"
        words = []
        if scenario.entry == "run" and not self.bare:
            words += [self.lab.command, "run", "--match", program.name]
            if scenario.watcher == "whole":
                words += ["-o", self.lab.output, "--sample", "--extended"]
                words += sampling_flags(scenario)
            words += ["--"]
        # `run` has a standard error of its own, and is itself not confined.
        join = f"echo $$ >{self.cgroup}/cgroup.procs && " if self.cgroup else ""
        words += ["sh", "-c", f'{join}cd "$0" && exec "$@" 2>../"$0".err', self.folder.name]
        if {"nproc", "memlock"} & set(scenario.limits):
            # These limits do not bind root. The capability only keeps the build's files readable.
            words += ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]
            words += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        if scenario.filter:
            words += [programs / "filtered", scenario.filter]
        limits = [f"--{name}={value}" for name, value in scenario.limits.items() if name != "pids"]
        words += ["prlimit", "--core=0", *limits]
        arguments = {"act": scenario.act, "exit": scenario.exit} | scenario.arguments
        if scenario.entry == "embedded" and not self.bare:
            arguments["library"] = self.lab.command.parents[1] / "lib/libprofctl.so"
            words += ["env", f"LD_PRELOAD={arguments['library']}"] if scenario.linked else []
        return [*words, program, *(f"{key}={value}" for key, value in arguments.items())]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.process.stdout.closed:
            self._kill()
        if self.cgroup:
            while (self.cgroup / "cgroup.procs").read_text():
                time.sleep(0.001)
            self.cgroup.rmdir()

    def _kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.communicate()

    def wait_for(self, condition):
        """Returns False if the host ends or hangs first."""
        deadline = time.monotonic() + HANG_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                return bool(condition())
            time.sleep(0.002)
        return True

    def reach(self, stage):
        self.board.passed = stage - 1
        return self.wait_for(lambda: self.board.stage >= stage)

    def tick(self, count):
        target = self.board.ticks + count
        return self.wait_for(lambda: self.board.ticks >= target)

    def finish(self):
        """Lets it end in its own way."""
        if self.reach(AWAITING_SIGNAL):
            os.kill(self.board.pid, self.scenario.arguments["killer"])
        try:
            out, self.command_err = self.process.communicate(timeout=HANG_S)
            status = self.process.returncode
        except subprocess.TimeoutExpired:
            (out, self.command_err), status = self._kill(), "hung"
        files = {each.name: each.read_bytes() for each in self.folder.iterdir()}
        del files["board"]
        err = self.folder.with_suffix(".err").read_text()
        observed = self.board.observed.decode(errors="backslashreplace").splitlines()
        return Outcome(self.board.stage, status, out, err, observed, files)

    def status(self, name):
        """A number from /proc/PID/status."""
        text = Path(f"/proc/{self.board.pid}/status").read_text()
        return int(re.search(rf"^{name}:\s*(\d+)", text, re.M)[1])
