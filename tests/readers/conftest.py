"""Fixtures that make captures, export them with the real command, and open the results.

    def test_it(write_capture, export, trace_processor, tensorflow):
        capture = write_capture([Worker(0, [Track([Event("work", 10, 20)])])])
        trace_processor(export(capture, "perfetto")).slices()
        tensorflow(export(capture, "runmetadata")).ops

`./dev test --all` sets the variables that say where the programs are.
"""

import os
import subprocess
from pathlib import Path

import pytest

from readers import captures
from readers.pprof import Pprof
from readers.tensorflow_view import TensorFlow, without_network
from readers.trace_processor import TraceProcessor


def _folder(variable: str) -> Path:
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; run ./dev test --all")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def write_capture(tmp_path_factory):
    """Takes the arguments of captures.script, and returns the capture's path."""
    program = _folder("PROFCTL_TEST_BIN") / "tests/readers/write_capture"

    def write(workers, unreachable=()) -> Path:
        path = tmp_path_factory.mktemp("capture") / "job.pctl"
        script = captures.script(workers, unreachable)
        subprocess.run([program, path], input=script, text=True, check=True, timeout=120)
        return path

    return write


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """Runs `profctl export`, and returns the output's path. `partial` allows for losses."""
    program = _folder("PROFCTL_TEST_BIN") / "client/cli/profctl"

    def run(capture: Path, format_name: str, *flags: str, suffix="", partial=False) -> Path:
        path = tmp_path_factory.mktemp("export") / f"{format_name}{suffix}"
        command = [program, "export", capture, "--format", format_name, "-o", path, *flags]
        assert subprocess.run(command, timeout=120).returncode in ((0, 3) if partial else (0,))
        return path

    return run


@pytest.fixture
def trace_processor():
    """Loads a Perfetto or Chrome trace, and fails if the importer had any trouble with it."""
    prefix = _folder("PROFCTL_TEST_PERFETTO")
    opened = []

    def load(path: Path) -> TraceProcessor:
        opened.append(TraceProcessor(prefix, path))
        assert opened[-1].problems() == []
        return opened[-1]

    yield load
    for processor in opened:
        processor.close()


@pytest.fixture(scope="session")
def tensorflow():
    """Reads a RunMetadata file."""
    prefix = _folder("PROFCTL_TEST_TENSORFLOW")
    if subprocess.run([*without_network(), "true"]).returncode != 0:
        pytest.skip("TensorFlow runs only in a network namespace, and this machine allows none")
    reader = TensorFlow(prefix)
    yield reader.read
    reader.close()


@pytest.fixture(scope="session")
def pprof():
    """Its first use compiles pprof, which takes a minute."""
    return Pprof(_folder("PROFCTL_TEST_PPROF"))
