import pytest


@pytest.fixture
def folder(lab):
    return lab.folder / "dumps"


@pytest.fixture
def start(lab, folder):
    """Starts a job that has run ten steps. The arguments are commands for before it serves."""

    def start(*before, rank=0, under=(), **env):
        env = {"PROFCTL_DUMP_DIR": str(folder)} | env
        program = lab.bin / "tests/e2e/dumps/job"
        job = lab.worker(rank, program=program, args=before, under=under, **env)
        if job.port:
            job.do("work")
        return job

    return start
