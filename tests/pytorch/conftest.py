import subprocess

import pytest


@pytest.fixture(scope="session")
def built_callback(torch_python, package_env):
    """The native callback is in the cache."""
    code = "import profctl; profctl.build_pytorch_callback()"
    subprocess.run(
        [torch_python, "-c", code], env=package_env | {"PATH": "/usr/bin:/bin"}, check=True
    )
