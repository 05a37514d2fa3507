"""What the tests of deploy/ share."""

import os
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "deploy"

# Stands for the user's train.py. It says when it has taken a step.
_TRAIN = """
import os, time
import profctl

for step in range(int(os.environ.get("STEPS", 10**9))):
    with profctl.step(), profctl.span("load_batch"):
        time.sleep(float(os.environ.get("LOAD_S", 0.01)))
    if step == 0:
        os.write(1, b"training\\n")
"""


def cluster_tool(name):
    if not os.environ.get("PROFCTL_TEST_CLUSTER"):
        pytest.skip("PROFCTL_TEST_CLUSTER is not set; run ./dev test --all")
    return Path(os.environ["PROFCTL_TEST_CLUSTER"], "bin", name)


def prepare_training(folder):
    """Makes `python train.py` work in `folder`, with the PATH that it gives."""
    (folder / "train.py").write_text(_TRAIN)
    return f"{Path(sys.executable).parent}:{os.environ['PATH']}"
