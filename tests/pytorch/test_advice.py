"""Advice on an unmarked job, whose flaws are switched on in turn."""

from pathlib import Path

import pytest

from harness import Interpreter, wait_until

pytestmark = pytest.mark.serial


@pytest.fixture(scope="module")
def job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    job = Interpreter(lab, torch_python, package_env)
    job.run(f"import profctl, sys, torch; sys.path.append({str(Path(__file__).parent)!r})")
    job.serve()
    job.run("import flawed_training; flawed_training.start()")
    yield lab, job
    lab.close()


@pytest.fixture
def capture(job):
    lab, worker = job

    def with_flaw(flaw):
        worker.run(f"flawed_training.flaw = {flaw!r}")
        return lab.start_capture([worker], "--num-steps", 24).wait().json

    return with_flaw


def own_advice(summary):
    """Without that about the other load on this machine."""
    return [each for each in summary["advice"] if each["kind"] != "cpu_contention"]


def test_a_job_without_a_flaw_gets_no_advice_that_matters(capture):
    summary = capture(None)
    step_ns = summary["verdict"]["mean_step_ns"]
    assert sum(advice["saving_ns_per_step"] for advice in own_advice(summary)) < 0.1 * step_ns
    assert summary["observer_effect"] > 0
    # A teacher, which is never trained, is no evaluation.
    assert "evaluation" not in {op["name"] for op in summary["ops"]}


@pytest.mark.parametrize(
    ("flaw", "where", "remedy"),
    [
        ("input", "data_loading", "`compute` (flawed_training.py:"),
        ("gc", "gc", "gc.freeze"),
        ("checkpoint", "checkpoint", "async_save"),
    ],
)
def test_the_flaw_comes_first(capture, flaw, where, remedy):
    first = own_advice(capture(flaw))[0]
    assert first["kind"] == flaw
    assert first["where"] == where or "DataLoader" in first["where"]
    assert remedy in first["message"]


def test_an_evaluation_is_named(capture):
    assert capture("evaluation")["findings"][0]["where"] == "evaluation"


def test_a_slow_function_in_a_loaders_worker_is_named(capture):
    first = own_advice(capture("workers"))[0]
    assert "workers do not keep up with `tokenize` (flawed_training.py:" in first["message"]


def test_a_loaders_worker_that_is_stuck_is_named_in_a_snapshot(job):
    lab, worker = job
    worker.run("flawed_training.flaw = 'workers'; flawed_training.is_stuck.value = True")

    def is_named():
        result = lab.run("snapshot", "--workers", worker.address, "-o", lab.output)
        return "is in `tokenize (flawed_training.py:" in result.out

    wait_until(is_named, "the stall has lasted long enough to be described")
    worker.run("flawed_training.is_stuck.value = False")
