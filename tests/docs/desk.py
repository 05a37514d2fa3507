"""Where a reader types what the docs show: a folder, the installed tree, and shells.

The shells are in a network namespace with no way out, where every host that the docs name is
loopback. Each has a PID namespace too, so whatever it leaves running ends with it.
"""

import itertools
import re
import shlex
import shutil
import sys
import time
from collections.abc import Container, Mapping
from pathlib import Path

import pytest

from docs.pages import block
from harness import Lab, Result, Worker, wait_until
from harness.network import make_head
from harness.processes import LIMIT_S

HOSTS = ["localhost", "host1", "host2", "agents-host", "jax-host", "tf-host"]
HOSTS += ["train.default.svc.cluster.local", *(f"node{number:02}" for number in range(1, 21))]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
FAILED, BAD_USAGE, PARTIAL, REGRESSION = 1, 2, 3, 4

_OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
_MAY_BE_REPEATED = re.compile(r"profctl (capture|snapshot|status|watch) ")
_OUTPUT = re.compile(r" (?:-o|>|--junit) (\w\S*)")
# What keeps a command short, and lets a worker answer late. A value is replaced only by one of its
# own form, and no flag is taken away.
_CHANGES = {
    r"--duration \d+\b": "--duration 0.3",
    r"--num-steps \d+\b": "--num-steps 12",
    r"--nproc-per-node \d+\b": "--nproc-per-node 2",
    r"(?s)profctl (capture|watch) (?!.*(--duration|--num-steps))": r"\g<0>--duration 0.3 ",
    r"profctl (capture|snapshot|status|start|stop|dump) ": rf"\g<0>--timeout {LIMIT_S // 2} ",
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
        out, err = (self.desk.folder / f".{next(self._numbers)}.log" for _ in range(2))
        streams = f"</dev/null >{shlex.quote(str(out))} 2>{shlex.quote(str(err))}"
        code = int(self._bash.do(f"eval {shlex.quote(command)} {streams}; echo $?"))
        return Result(code, out.read_text(errors="replace"), err.read_text(errors="replace"))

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
        """Waits until the whole job serves, and each of its ranks has finished a step."""

        def is_ready() -> bool:
            status = self.type("profctl status --workers localhost --json")
            assert status.code != BAD_USAGE, status.err
            return status.code == 0 and all(
                each["rank"] < 0 or (each["last_step"] and each["last_step"]["number"] > 0)
                for each in status.json["workers"]
            )

        wait_until(is_ready, "the job runs")

    def follow(
        self,
        name: str,
        codes: Mapping[str, Container[int]] | None = None,
        replace: Mapping[str, str] | None = None,
    ) -> str:
        """Types a block's commands in turn, and returns all that they printed.

        Each must exit with 0, or with one of the `codes` for a word that it has, and leave the
        files that it names. After a command that ends in `&`, the reader waits for the job.
        """
        printed = ""
        for shown in block(name).commands():
            command = shown
            for old, new in (replace or {}).items():
                command = command.replace(old, new)
            for pattern, new in _CHANGES.items():
                command = re.sub(pattern, new, command)
            wanted = next((each for word, each in (codes or {}).items() if word in shown), [0])
            result = self._attempt(command, wanted)
            assert result.code in wanted, f"{name}: {command}\n{result.out}{result.err}"
            printed += result.out
            self.warnings += result.err
            if command.endswith("&"):
                self.wait_for_job()
            for output in _OUTPUT.findall(command):
                path = self.desk.folder / output
                assert path.is_dir() or path.stat().st_size > 0, f"{name}: {command}"
        return printed

    def _attempt(self, command: str, wanted: Container[int]) -> Result:
        """A pause of the machine spoils one capture, and a wrong command all of them."""
        deadline = time.monotonic() + (LIMIT_S if _MAY_BE_REPEATED.match(command) else 0)
        while True:
            result = self.type(command)
            spoilt = result.code not in wanted and result.code in (FAILED, PARTIAL)
            if not spoilt or time.monotonic() > deadline:
                return result


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is not installed")
