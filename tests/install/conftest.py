import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("install.tree")

from install.tree import Tree, from_dev  # noqa: E402


@pytest.fixture(scope="session")
def tree(tmp_path_factory) -> Tree:
    """The installed tree, in a place where it was not installed."""
    folder = tmp_path_factory.mktemp("outside")
    bytecode = shutil.ignore_patterns("__pycache__")  # Other tests have imported the package.
    return Tree(
        prefix=shutil.copytree(from_dev("PROFCTL_TEST_PREFIX"), folder / "moved", ignore=bytecode),
        sources=shutil.copytree(Path(__file__).parent / "programs", folder / "sources"),
    )


@pytest.fixture(scope="session")
def worker_program(tree, tmp_path_factory) -> Path:
    return tree.build("g++", "worker.cc", tmp_path_factory.mktemp("program") / "worker")
