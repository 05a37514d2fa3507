"""How environments are created, with a script in place of the installer."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools/environment.sh"
TOOLS = ["bash", "cat", "dirname", "flock", "mkdir", "rm", "sed", "sha256sum", "touch"]

# Called as: create --prefix PREFIX ... PACKAGE. It refuses a prefix that exists, and
# takes its exit code from its input, so that a test decides when and how it ends.
INSTALLER = """#!/usr/bin/env bash
mkdir "$3" || exit
echo "installing ${*: -1} with ${0##*/}"
read -r code
exit "$code"
"""


@pytest.fixture
def start(tmp_path):
    """Starts the script with only the named installers on PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for tool in TOOLS:
        (folder / tool).symlink_to(shutil.which(tool))

    def start(*installers):
        for installer in (folder / name for name in installers):
            installer.write_text(INSTALLER)
            installer.chmod(0o755)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        env = {"PATH": folder, "PROFCTL_CACHE": tmp_path / "cache"}
        return subprocess.Popen([SCRIPT, "grpcurl"], env=env, text=True, **pipes)

    return start


def finish(process, installer_code=0):
    output, errors = process.communicate(f"{installer_code}\n", timeout=60)
    return process.returncode, output.strip(), errors


def test_says_how_to_get_an_installer(start):
    code, output, errors = finish(start())
    assert (code, output) == (1, "")
    assert "none of micromamba, mamba and conda is on PATH" in errors
    assert "micromamba-installation" in errors


@pytest.mark.parametrize("installer", ["micromamba", "mamba", "conda"])
def test_creates_once_with_any_installer(start, tmp_path, installer):
    code, prefix, errors = finish(start(installer))
    assert code == 0
    assert Path(prefix).parent == tmp_path / "cache"
    assert f"installing grpcurl=1.9.3 with {installer}" in errors
    assert finish(start()) == (0, prefix, "")


def test_starts_afresh_after_an_attempt_that_broke_off(start):
    code, output, errors = finish(start("conda"), installer_code=130)
    assert (code, output) == (1, "")
    assert "could not create" in errors

    code, _, errors = finish(start())
    assert code == 0
    assert "installing" in errors


def test_second_caller_waits_for_the_first(start):
    first = start("micromamba")
    assert "creating" in first.stderr.readline()
    second = start()
    assert "waiting" in second.stderr.readline()

    code, prefix, _ = finish(first)
    assert code == 0
    assert finish(second) == (0, prefix, "")
