import pytest

from e2e.access.certificates import Authority


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"), "ours")


@pytest.fixture(scope="session")
def other_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"), "theirs")


@pytest.fixture
def ask(lab):
    """Gives what `profctl status` says of one worker: its status, and the standard error."""

    def ask(worker, env):
        address = worker if isinstance(worker, str) else worker.address
        result = lab.run("status", "--json", "--timeout", 30, "--workers", address, env=env)
        (status,) = result.column("status")
        # A worker that is being captured answers that it is busy.
        return "ok" if result.code == 0 else status, result.err

    return ask


@pytest.fixture
def stepping(lab):
    """Starts a worker that goes on making steps, so that any capture of it has events."""

    def stepping(rank, **options):
        worker = lab.worker(rank, **options)
        worker.do("steps 2000 0")
        return worker

    return stepping
