"""Workers (tests/e2e/worker.cc) and runs of the profctl command, as child processes."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

# Reached only when something is broken, so it can be generous.
LIMIT_S = 60
# Runs a command in a network namespace that has loopback and no way out.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
# Whatever would change who a worker is, or how it is reached.
_SETTINGS = re.compile(
    r"(PROFCTL|GRPC|SLURM|OMPI|PMIX?|TORCHELASTIC)_.*|RANK|WORLD_SIZE|(?i:.*_proxy)"
)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + LIMIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.005)


def _status_kib(pid: int, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert found, f"process {pid} has no {field}"
    return int(found[1])


@dataclass
class Result:
    code: int
    out: str
    err: str

    @cached_property
    def json(self) -> Any:
        return json.loads(self.out)

    @property
    def counts(self) -> dict[str, int]:
        return {op["name"]: op["count"] for op in self.json["ops"]}

    def column(self, field: str) -> list[Any]:
        return [worker[field] for worker in self.json["workers"]]


class Running:
    """A process that the lab started."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.pid = process.pid

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def freeze(self) -> None:
        """Returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait(self) -> Result:
        """Closes its input, and waits for it to end."""
        out, err = self.process.communicate(timeout=LIMIT_S)
        return Result(self.process.returncode, out, err)

    def interrupt(self) -> Result:
        self.signal(signal.SIGINT)
        return self.wait()

    def resident_mib(self) -> float:
        return _status_kib(self.pid, "VmRSS") / 1024

    def descriptors(self) -> list[str]:
        """What it has open. The agent's threads have tables of their own, with pipes at 0 to 2."""
        found = {}  # By table and number: threads share tables, which change as they are read.
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                table = (task / "fd/0").readlink()
                for fd in (task / "fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        found[table, fd.name] = str(fd.readlink())
        return [target for target in found.values() if not target.startswith("pipe:")]

    def address_space_mib(self) -> float:
        return _status_kib(self.pid, "VmSize") / 1024

    def peak_mib(self) -> float:
        return _status_kib(self.pid, "VmHWM") / 1024


class Worker(Running):
    def __init__(self, process: subprocess.Popen[str], host: str) -> None:
        super().__init__(process)
        self.greeting = self.answer()
        self.port = int(self.greeting) if self.greeting.isdigit() else 0
        self.address = f"{host}:{self.port}"

    def answer(self) -> str:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], LIMIT_S)[0]:
            raise TimeoutError("the worker does not answer")
        line: str = self.process.stdout.readline()
        assert line, f"the worker has ended: {self.wait()}"
        return line.removesuffix("\n")

    def send(self, command: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def do(self, command: str) -> str:
        self.send(command)
        return self.answer()

    def wait_recording(self, recording: bool = True) -> None:
        wanted = str(int(recording))
        wait_until(lambda: self.do("is_recording") == wanted, f"is_recording is {wanted}")


class Lab:
    """Runs processes in `folder`, and ends whatever is left of them on `close`."""

    def __init__(self, bazel_bin: Path, folder: Path, command: Path | None = None) -> None:
        self.bin = bazel_bin
        self.folder = folder
        self.command = command or bazel_bin / "client/cli/profctl"
        self.output = folder / "out.pctl"
        self._processes: list[subprocess.Popen[str]] = []

    def spawn(
        self, words: Sequence[object], env: dict[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        clean = {name: value for name, value in os.environ.items() if not _SETTINGS.fullmatch(name)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process: subprocess.Popen[str] = subprocess.Popen(
            [str(word) for word in words],
            cwd=self.folder,
            env=clean | (env or {}),
            encoding="utf-8",
            **(pipes | options),
        )
        self._processes.append(process)
        return process

    def worker(
        self,
        rank: int | None = None,
        *,
        listen: str = "127.0.0.1:0",
        args: Sequence[object] = (),
        under: Sequence[str] = (),
        program: Path | None = None,
        **env: str,
    ) -> Worker:
        env = {"PROFCTL_LISTEN": listen} | ({} if rank is None else {"RANK": str(rank)}) | env
        process = self.spawn([*under, program or self.bin / "tests/e2e/worker", *args], env)
        return Worker(process, re.sub(r":\d+$", "", listen))

    def start(self, *args: object, under: Sequence[str] = (), **options: Any) -> Running:
        return Running(self.spawn([*under, self.command, *args], **options))

    def run(self, *args: object, **options: Any) -> Result:
        return self.start(*args, **options).wait()

    def start_capture(
        self, workers: Sequence[Worker | str], *args: object, **options: Any
    ) -> Running:
        """Starts `capture --json`. Unless `args` say otherwise, it runs until it is interrupted."""
        addresses = ",".join(each if isinstance(each, str) else each.address for each in workers)
        defaults = {"--duration": "1h", "--timeout": LIMIT_S // 2, "-o": self.output}
        flags = [word for pair in defaults.items() if pair[0] not in args for word in pair]
        return self.start("capture", "--json", "--workers", addresses, *flags, *args, **options)

    def capture(self, workers: Sequence[Worker | str], *args: object, **options: Any) -> Result:
        """A whole capture, short unless `args` say otherwise."""
        duration = () if "--duration" in args else ("--duration", "0.1")
        return self.start_capture(workers, *duration, *args, **options).wait()

    def snapshot(self, workers: Sequence[Worker], *args: object) -> Result:
        addresses = ",".join(worker.address for worker in workers)
        flags = ["--timeout", LIMIT_S // 2, "-o", self.output]
        return self.run("snapshot", "--json", "--workers", addresses, *flags, *args)

    def recording(self, workers: Sequence[Worker], *args: object, **options: Any) -> Running:
        """Starts a capture, and returns once all of `workers` are recording."""
        capture = self.start_capture(workers, *args, **options)
        for worker in workers:
            worker.wait_recording()
        return capture

    def wait_for_spans(self, counts: Sequence[int], path: Path | None = None) -> None:
        """Waits until the file that is being written holds so many spans of each worker."""

        def arrived() -> bool:
            spans = self.run("summary", "--json", path or self.output).column("spans")
            return len(spans) == len(counts) and all(map(int.__ge__, spans, counts))

        wait_until(arrived, f"the file holds {counts} spans")

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
            for pipe in filter(None, [process.stdin, process.stdout, process.stderr]):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()
