"""Advice on an unmarked job, whose flaws are switched on in turn."""

from pathlib import Path

import pytest

from harness import Interpreter

pytestmark = pytest.mark.serial


@pytest.fixture(scope="module")
def capture(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    job = Interpreter(lab, torch_python, package_env)
    job.run(f"import profctl, sys, torch; sys.path.append({str(Path(__file__).parent)!r})")
    job.serve()
    job.run("import flawed_training; flawed_training.start()")

    def with_flaw(flaw):
        job.run(f"flawed_training.flaw = {flaw!r}")
        return lab.start_capture([job], "--num-steps", 24).wait().json

    yield with_flaw
    lab.close()


def test_a_job_without_a_flaw_gets_no_advice_that_matters(capture):
    summary = capture(None)
    step_ns = summary["verdict"]["mean_step_ns"]
    assert sum(advice["saving_ns_per_step"] for advice in summary["advice"]) < 0.1 * step_ns
    # It mostly sleeps, so the capture hardly slows it.
    assert summary["observer_effect"] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("flaw", "where", "remedy"),
    [
        ("input", "data_loading", "Give it workers"),
        ("gc", "gc", "gc.freeze"),
        ("checkpoint", "checkpoint", "async_save"),
    ],
)
def test_the_flaw_comes_first(capture, flaw, where, remedy):
    first = capture(flaw)["advice"][0]
    assert first["kind"] == flaw
    assert first["where"] == where or "DataLoader" in first["where"]
    assert remedy in first["message"]
