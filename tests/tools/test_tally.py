"""The count of test cases, from reports as pytest and Bazel write them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools.tally import MAX_REPEATS, read_build_events, read_junit

TESTS = Path(__file__).parents[1]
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


def test_a_run_fails_when_too_many_measurements_are_repeated(tmp_path):
    shutil.copy(TESTS / "conftest.py", tmp_path)
    (tmp_path / "test_all.py").write_text(
        "import pytest\n"
        "from harness.repeats import measured\n"
        "def check(right): assert right\n"
        "def test_right_at_once(): measured(lambda: True, check)\n"
        "def test_wrong_twice(): measured([True, False, False].pop, check)\n"
        f"@pytest.mark.parametrize('n', range({MAX_REPEATS}))\n"
        "def test_wrong_once(n): measured([True, False].pop, check)\n"
    )
    command = [sys.executable, "-m", "pytest", "--junit-xml=report.xml", "-n1"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, env={"PYTHONPATH": str(TESTS)})
    tally = read_junit(tmp_path / "report.xml")
    assert (tally.failures, len(tally.repeats)) == (["test_all.test_wrong_twice"], MAX_REPEATS + 1)
    assert len(tally.within_repeat_budget().failures) == 2
    tally.repeats.pop()
    assert len(tally.within_repeat_budget().failures) == 1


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
