"""Where a reader types what the docs show: a folder, the installed tree, and shells.

The shells are in a network namespace with no way out, where every host that the docs name is
loopback. Each has a PID namespace too, so whatever it leaves running ends with it.

Each command of the docs runs once. So that a busy machine cannot fail it, it starts when the job is
ready, and ends when it has seen enough rather than after some time.
"""

import itertools
import re
import shlex
import shutil
import sys
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import pytest

from docs.pages import block
from harness import Lab, Result, Worker, wait_until
from harness.network import make_head
from harness.processes import LIMIT_S

HOSTS = ["localhost", "host1", "host2", "agents-host", "jax-host", "tf-host"]
HOSTS += ["train.default.svc.cluster.local", *(f"node{number:02}" for number in range(1, 21))]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
BAD_USAGE, PARTIAL, REGRESSION = 2, 3, 4

_OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
_OUTPUT = re.compile(r" (?:-o|>|--junit) (\w\S*)")
# What makes a command independent of the machine's speed. A value is replaced only by one of its
# own form, and no flag is taken away.
_CHANGES = {
    r"--num-steps \d+\b": "--num-steps 12",
    r"--nproc-per-node \d+\b": "--nproc-per-node 2",
    # At this rate the sampler's ring lasts through a pause of the drain.
    r"--sample(?= |$)": "--sample --sample-hz 5",
    # An interrupt during a snapshot would leave that partial.
    r"--on-slow-step \d+x": "--on-slow-step 1000x",
    r"profctl (capture|diagnose|snapshot|status|start|stop|dump|watch) ": (
        rf"\g<0>--timeout {LIMIT_S // 2} "
    ),
}
# A worker is late if it misses a tenth of a capture's duration. So the duration is long, and a
# number of steps ends the capture.
_UNTIL_STEPS = {
    r"--duration \d+\b": f"--duration {LIMIT_S // 2}",
    r"(?s)profctl capture (?!.*--num-steps)": r"\g<0>--num-steps 12 ",
}


class Desk:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.folder = lab.folder
        self.host = make_head(lab)
        self.write("hosts", "".join(f"127.0.0.1 {name}\n" for name in HOSTS))
        self.write("nsswitch.conf", "hosts: files\n")
        self.host.shell("mount --bind nsswitch.conf /etc/nsswitch.conf")
        (self.folder / ".local").symlink_to(lab.command.parents[1])
        (self.folder / "bin").mkdir()
        (self.folder / "bin/python").symlink_to(sys.executable)
        self.example = lab.bin / "examples/data_parallel/train"

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text)

    def stand_in(self, name: str, script: str, interpreter: str = "/bin/bash") -> None:
        """Makes one of the reader's own programs. Those in bin/ come first on PATH."""
        self.write(name, f"#!{interpreter}\n{script}\n")
        (self.folder / name).chmod(0o755)

    def simulate(self, name: str, *flags: object) -> None:
        """Makes a capture of four ranks, which is the same every time."""
        program = self.lab.bin / "tests/support/generate_capture"
        made = self.lab.spawn([program, "--ranks", 4, "--step-ms", 50, *flags, "-o", name])
        assert made.wait(LIMIT_S) == 0

    def shell(self, *first_on_path: Path, **variables: str) -> "Shell":
        folders = [*first_on_path, self.folder / "bin", self.lab.command.parent, SYSTEM_PATH]
        own = {"HOME": str(self.folder), "PATH": ":".join(map(str, folders)), "LC_ALL": "C.UTF-8"}
        return Shell(self, own | variables)


class Shell:
    _numbers = itertools.count()

    def __init__(self, desk: Desk, variables: Mapping[str, str]) -> None:
        self.desk = desk
        self.warnings = ""  # From the blocks that were followed.
        settings = [f"{name}={value}" for name, value in variables.items()]
        bash = ["env", "-i", *settings, "bash", "-o", "pipefail"]
        own_pids = [*desk.host.enter, *_OWN_PIDS]
        if desk.lab.spawn([*own_pids, "true"]).wait(LIMIT_S):
            pytest.skip("cannot make a PID namespace")
        greet = ["sh", "-c", 'echo ready && exec "$@"', "-"]
        self._bash = Worker(desk.lab.spawn([*own_pids, *greet, *bash]), "")

    def type(self, command: str) -> Result:
        out, err, streams = self._new_logs()
        code = int(self._bash.do(f"eval {shlex.quote(command)} {streams}; echo $?"))
        return Result(code, out.read_text(errors="replace"), err.read_text(errors="replace"))

    def interrupt_after_output(self, command: str) -> Result:
        """Types a command that runs until it is stopped, and stops it once it lists ranks."""
        out, err, streams = self._new_logs()
        out.touch()
        pid = self._bash.do(f"{command} {streams} & echo $!")
        wait_until(
            lambda: b"rank" in out.read_bytes() or self.type(f"kill -0 {pid}").code, "it prints"
        )
        code = self.type(f"kill {pid}; wait {pid}").code
        return Result(code, out.read_text(errors="replace"), err.read_text(errors="replace"))

    def _new_logs(self) -> tuple[Path, Path, str]:
        """Files for a command's output and its errors, and the redirections to them."""
        out, err = (self.desk.folder / f".{next(self._numbers)}.log" for _ in range(2))
        return out, err, f"</dev/null >{shlex.quote(str(out))} 2>{shlex.quote(str(err))}"

    def run(self, command: str) -> str:
        """The output of a command that must succeed."""
        result = self.type(command)
        assert result.code == 0, f"{command}\n{result.err}"
        return result.out

    def start_job(self, settings: str = "") -> None:
        """Four ranks of the example, which mostly sleep."""
        example = shlex.quote(str(self.desk.example))
        for rank in range(4):
            self.run(f"{settings} RANK={rank} WORLD_SIZE=4 SLOW_RANK=2 {example} &")

    def wait_for_job(self) -> None:
        """Waits until the whole job serves, and each of its ranks has finished a step.

        Ranks with peers must also have entered a collective. PyTorch's come from the native
        callback, so they show that it is loaded.
        """

        def is_training(worker: Mapping[str, Any]) -> bool:
            has_stepped = worker["last_step"] and worker["last_step"]["number"] > 0
            return bool(has_stepped and (worker["world_size"] <= 1 or worker["last_collectives"]))

        def is_ready() -> bool:
            status = self.type("profctl status --workers localhost --json")
            assert status.code != BAD_USAGE, status.err
            return status.code == 0 and all(
                each["rank"] < 0 or is_training(each) for each in status.json["workers"]
            )

        wait_until(is_ready, "the job runs")

    def follow(
        self,
        name: str,
        codes: Mapping[str, Container[int]] | None = None,
        replace: Mapping[str, str] | None = None,
        *,
        timed: bool = False,
    ) -> str:
        """Types a block's commands in turn, and returns all that they printed.

        Each must exit with 0, or with one of the `codes` for a word that it has, and leave the
        files that it names. After a command that ends in `&`, the reader waits for the job.
        Captures end after a few steps, unless they are `timed`, as those of workers without steps
        must be.
        """
        changes = _CHANGES if timed else _CHANGES | _UNTIL_STEPS
        printed = ""
        for shown in block(name).commands():
            command = shown
            for old, new in (replace or {}).items():
                command = command.replace(old, new)
            for pattern, new in changes.items():
                command = re.sub(pattern, new, command)
            wanted = next((each for word, each in (codes or {}).items() if word in shown), [0])
            is_endless = command.startswith("profctl watch ")
            result = self.interrupt_after_output(command) if is_endless else self.type(command)
            assert result.code in wanted, f"{name}: {command}\n{result.out}{result.err}"
            printed += result.out
            self.warnings += result.err
            if command.endswith("&"):
                self.wait_for_job()
            for output in _OUTPUT.findall(command):
                path = self.desk.folder / output
                assert path.is_dir() or path.stat().st_size > 0, f"{name}: {command}"
        return printed


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is not installed")
