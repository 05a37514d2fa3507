"""What the ring holds of a PyTorch job."""

from pathlib import Path

import pytest

from harness import Interpreter, read_events, wait_until

MODELS = Path(__file__).with_name("models.py")


@pytest.fixture
def start(installed, torch_python, package_env, built_callback):
    def start(arguments="", **env):
        python = Interpreter(installed, torch_python, package_env | env).serve(arguments)
        python.run(f"""
            import runpy, torch
            training = runpy.run_path({str(MODELS)!r})["Training"]()
            def train(mark):
                with torch.profiler.record_function(mark):
                    training.steps(3)
            """)
        return python

    return start


def names_in(lab, python, mark):
    """Trains, and gives the names that the ring has from that time."""
    python.run(f"train({mark!r})")
    assert lab.snapshot([python], "--last", "1h").code == 0
    events = read_events(lab)
    marked = [each for each in events if each.name == mark][-1:]
    return {each.name for span in marked for each in events if span.holds(each)}


def test_it_holds_operators_only_while_a_capture_wants_them(installed, start):
    python = start("flight_recorder=True")
    wait_until(lambda: names_in(installed, python, "warm"), "the hooks are on")
    names = names_in(installed, python, "before")
    assert names >= {"step", "forward", "backward", "optimizer"}
    assert "aten::addmm" not in names

    capture = installed.start_capture([python], "-o", "capture.pctl")

    def is_captured():
        python.run("train('during')")
        return "aten::addmm" in installed.run("summary", "--json", "capture.pctl").counts

    wait_until(is_captured, "the capture has operators")
    assert capture.interrupt().code == 0
    wait_until(lambda: "aten::addmm" not in names_in(installed, python, "after"), "they stop")
    assert "forward" in names_in(installed, python, "after")


@pytest.mark.parametrize("how", ["option", "variable"])
def test_it_holds_operators_on_request(installed, start, how):
    python = (
        start("flight_recorder='ops'") if how == "option" else start(PROFCTL_FLIGHT_RECORDER="ops")
    )
    wait_until(lambda: "aten::addmm" in names_in(installed, python, "all"), "it has operators")


def test_a_job_that_has_destroyed_its_group_is_in_no_step(installed, start):
    python = start(GLOO_SOCKET_IFNAME="lo")

    def is_in_step():
        status = installed.run("status", "--json", "--workers", python.address)
        return status.column("last_step")[0]["inside"]

    python.run("""
        import torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        train("some")
        """)
    assert is_in_step()
    python.run("dist.destroy_process_group()")
    assert not is_in_step()
