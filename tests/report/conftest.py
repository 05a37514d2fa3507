import os
import shutil
import subprocess
from pathlib import Path

import pytest

from readers import captures
from report.browser import Browser, Page


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not on PATH; install Debian's package chromium")
    browser = Browser(program, tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def generate(lab):
    """Takes generate_capture's flags, and returns the capture's path."""

    def run(*flags):
        command = [lab.bin / "tests/support/generate_capture", *map(str, flags), "-o", lab.output]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=300)
        return lab.output

    return run


@pytest.fixture
def write_capture(lab):
    """Takes the arguments of captures.script, and returns the capture's path."""

    def write(workers, unreachable=()):
        command = [lab.bin / "tests/readers/write_capture", lab.output]
        script = captures.script(workers, unreachable)
        subprocess.run(command, input=script, text=True, check=True, timeout=300)
        return lab.output

    return write


@pytest.fixture
def show(lab, browser, request):
    """Opens a capture's report. The test fails if the page logs or requests anything."""
    pages = []

    def open_page(capture, code=0):
        result = lab.run("report", capture)
        assert result.code == code, result.err
        pages.append(Page(browser, capture.with_suffix(".html")))
        if folder := os.environ.get("PROFCTL_TEST_SCREENSHOTS"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, f"{request.node.name}.png").write_bytes(pages[-1].screenshot())
        return pages[-1]

    yield open_page
    problems = [problem for page in pages for problem in page.problems()]
    for page in pages:
        page.close()
    assert problems == []
