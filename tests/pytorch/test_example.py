"""The DDP example, as one rank."""

from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/pytorch_ddp/train.py"


@pytest.mark.usefixtures("built_callback")
def test_it_trains_and_is_profiled_unchanged(installed, torch_python, torch_env):
    env = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    env |= torch_env | {"PROFCTL_LISTEN": "127.0.0.1:0"}
    command = [torch_python, EXAMPLE, "--steps", 5]
    ran = installed.run("run", "-o", installed.output, "--", *command, env=env)
    assert (ran.code, ran.out[:12]) == (0, "step 0: loss"), ran.err
    counts = installed.run("summary", "--json", installed.output).counts
    assert counts["augment"] == counts["forward"] == counts["optimizer"] == 5
