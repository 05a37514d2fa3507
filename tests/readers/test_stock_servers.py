"""One capture of JAX's and TensorFlow's own profiler servers, and an agent."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ISOLATED, Worker, read_events

JOB = Path(__file__).with_name("stock_job.py")
SETTINGS = {"NO_GCE_CHECK": "true", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "2"}
SETTINGS["TF_ENABLE_ONEDNN_OPTS"] = "0"  # It would rename ops on some processors.


def python_of(library):
    variable = f"PROFCTL_TEST_{library.upper()}"
    prefix = os.environ.get(variable) or pytest.skip(f"{variable} is not set; run ./dev test --all")
    return Path(prefix, "bin/python")


def test_one_capture_merges_jax_tensorflow_and_an_agent(lab):
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs ip, unshare and nsenter")
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    agent = lab.worker(0, under=ISOLATED)
    inside = ["nsenter", f"--target={agent.pid}", "--user", "--net", "--preserve-credentials"]
    jobs = [
        lab.spawn([*inside, python_of(library), "-s", JOB, library, port], SETTINGS, stderr=None)
        for library, port in [("jax", 9001), ("tensorflow", 9002)]
    ]
    jax, tensorflow = (Worker(job, "127.0.0.1") for job in jobs)
    workers = [agent, jax, tensorflow]
    shared = lab.folder / "shared"
    shared.mkdir()

    capture = lab.recording(workers, "--shared-dir", shared, "--shapes", under=inside)
    second = lab.capture([jax, tensorflow], "--shared-dir", shared, "-o", "2.pctl", under=inside)
    assert second.column("status") == ["busy", "busy"]
    jax.do("steps 4")
    agent.do("one_of_each")
    tensorflow.do("steps 6")
    result = capture.interrupt()
    assert result.column("status") == ["ok"] * 3, result.err
    assert result.column("steps") == [1, 4, 6]
    assert result.counts["product:MatMul"] == 6
    assert "cannot be pinged, so its wall clock places it" in result.out
    events = read_events(lab)
    # The three clocks are aligned too loosely to order one worker's steps against another's.
    steps = sorted(e.name for e in events if e.kind == "step")
    assert steps == ["jax_train"] * 4 + ["step"] + ["tf_train"] * 6
    product = next(e for e in events if e.name == "product:MatMul")
    assert product.every("input") == ["float32[8,8]"] * 2

    capture = lab.start_capture(workers, under=inside)
    jax.wait_recording()
    jax.do("steps 2")
    result = capture.interrupt()
    assert (result.code, result.column("status")) == (3, ["ok", "ok", "incompatible"])
    assert result.counts["jax_train"] == 2
    assert "--shared-dir" in result.err

    timed = lab.capture([jax, tensorflow], "--shared-dir", shared, under=inside)
    assert timed.column("status") == ["ok", "ok"], timed.err
    assert sorted(lab.folder.rglob("*")) == [lab.output, shared]
