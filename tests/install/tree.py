"""An installed tree, used as a stranger would use it: with the system's tools alone."""

import contextlib
import dataclasses
import json
import os
import select
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.timing import assert_on_time
from harness.repeats import measured

CHECKOUT = Path(__file__).resolve().parents[2]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
PLAIN_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LC_ALL": "C"}
WORKER_SPANS = {"forward", "matmul", "layer_0", "throws", "all_reduce"}

type Word = str | Path


def system_tool(name: str) -> str:
    return shutil.which(name, path=PLAIN_ENV["PATH"]) or pytest.skip(f"{name} is not installed")


def attempt(*command: Word, cwd: Path | None = None, **env: Word) -> subprocess.CompletedProcess:
    return subprocess.run(
        command, cwd=cwd, env=PLAIN_ENV | env, capture_output=True, text=True, timeout=300
    )


def run(*command: Word, cwd: Path | None = None, **env: Word) -> str:
    result = attempt(*command, cwd=cwd, **env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@dataclasses.dataclass
class Worker:
    pid: int
    port: int

    def mapped_files(self) -> set[Path]:
        rows = Path(f"/proc/{self.pid}/maps").read_text().splitlines()
        return {Path(row[row.index("/") :]) for row in rows if "/" in row}


@contextlib.contextmanager
def serving(*command: Word, **env: Word) -> Iterator[Worker]:
    """Runs a program that prints its port, and that must exit cleanly when its input closes."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=PLAIN_ENV | env, text=True
    ) as process:
        try:
            assert select.select([process.stdout], [], [], 60)[0], "the program printed no port"
            line = process.stdout.readline()
            assert line, f"the program exited with {process.wait()} before it served"
            yield Worker(process.pid, int(line.rpartition(":")[2]))
            process.stdin.close()
            assert process.wait(60) == 0
        finally:
            process.kill()


@dataclasses.dataclass
class Tree:
    prefix: Path
    sources: Path  # A copy of programs/, outside the checkout.

    @property
    def library(self) -> Path:
        return self.prefix / "lib/libprofctl.so"

    @property
    def command(self) -> Path:
        return self.prefix / "bin/profctl"

    @property
    def stub(self) -> Path:
        return self.prefix / "lib/profctl/libprofctl_preload.so"

    @property
    def package(self) -> Path:
        return self.prefix / "lib/profctl/python/profctl"

    def bundle(self) -> list[Path]:
        return sorted((self.prefix / "lib/profctl").glob("*.so*"))

    def extensions(self) -> list[Path]:
        return [self.package / "_native.abi3.so", self.package / "_frames.abi3.so"]

    def binaries(self) -> list[Path]:
        return [self.command, self.library, *self.bundle(), *self.extensions()]

    def pkg_config(self, *args: str) -> list[str]:
        path = self.prefix / "lib/pkgconfig"
        return shlex.split(run(system_tool("pkg-config"), *args, PKG_CONFIG_PATH=path))

    def compile(self, compiler: str, source: str, output: Path, *flags: Word) -> Path:
        standard = "-std=c99" if source.endswith(".c") else "-std=c++17"
        run(system_tool(compiler), standard, self.sources / source, "-o", output, *flags)
        return output

    def build(self, compiler: str, source: str, output: Path) -> Path:
        flags = self.pkg_config("--cflags", "--libs", "profctl")
        return self.compile(compiler, source, output, "-O2", *STRICT, *flags)

    def capture(self, worker: Worker, folder: Path, wrapper: tuple[Word, ...] = ()) -> dict:
        """The summary of a capture that starts on time, which must be complete."""
        options = ["--workers", f"127.0.0.1:{worker.port}", "--duration", "0.3", "--json"]
        options += ["--timeout", "30", "--allow-partial", "-o", folder / "capture.pctl"]
        command = [*wrapper, self.command, "capture", *options]
        summary = measured(lambda: json.loads(run(*command)), assert_on_time)
        assert summary["complete"]
        assert [(w["pid"], w["status"]) for w in summary["workers"]] == [(worker.pid, "ok")]
        return summary


def span_names(summary: dict) -> set[str]:
    return {op["name"] for op in summary["ops"]}


def from_dev(variable: str) -> Path:
    return Path(os.environ.get(variable) or pytest.fail(f"{variable} is not set: run ./dev test"))
