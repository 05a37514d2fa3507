"""What the docs show with PyTorch and pandas. See tests/docs."""

import shutil

import pytest

from docs.desk import Desk
from docs.pages import CHECKOUT, block

EXAMPLE = "examples/pytorch_ddp/train.py"


@pytest.fixture
def desk(installed):
    return Desk(installed)


@pytest.mark.usefixtures("built_callback")
@pytest.mark.parametrize("name", ["README.md#profctl", "pytorch.md#capture-a-job"])
def test_an_unmodified_job(desk, torch_python, torch_env, name):
    shutil.copytree(CHECKOUT / "examples/pytorch_ddp", desk.folder / "examples/pytorch_ddp")
    shutil.copy(CHECKOUT / EXAMPLE, desk.folder)
    desk.host.shell("hostname localhost")  # torchrun looks its own name up.
    printed = desk.shell(torch_python.parent, **torch_env).follow(name)
    assert "Complete capture: 2 of 2 workers" in printed


@pytest.mark.usefixtures("built_callback")
def test_building_the_callback_ahead(desk, torch_python, package_env):
    assert (
        desk.shell(torch_python.parent, **package_env).follow("pytorch.md#the-native-callback")
        == ""
    )


def test_a_capture_from_python(desk, torch_python, package_env):
    shell = desk.shell(torch_python.parent, **package_env)
    shell.start_job()
    shell.wait_for_job()
    script = block("python-api.md#taking-and-loading-captures").text
    desk.write(
        "script.py", script.replace(", 5, ", ", 2, timeout=30, ").replace("start=1", "start=0")
    )
    assert "matmul" in shell.run("python script.py")
