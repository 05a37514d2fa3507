"""What every check needs: its result, the installed profctl, and a job to command and capture."""

import contextlib
import csv
import importlib.util
import io
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STEP_LIMIT_S = 120


class CannotRunError(Exception):
    """Why nothing can be said, in words for the user."""


class JobEndedError(CannotRunError):
    """A job has ended or hangs."""


@dataclass
class Event:
    kind: str
    name: str
    start_ns: int
    duration_ns: int
    parent: str
    args: dict[str, Any]


@dataclass
class Check:
    name: str
    passed: bool | None  # None if it was skipped.
    detail: str

    def __str__(self) -> str:
        word = {True: "PASS", False: "FAIL", None: "SKIP"}[self.passed]
        return f"{word} {self.name}: {self.detail}"


def equal(name: str, found: object, wanted: object) -> Check:
    return Check(name, found == wanted, f"{found}" + ("" if found == wanted else f", not {wanted}"))


def parse_events(text: str) -> list[Event]:
    events = [
        Event(
            row["kind"],
            row["name"],
            int(row["start_ns"]),
            int(row["duration_ns"]),
            row["parent"],
            json.loads(row["args"] or "{}"),
        )
        for row in csv.DictReader(io.StringIO(text))
    ]
    return sorted(events, key=lambda event: event.start_ns)


@dataclass
class Installation:
    tree: Path
    headers: Path
    python_path: Path

    @staticmethod
    def find(prefix: Path | None) -> "Installation":
        if prefix is not None:
            tree = prefix.resolve()
            found = Installation(tree, tree / "include", tree / "lib/profctl/python")
        else:
            spec = importlib.util.find_spec("profctl")
            if spec is None or spec.origin is None:
                raise CannotRunError("install profctl's wheel for this Python, or give --prefix")
            package = Path(spec.origin).parent
            found = Installation(package / "_tree", package / "_pytorch/callback", package.parent)
        if not (found.tree / "bin/profctl").exists():
            raise CannotRunError(f"{found.tree} has no bin/profctl; give the tree as --prefix")
        return found

    def python_env(self) -> dict[str, str]:
        paths = [str(self.python_path), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {"PYTHONPATH": os.pathsep.join(paths)}


@contextlib.contextmanager
def started(words: Sequence[object], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in words], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Capture:
    code: int = -1
    messages: str = ""
    events: Sequence[Event] = ()

    def whole(self, name: str) -> Check:
        detail = f"exit code {self.code}" + (f"\n{self.messages}" if self.code else "")
        return Check(name, self.code == 0, detail)


class Job:
    """A process that prints its port, and then answers each line with a line of JSON."""

    def __init__(self, process: "subprocess.Popen[str]", command: Path, folder: Path) -> None:
        self.process, self.command, self.folder = process, command, folder
        self.port = 0

    def wait_for_port(self) -> None:
        self.port = self.answer()

    def answer(self) -> Any:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], STEP_LIMIT_S)[0]:
            raise JobEndedError(f"the job has not answered for {STEP_LIMIT_S} s")
        if line := self.process.stdout.readline():
            return json.loads(line)
        code = self.process.wait()
        errors = (self.folder / "job.log").read_text(errors="replace").strip()
        raise JobEndedError(f"{errors or 'the job ended'} (exit code {code})")

    def send(self, line: str) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())

    def do(self, line: str) -> Any:
        self.send(line)
        return self.answer()

    def end(self) -> int:
        assert self.process.stdin
        self.process.stdin.close()
        return self.process.wait(STEP_LIMIT_S)

    @contextlib.contextmanager
    def captured(self) -> Iterator[Capture]:
        """What it yields is filled in afterwards."""
        capture, path = Capture(), self.folder / "capture.pctl"
        path.unlink(missing_ok=True)
        words = [self.command, "capture", "--gpu", "--workers", f"127.0.0.1:{self.port}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with started([*words, "--duration", "5m", "-o", path], env=clean_env(), **pipes) as process:
            while process.poll() is None and not self.do("recording"):
                time.sleep(0.01)
            yield capture
            process.send_signal(signal.SIGINT)
            capture.messages = process.communicate(timeout=STEP_LIMIT_S)[0]
            capture.code = process.returncode
        export = [str(self.command), "export", str(path), "--format", "csv", "-o", "-"]
        capture.events = parse_events(subprocess.run(export, capture_output=True, text=True).stdout)


def clean_env() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PROFCTL_")}


@contextlib.contextmanager
def running(words: Sequence[object], tree: Path, folder: Path, **env: str) -> Iterator[Job]:
    env = clean_env() | {"PROFCTL_LISTEN": "127.0.0.1:0"} | env
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        (folder / "job.log").open("w") as log,
        started(words, cwd=folder, env=env, stderr=log, **pipes) as process,
    ):
        yield Job(process, tree / "bin/profctl", folder)
