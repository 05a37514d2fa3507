import itertools
import os
from pathlib import Path

import pytest

from harness import Lab, repeats
from harness.network import ADDRESSES, add_host, make_head

_hosts = itertools.count(1)


@pytest.fixture(autouse=True)
def report_repeats(request):
    yield
    request.node.user_properties.extend(("repeated", reason) for reason in repeats.reasons)
    repeats.reasons.clear()


@pytest.fixture
def lab(tmp_path):
    if not os.environ.get("PROFCTL_TEST_BIN"):
        pytest.skip("PROFCTL_TEST_BIN is not set; run ./dev test")
    lab = Lab(Path(os.environ["PROFCTL_TEST_BIN"]), tmp_path)
    yield lab
    lab.close()


def _path_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; run ./dev test --all")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def make_installed():
    """Makes a Lab in a folder, with the installed tree's command."""
    command = _path_from("PROFCTL_TEST_PREFIX") / "bin/profctl"
    return lambda folder: Lab(_path_from("PROFCTL_TEST_BIN"), folder, command)


@pytest.fixture
def installed(make_installed, tmp_path):
    lab = make_installed(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def torch_env(tmp_path_factory):
    """What a PyTorch job needs: loopback, one thread, and one cache for the native callback."""
    cache = os.environ.get("PROFCTL_TEST_CACHE") or tmp_path_factory.mktemp("cache")
    return {"XDG_CACHE_HOME": str(cache), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="session")
def package_env(torch_env):
    """With these, an interpreter imports the installed package."""
    return torch_env | {"PYTHONPATH": str(_path_from("PROFCTL_TEST_PREFIX") / "lib/profctl/python")}


@pytest.fixture(scope="session")
def torch_python():
    return _path_from("PROFCTL_TEST_PYTORCH") / "bin/python"


@pytest.fixture
def new_host():
    """Gives loopback addresses that nothing else uses, so that each has the default ports free."""
    return lambda: f"127.{100 + os.getpid() // 250 % 100}.{os.getpid() % 250}.{next(_hosts)}"


@pytest.fixture
def hosts(lab):
    """Network namespaces: host1 and host2, and `head`, which knows them by name."""
    head = make_head(lab)
    return {"head": head} | {name: add_host(lab, head, name) for name in ADDRESSES}


@pytest.fixture
def plain_memory():
    if os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a sanitizer's own memory hides the program's")


@pytest.fixture
def fork_safe_malloc():
    if os.environ.get("PROFCTL_TEST_SANITIZER"):
        pytest.skip("a forked child can inherit a lock of the sanitizer's malloc, and hang on it")
