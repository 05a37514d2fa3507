"""An output replaces only a file of its own kind, unless --force is given."""

import os
import shutil

import pytest

FORMATS = ["perfetto", "chrome", "runmetadata", "xspace", "pprof", "csv"]
# Each ends with the flag that names its output.
WRITERS = {
    **{name: ["export", "out.pctl", "--format", name, "-o"] for name in FORMATS},
    "capture": ["import", "out.pctl", "-o"],
    "report": ["report", "out.pctl", "-o"],
    "markdown": ["diff", "out.pctl", "out.pctl", "--markdown"],
    "junit": ["check", "out.pctl", "--max-step-p99", "1h", "--junit"],
}
FOREIGN = ["print(1)\n", '{"layers": 3}', "<!doctype html>mine", "### Notes: mine\n", "\nrank,a\n"]


@pytest.fixture
def recorded(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("one_of_each")
    assert capture.interrupt().code == 0


def assert_refused(lab, words, path):
    before = path.read_bytes()
    result = lab.run(*words)
    assert (result.code, "--force" in result.err, path.name in result.err) == (2, True, True), words
    assert path.read_bytes() == before


@pytest.mark.usefixtures("recorded")
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_each_output_replaces_its_own_kind_and_no_other(lab, suffix):
    paths = {kind: lab.folder / f"{kind}{suffix}" for kind in WRITERS}
    for kind, path in paths.items():
        path.touch()  # As mktemp leaves it.
        for _ in range(2):
            inode = path.stat().st_ino
            result = lab.run(*WRITERS[kind], path)
            assert path.stat().st_ino != inode, result.err
    for kind, words in WRITERS.items():
        for other in paths.keys() - {kind}:
            assert_refused(lab, [*words, paths[other]], paths[other])


def test_an_export_with_no_events_is_known_too(lab):
    lab.snapshot([lab.worker(0)])
    for name in FORMATS:
        for _ in range(2):
            assert lab.run(*WRITERS[name], name, "--allow-partial").code == 0, name


@pytest.mark.usefixtures("recorded")
def test_a_file_of_the_users_needs_force(lab):
    path = lab.folder / "mine"
    for words in WRITERS.values():
        for text in FOREIGN:
            path.write_text(text)
            assert_refused(lab, [*words, path], path)
        lab.run(*words, path, "--force")
        assert path.read_bytes() != FOREIGN[-1].encode()


@pytest.mark.usefixtures("recorded")
def test_the_reports_default_name_may_be_taken(lab):
    page = lab.folder / "out.html"
    page.write_text("<!doctype html><title>mine</title>")
    assert_refused(lab, ["report", "out.pctl"], page)
    assert lab.run("report", "out.pctl", "--force").code == 0
    assert lab.run("report", "out.pctl").code == 0


@pytest.mark.usefixtures("recorded")
def test_the_default_name_never_replaces_the_report_of_another_capture(lab):
    for name in ["run.1", "run.2", "run.pctl"] * 2:
        shutil.copy(lab.output, lab.folder / name)
        result = lab.run("report", name)
        assert (result.code, result.out) == (0, name.removesuffix(".pctl") + ".html\n")
    shutil.copy(lab.output, lab.folder / "run")
    assert_refused(lab, ["report", "run"], lab.folder / "run.html")
    assert lab.run("report", "out.pctl", "-o", "run.1.html").code == 0
    assert_refused(lab, ["report", "run.1"], lab.folder / "run.1.html")
    assert lab.run("report", "run.1", "--force").code == 0


@pytest.mark.usefixtures("recorded")
def test_commands_that_start_together_choose_different_names(lab):
    imports = [lab.start("import", "out.pctl", "--allow-partial") for _ in range(4)]
    for each in imports:
        assert each.wait().code == 0
        assert len(list(lab.folder.glob(f"profctl-*-{each.pid}.pctl"))) == 1


def test_a_refusal_comes_before_anything_is_recorded_or_run(lab):
    worker = lab.worker(0)
    script = lab.folder / "train.py"
    script.write_text("print(1)")
    target = ["-w", worker.address, "--timeout", 30, "-o", script]
    assert_refused(lab, ["capture", *target, "-d", "1h"], script)
    assert_refused(lab, ["snapshot", *target], script)
    assert_refused(lab, ["run", "-o", script, "--", "touch", "ran"], script)
    assert not (lab.folder / "ran").exists()

    assert lab.run("start", "-w", worker.address, "--timeout", 30).code == 0
    worker.do("spans 3")
    assert_refused(lab, ["dump", *target], script)
    assert lab.run("dump", *target, "--force", "--json").counts == {"work": 3}


@pytest.mark.parametrize("kind", WRITERS)
def test_only_the_user_can_read_a_new_file_and_a_replaced_one_keeps_its_mode(lab, recorded, kind):
    path = lab.folder / "output"
    lab.run(*WRITERS[kind], path, umask=0)
    assert [each.stat().st_mode & 0o777 for each in (lab.output, path)] == [0o600, 0o600]
    path.chmod(0o644)
    lab.run(*WRITERS[kind], path)
    assert path.stat().st_mode & 0o777 == 0o644


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
@pytest.mark.usefixtures("recorded")
def test_a_file_that_root_replaces_keeps_its_owner(lab):
    for kind, words in WRITERS.items():
        path = lab.folder / kind
        path.touch()
        path.chmod(0o640)
        os.chown(path, 1234, 5678)
        lab.run(*words, path)
        found = path.stat()
        assert found.st_size > 0
        assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o640), kind
