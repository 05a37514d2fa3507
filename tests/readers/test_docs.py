"""What the docs show with other people's readers and clients. See tests/docs."""

import os
from pathlib import Path

import pytest

from docs.desk import Desk
from docs.pages import block
from harness import Interpreter, Worker
from readers.test_stock_servers import JOB, SETTINGS, python_of


@pytest.fixture
def desk(installed):
    desk = Desk(installed)
    desk.simulate("job.pctl", "--samples")
    return desk


def path_in(variable):
    return Path(
        os.environ.get(variable) or pytest.skip(f"{variable} is not set; run ./dev test --all")
    )


@pytest.mark.parametrize(
    "name",
    ["other-tools.md#query-it-with-perfetto-sql", "other-tools.md#query-it-with-perfetto-sql 2"],
)
def test_sql(desk, export, trace_processor, name):
    assert trace_processor(export(desk.folder / "job.pctl", "perfetto")).query(block(name).text)


def test_pprof(desk, export, pprof):
    pprof.top(export(desk.folder / "job.pctl", "pprof"))  # Go builds it at its first use.
    prefix = path_in("PROFCTL_TEST_PPROF")
    shell = desk.shell(prefix / "bin", GOCACHE=str(prefix / "go-cache"), CGO_ENABLED="0")
    assert "matmul" in shell.follow("other-tools.md#see-callers-and-callees-in-pprof").lower()


def test_grpcurl(desk):
    shell = desk.shell(path_in("PROFCTL_TEST_GRPCURL").parent)
    shell.start_job()
    shell.wait_for_job()
    assert '"ended"' in shell.follow("protocol.md#the-grpc-service")


def test_tensorflow_and_jax(desk):
    """One test, since TensorFlow takes seconds to import."""
    jax = desk.lab.spawn([*desk.host.enter, python_of("jax"), "-s", JOB, "jax", 9999], SETTINGS)
    tensorflow = Interpreter(desk.lab, python_of("tensorflow"), SETTINGS, under=desk.host.enter)
    shell = desk.shell()
    shell.start_job()
    shell.run("profctl export job.pctl --format runmetadata -o job.pb && mkdir scratch")
    assert "matmul" in tensorflow.run(
        block("other-tools.md#open-it-in-tensorboard 2").text + "result = chrome_json"
    )

    shell.wait_for_job()
    # TensorFlow's C++ prints too, and that would be taken for the answer.
    tensorflow.run(
        "import os, sys; sys.stdout = os.fdopen(os.dup(1), 'w'); os.dup2(2, 1)\n"
        "def print(*words): pass"
    )
    tensorflow.run(block("other-tools.md#capture-from-tensorboard").text)
    assert len(list(desk.folder.glob("logs/plugins/profile/*/*.xplane.pb"))) == 2

    tensorflow.run("tf.profiler.experimental.server.start(6009)")
    Worker(jax, "")
    name = "other-tools.md#capture-tensorflow-and-jax-servers"
    printed = shell.follow(name, replace={"/mnt/scratch": "~/scratch"}, timed=True)
    assert "6 of 6 workers" in printed
