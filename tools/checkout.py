"""Where things are, and how to run Bazel, for the programs that ./dev starts."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ["PROFCTL_CACHE"])
TOOLCHAIN = Path(sys.prefix)

# What belongs to this clone alone. The rest of the cache is shared between clones.
SCRATCH = CACHE / "checkouts" / hashlib.sha256(bytes(ROOT)).hexdigest()[:12]


def output_of(*command: str | Path) -> str:
    """The standard output of a command that must succeed."""
    return subprocess.check_output(command, cwd=ROOT, text=True).removesuffix("\n")


def environment(name: str) -> Path:
    """The prefix of tools/environments/NAME.yml, which is created on first use."""
    return Path(output_of(ROOT / "tools/environment.sh", name))


def bazel(*args: str) -> int:
    """Runs Bazel and returns its exit code."""
    return subprocess.call([ROOT / "tools/bazel.sh", *args], cwd=ROOT)


def bazel_answer(command: str, *args: str) -> str:
    """What `bazel info` or `bazel cquery` prints."""
    quiet = ["--ui_event_filters=-info,-warning", "--noshow_progress"]
    return output_of(ROOT / "tools/bazel.sh", command, *quiet, *args)


def bazel_bin(*flags: str) -> Path:
    """The folder of what Bazel builds with these flags."""
    return Path(bazel_answer("info", *flags, "bazel-bin"))
