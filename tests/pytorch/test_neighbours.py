"""The package serves beside TensorFlow, JAX and grpcio, whichever is loaded first."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ISOLATED, Worker

PROGRAM = Path(__file__).with_name("neighbour.py")
ENVIRONMENTS = {"tensorflow": "TENSORFLOW", "jax": "JAX", "grpc": "JAX"}
SETTINGS = {"NO_GCE_CHECK": "true", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "2"}


@pytest.fixture(scope="module", autouse=True)
def namespaces():
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs ip, unshare and nsenter")
    probe = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"cannot make a network namespace: {probe.stderr.strip()}")


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("library", ENVIRONMENTS)
def test_both_work(installed, package_env, library, order):
    variable = f"PROFCTL_TEST_{ENVIRONMENTS[library]}"
    prefix = os.environ.get(variable) or pytest.skip(f"{variable} is not set; run ./dev test --all")
    words = [*ISOLATED, Path(prefix, "bin/python"), "-s", PROGRAM, library, order]
    worker = Worker(installed.spawn(words, package_env | SETTINGS), "127.0.0.1")
    inside = ["nsenter", f"--target={worker.pid}", "--user", "--net", "--preserve-credentials"]

    capture = installed.start_capture([worker], under=inside)
    worker.wait_recording()
    assert worker.do("use") == "54.0"
    summary = capture.interrupt()
    assert (summary.code, summary.counts["neighbour"]) == (0, 1)
    assert worker.do("use") == "54.0"

    maps = Path(f"/proc/{worker.pid}/maps").read_text()
    assert "/libpctl_absl_status.so" in maps
    assert f"{prefix}/lib/libabsl_" in maps
    result = worker.wait()
    assert result.code == 0, result.err
