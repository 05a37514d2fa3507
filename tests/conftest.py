import itertools
import os
from pathlib import Path

import pytest

from harness import Lab

_hosts = itertools.count(1)


@pytest.fixture
def lab(tmp_path):
    if not os.environ.get("PROFCTL_TEST_BIN"):
        pytest.skip("PROFCTL_TEST_BIN is not set; run ./dev test")
    lab = Lab(Path(os.environ["PROFCTL_TEST_BIN"]), tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def new_host():
    """Gives loopback addresses that nothing else uses, so that each has the default ports free."""
    return lambda: f"127.{100 + os.getpid() // 250 % 100}.{os.getpid() % 250}.{next(_hosts)}"


@pytest.fixture
def plain_memory():
    if os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a sanitizer's own memory hides the program's")


@pytest.fixture
def fork_safe_malloc():
    if os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a forked child can inherit a lock of the sanitizer's malloc, and hang on it")
