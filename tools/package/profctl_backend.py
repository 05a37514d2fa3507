"""The build backend (PEP 517) with which pip installs a clone. It needs no Python packages."""

import shutil
import subprocess
import sys
from pathlib import Path

_DEV = Path(__file__).resolve().parents[2] / "dev"


class UnsupportedOperation(Exception):  # noqa: N818 - PEP 517 gives the name.
    pass


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if not shutil.which("bash"):
        sys.exit("profctl is built by a bash script, and bash is not on PATH.")
    command = [str(_DEV), "wheel", "--temporary-build", "--", wheel_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dev:
        try:
            path, _ = dev.communicate()
        finally:
            dev.wait()  # After Ctrl-C too, since it has a build to clear away.
    if dev.returncode:
        sys.exit("profctl's wheel could not be built. The lines above say why.")
    return path.rpartition(b"/")[2].decode().strip()


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("profctl has no source distribution. Build a wheel from a clone.")
