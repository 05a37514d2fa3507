"""Bad flags, paths and files. Each is refused with its cause, and nothing is lost."""

import os
import struct
from pathlib import Path

import pytest

from harness import records, wait_until

CHUNK = 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--duration", "-1"], "'-1' is negative"),
        (["--duration", "0"], "must be more than 0"),
        (["--duration", "nan"], "'nan' is not a duration"),
        (["--duration", "inf"], "limit of 24 hours"),
        (["--duration", "1e300"], "limit of 24 hours"),
        (["--duration", "five"], "'five' is not a duration"),
        (["--duration", ""], "is not a duration"),
        (["--timeout", "-2s"], "--timeout '-2s' is negative"),
        (["--num-steps", "0"], "--num-steps"),
        (["--num-steps", "-3"], "--num-steps"),
        (["--num-steps", "3", "--no-step"], "--num-steps needs steps"),
        (["--no-step", "--no-kernel"], "nothing to record"),
        (["--workers", "host:99999"], "bad address 'host:99999': the port"),
        (["--workers", "http://host:1"], "no scheme"),
        (["--workers", "\x1b[2J"], r"bad address '\x1b[2J'"),
        (["--frobnicate"], "--frobnicate"),
        (["-o", "/dev/null"], "needs a regular file"),
    ],
)
def test_bad_flags_exit_with_2_and_name_the_cause(lab, flags, cause):
    result = lab.run("capture", "--workers", "127.0.0.1:1", *flags)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert list(lab.folder.iterdir()) == []


def test_usage(lab):
    assert (lab.run().code, lab.run("frobnicate").code, lab.run("capture").code) == (2, 2, 2)
    assert "the list of workers is empty" in lab.run("status", "--workers", " , ").err
    assert "--num-steps" in lab.run("capture", "--help").out
    assert lab.run("--version").out.startswith("profctl 0.")


@pytest.mark.parametrize(
    ("path", "cause"), [("missing/out.pctl", "No such file"), (".", "Is a directory")]
)
def test_an_unwritable_output_is_found_before_any_worker_is_asked(lab, path, cause):
    worker = lab.worker(0)
    worker.freeze()  # Asking it would take the whole timeout.
    result = lab.start_capture([worker], "-o", path, "--timeout", "1h").wait()
    assert (result.code, result.json["workers"]) == (1, [])
    assert f"cannot write {path}: {cause}" in result.err


def test_a_link_stays_and_its_file_is_replaced(lab):
    target = lab.folder / "target.pctl"
    target.write_text("old")
    target.chmod(0o600)
    lab.output.symlink_to(target.name)
    assert lab.capture([lab.worker(0)], "--allow-partial", "--force").code == 0
    assert lab.output.is_symlink()
    assert target.read_bytes().startswith(b"\x89PCTL")
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.fixture
def two_batches(lab):
    """A capture of 100 spans and then, in later chunks, 200 more; and where the first ones end."""
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("spans 100")
    lab.wait_for_spans([100])
    written = lab.output.stat().st_size
    worker.do("spans 200")
    assert capture.interrupt().counts == {"work": 300}
    data = lab.output.read_bytes()
    return data, min(at for at, kind, _ in records(data) if kind == CHUNK and at >= written)


@pytest.mark.parametrize("damage", ["cut short", "corrupt"])
def test_a_damaged_file_is_read_up_to_the_damage(lab, two_batches, damage):
    data, at = two_batches
    flipped = bytes([data[at + 15] ^ 1]) + data[at + 16 :]
    lab.output.write_bytes(data[: at + 15] + (flipped if damage == "corrupt" else b""))

    summary = lab.run("summary", "--json", lab.output)
    assert (summary.code, summary.json["complete"], summary.counts) == (3, False, {"work": 100})
    assert f"the file is {damage} at byte {at}" in summary.err
    exported = lab.run("export", lab.output, "--format", "csv", "-o", "-")
    assert (exported.code, exported.out.count(",work,")) == (3, 100)
    assert damage in exported.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"traceEvents": []}', "is not a capture file"),
        (b"\x89PCTL", "is cut short"),
        (b"\x89PCTL\r\n\x1a" + struct.pack("<I", 1), "is cut short"),
        (b"\x89PCTL\r\n\x1a" + struct.pack("<I", 2) + b"x" * 99, "from a newer profctl"),
        (None, "No such file"),
    ],
)
def test_a_file_that_cannot_be_read_at_all_says_why(lab, content, cause):
    if content is not None:
        lab.output.write_bytes(content)
    summary = lab.run("summary", "--json", lab.output)
    assert (summary.code, summary.json["complete"]) == (1, False)
    assert cause in summary.err
    exported = lab.run("export", lab.output, "--format", "csv", "-o", "out.csv")
    assert (exported.code, (lab.folder / "out.csv").exists()) == (1, False)
    assert cause in exported.err


def test_a_pipe_is_refused_without_waiting_for_a_writer(lab):
    os.mkfifo(lab.output)
    assert "must be a regular file" in lab.run("summary", lab.output).err


def test_bad_export_flags_leave_every_file_as_it_was(lab, two_batches):
    for flags, code, cause in [
        (["--format", "svg"], 2, "perfetto"),
        (["--ranks", "7"], 2, "has no rank 7"),
        (["--ranks", "0-x"], 2, "not a list of ranks"),
        (["--from", "2", "--to", "1"], 2, "--from must be before --to"),
        (["--from", "10h"], 2, "past the end"),
        (["-o", lab.output], 2, "is one of the inputs"),
        (["-o", ""], 2, "the output path is empty"),
        (["-o", "missing/out.csv"], 1, "cannot write missing/out.csv"),
        (["-o", "/dev/full"], 1, "No space left"),
    ]:
        given = {"--format": "csv", "-o": "out.csv"} | dict(zip(*[iter(flags)] * 2, strict=True))
        result = lab.run("export", lab.output, *(word for pair in given.items() for word in pair))
        assert (result.code, cause in result.err) == (code, True), result
    assert [path.read_bytes() for path in lab.folder.iterdir()] == [two_batches[0]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"listen": "127.0.0.1:http"}, "bad address '127.0.0.1:http'"),
        ({"PROFCTL_BUFFER_MB": "lots"}, "PROFCTL_BUFFER_MB is 'lots'"),
        ({"PROFCTL_BUFFER_MB": "0"}, "from 1 to"),
        ({"PROFCTL_TOKEN_FILE": "missing"}, "cannot read PROFCTL_TOKEN_FILE missing"),
        ({"PROFCTL_TOKEN_FILE": "/dev/null"}, "is empty"),
    ],
)
def test_a_worker_with_bad_settings_says_why_and_its_job_goes_on(lab, settings, cause):
    worker = lab.worker(0, **settings)
    assert cause in worker.greeting
    worker.do("one_of_each")
    assert worker.wait().code == 0


def test_a_killed_export_leaves_nothing_behind(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("spans 2000000")
    capture.interrupt()
    export = lab.start("export", lab.output, "--format", "chrome", "-o", "out.json.gz")
    io = Path(f"/proc/{export.pid}/io")
    wait_until(lambda: "wchar: 0\n" not in io.read_text(), "it has begun to write")
    export.kill()
    assert [path.name for path in lab.folder.iterdir() if "partial" in path.name] == []
