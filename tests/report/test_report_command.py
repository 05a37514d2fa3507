"""Where `profctl report` writes, and how it exits."""

import pytest

from readers.captures import Event, Track, Worker

WORKERS = [Worker(0, [Track([Event("work", 10, 20)])])]


def test_the_page_goes_beside_the_capture_or_where_it_is_told(lab, write_capture):
    write_capture(WORKERS)
    result = lab.run("report", "out.pctl")
    assert (result.code, result.out, result.err) == (0, "out.html\n", "")
    page = (lab.folder / "out.html").read_text()
    assert page.startswith("<!doctype html>")
    assert lab.run("report", "out.pctl", "-o", "-").out == page
    assert lab.run("report", "out.pctl", "-o", "other.htm").out == "other.htm\n"
    assert (lab.folder / "other.htm").read_text() == page


@pytest.mark.parametrize("flags", [["-o", "job.html"], ["-o", "link"]])
def test_the_capture_is_never_overwritten(lab, write_capture, flags):
    capture = write_capture(WORKERS).rename(lab.folder / "job.html")
    (lab.folder / "link").symlink_to(capture)
    before = capture.read_bytes()
    result = lab.run("report", capture, *flags)
    assert result.code == 2
    assert "is one of the inputs" in result.err
    assert capture.read_bytes() == before


def test_a_partial_capture_gets_a_page_and_exit_3(lab, write_capture):
    capture = write_capture(WORKERS, unreachable=["gone:1"])
    result = lab.run("report", capture)
    assert result.code == 3
    assert "gone:1" in result.err
    assert "gone:1" in capture.with_suffix(".html").read_text()
    assert lab.run("report", capture, "--allow-partial").code == 0


def test_a_failure_names_its_cause_and_keeps_an_earlier_page(lab, write_capture):
    result = lab.run("report", write_capture(WORKERS), "-o", "nowhere/page.html")
    assert (result.code, result.out) == (1, "")
    assert "nowhere/page.html" in result.err

    lab.output.write_text("not a capture")
    (lab.folder / "out.html").write_text("earlier")
    result = lab.run("report", "out.pctl", "--force")
    assert (result.code, result.out) == (1, "")
    assert "out.pctl" in result.err
    assert (lab.folder / "out.html").read_text() == "earlier"
