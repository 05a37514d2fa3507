import subprocess

import pytest

from readers import captures


@pytest.fixture
def summarize(lab):
    """Writes workers that a test made up as a capture, and gives its summary."""

    def run(workers):
        command = [lab.bin / "tests/readers/write_capture", lab.output]
        subprocess.run(command, input=captures.script(workers), text=True, check=True, timeout=120)
        return lab.run("summary", "--json", lab.output).json

    return run
