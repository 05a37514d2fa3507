"""Builds the programs in bench/native as their users would, outside Bazel."""

import os
import shlex
import subprocess
from pathlib import Path

from harness import Lab
from tools.checkout import ROOT, TOOLCHAIN

_COMPILER = TOOLCHAIN / "bin/x86_64-conda-linux-gnu-g++"


def _build(compiler: str | Path, source: str, output: Path, *flags: str) -> Path:
    if not output.exists():
        words = [ROOT / "bench/native" / source, "-std=c++17", "-O2", "-pthread", f"-I{ROOT}"]
        subprocess.check_call([compiler, *map(str, words), "-o", output, *flags])
    return output


def _installed_flags(lab: Lab) -> list[str]:
    flags = subprocess.check_output(
        [TOOLCHAIN / "bin/pkg-config", "--cflags", "--libs", "profctl"],
        env=os.environ | {"PKG_CONFIG_PATH": str(lab.command.parent.parent / "lib/pkgconfig")},
        text=True,
    )
    return shlex.split(flags)


def worker(lab: Lab) -> Path:
    return _build(_COMPILER, "worker.cc", lab.folder / "worker", *_installed_flags(lab))


def worker_library(lab: Lab) -> Path:
    flags = ["-shared", "-fPIC", *_installed_flags(lab)]
    return _build(_COMPILER, "worker.cc", lab.folder / "worker.so", *flags)


def faulty_job(lab: Lab) -> Path:
    flags = ["-std=c++20", str(ROOT / "examples/data_parallel/ring.cc"), *_installed_flags(lab)]
    return _build(_COMPILER, "faulty_job.cc", lab.folder / "faulty_job", *flags)


def loader(lab: Lab) -> Path:
    return _build(_COMPILER, "loader.cc", lab.folder / "loader", "-ldl")


def lttng_worker(lab: Lab) -> Path:
    return _build("g++", "lttng_worker.cc", lab.folder / "lttng_worker", "-llttng-ust", "-ldl")
