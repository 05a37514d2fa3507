"""The count of test cases, from reports as pytest and Bazel write them."""

import json
import subprocess
import sys

import pytest

from tools.tally import read_build_events, read_junit

PASS = '<testcase classname="Suite" name="Passes" status="run"/>'
FAIL = '<testcase classname="Suite" name="Fails"><failure/><failure/></testcase>'


def junit(*cases):
    return f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>"


def test_reads_what_pytest_writes(tmp_path):
    (tmp_path / "test_all.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        "def test_skips(): pytest.skip()\n"
        "def test_cannot_start(missing_fixture): pass\n"
    )
    command = [sys.executable, "-m", "pytest", "--junit-xml=report.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True)
    tally = read_junit(tmp_path / "report.xml")
    assert str(tally) == "1 passed, 2 failed, 1 skipped"
    assert tally.failures == ["test_all.test_fails", "test_all.test_cannot_start"]


def test_missing_or_cut_report_is_a_failure(tmp_path):
    assert str(read_junit(tmp_path / "report.xml")) == "0 passed, 1 failed"
    (tmp_path / "report.xml").write_text(junit(PASS)[:-5])
    assert str(read_junit(tmp_path / "report.xml")) == "0 passed, 1 failed"


@pytest.mark.parametrize(
    ("status", "cases", "line", "failures"),
    [
        ("PASSED", [PASS, PASS], "2 passed, 0 failed", []),
        ("FAILED", [PASS, FAIL], "1 passed, 1 failed", ["//t:a Suite.Fails"]),
        ("FAILED", [PASS], "1 passed, 1 failed", ["//t:a FAILED"]),  # A leak, found at exit.
        ("TIMEOUT", [], "0 passed, 1 failed", ["//t:a TIMEOUT"]),
        (None, [PASS], "0 passed, 1 failed", ["//t:a did not run"]),  # Its report is an old one.
    ],
)
def test_bazel_run(tmp_path, status, cases, line, failures):
    report = tmp_path / "a b.xml"
    report.write_text(junit(*cases))
    events = [
        {"id": {"targetConfigured": {"label": "//t:library"}}, "configured": {}},
        {"id": {"targetConfigured": {"label": "//t:a"}}, "configured": {"testSize": "MEDIUM"}},
    ]
    if status:
        outputs = [{"name": "test.xml", "uri": report.as_uri()}]
        result = {"status": status, "testActionOutput": outputs}
        events.append({"id": {"testResult": {"label": "//t:a"}}, "testResult": result})
    log = tmp_path / "events.json"
    log.write_text("".join(json.dumps(event) + "\n" for event in events) + '{"cut')
    tally = read_build_events(log)
    assert (str(tally), tally.failures) == (line, failures)
