"""The wheel, and real pip installing it, or a clone, into an environment outside the checkout."""

import base64
import csv
import email
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness.repeats import measured
from install.tree import CHECKOUT, PLAIN_ENV, attempt, from_dev, run, system_tool

PROGRAM = Path(__file__).parent / "programs/own_capture.py"
PIP_INSTALL = ["install", "--isolated", "--no-index", "--no-cache-dir"]


def dev_wheel(folder):
    command = [CHECKOUT / "dev", "wheel", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=900)


def build_wheel(folder):
    result = dev_wheel(folder)
    assert result.returncode == 0, result.stderr
    (wheel,) = folder.iterdir()
    assert result.stdout == f"{wheel}\n"
    return wheel


def pip_install(python, folder, what, env=PLAIN_ENV):
    run(python, "-m", "venv", "--without-pip", folder)
    pip = [python, "-m", "pip", "--disable-pip-version-check", "--python", folder / "bin/python"]
    return subprocess.run(
        [*pip, *PIP_INSTALL, what],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )


def make_venv(python, folder, what, env=PLAIN_ENV):
    result = pip_install(python, folder, what, env)
    assert result.returncode == 0, result.stdout
    return folder


def package_in(venv):
    return next(venv.glob("lib/python3.*/site-packages/profctl")).resolve()


def check_captures_itself(venv, folder):
    """Returns the interpreter's version."""
    program = shutil.copy(PROGRAM, folder)

    def check(found):
        assert found["complete"]  # A pause of the machine can make it miss so short a window.

    command = [venv / "bin/python", "-W", "error", program]
    found = measured(lambda: json.loads(run(*command, cwd=folder)), check)
    package = package_in(venv)
    assert Path(found["package"]).parent == package
    assert found["mapped"] == [str(package / "_tree/lib/libprofctl.so")]
    assert "from_python" in found["names"]
    return tuple(found["version"])


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel") / "new folder")


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    return make_venv(sys.executable, tmp_path_factory.mktemp("outside") / "my venv", wheel)


@pytest.fixture(scope="module")
def version(tree):
    return run(tree.command, "--version").split()[1]


@pytest.fixture(params=["on PATH", "python -m"])
def command(request, venv):
    if request.param == "on PATH":
        return [venv / "bin/profctl"]
    return [venv / "bin/python", "-m", "profctl"]


def test_metadata(wheel, version, tree):
    tag = "cp310-abi3-manylinux_2_28_x86_64"
    assert wheel.name == f"profctl-{version}-{tag}.whl"
    info = zipfile.Path(wheel, f"profctl-{version}.dist-info/")
    about = email.message_from_bytes((info / "WHEEL").read_bytes())
    assert (about["Tag"], about["Root-Is-Purelib"]) == (tag, "false")
    metadata = email.message_from_bytes((info / "METADATA").read_bytes())
    assert (metadata["Name"], metadata["Version"]) == ("profctl", version)
    assert (metadata["Requires-Python"], metadata["Requires-Dist"]) == (">=3.10", None)

    folder = tree.prefix / "share/licenses/profctl"
    texts = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    listed = metadata.get_all("License-File")
    assert {name: (info / "licenses" / name).read_bytes() for name in listed} == texts


def test_record_has_every_file(wheel, version):
    record = f"profctl-{version}.dist-info/RECORD"
    expected = [[record, "", ""]]
    with zipfile.ZipFile(wheel) as archive:
        for name in set(archive.namelist()) - {record}:
            data = archive.read(name)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            expected.append([name, f"sha256={digest}", str(len(data))])
        assert sorted(csv.reader(archive.read(record).decode().splitlines())) == sorted(expected)


def test_holds_the_package_and_the_trees_binaries_once(wheel, tree):
    package = {p.relative_to(tree.package) for p in tree.package.rglob("*") if p.is_file()}
    binaries = [tree.command, tree.library, *tree.bundle()]
    expected = {f"profctl/{path}" for path in package if "__pycache__" not in path.parts}
    expected |= {f"profctl/_tree/{path.relative_to(tree.prefix)}" for path in binaries}
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    assert sorted(names) == sorted([*expected, "_profctl_command.py"])


def test_a_script_captures_itself(venv, tmp_path):
    assert check_captures_itself(venv, tmp_path) == sys.version_info[:2]


def test_the_process_becomes_the_command(command, venv):
    parent = 'readlink "/proc/$PPID/exe"; echo "$PPID"; exit 7'
    words = [*command, "run", "--match", "none", "--", "sh", "-c", parent]
    with subprocess.Popen(words, env=PLAIN_ENV, stdout=subprocess.PIPE, text=True) as process:
        output, _ = process.communicate(timeout=60)
    assert output.splitlines() == [str(package_in(venv) / "_tree/bin/profctl"), str(process.pid)]
    assert process.returncode == 7


def test_python_leaves_no_mark_on_the_program_that_is_run(command, venv):
    def inherited(command):
        # With no locale, Python sets LC_CTYPE. The shell stands for nohup.
        env = {b"PATH": PLAIN_ENV["PATH"], b"NOT_TEXT": b"\xff=\n"}
        words = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *command, "run", "--match", "none"]
        words += ["--", "cat", "/proc/self/status", "/proc/self/environ"]
        output = subprocess.check_output(words, env=env, stderr=subprocess.DEVNULL, timeout=60)
        status, _, rest = output.partition(b"nonvoluntary_ctxt_switches")
        signals = [row for row in status.splitlines() if row.startswith((b"SigIgn", b"SigBlk"))]
        # One of the command's own variables names a temporary folder.
        return signals, {e for e in rest.partition(b"\n")[2].split(b"\0") if b"PROFCTL_" not in e}

    signals, variables = inherited(command)
    assert (signals, variables) == inherited([package_in(venv) / "_tree/bin/profctl"])
    assert int(signals[1].split()[1], 16) & (1 << (signal.SIGHUP - 1))
    assert b"NOT_TEXT=\xff=\n" in variables


def test_the_command_on_path_does_not_import_the_package(venv, version):
    result = attempt(venv / "bin/profctl", "--version", PYTHONPROFILEIMPORTTIME="1")
    assert result.stdout == f"profctl {version}\n"
    imported = {row.split()[-1] for row in result.stderr.splitlines()}
    assert {name for name in imported if "profctl" in name} == {"_profctl_command"}


def test_run_finds_the_agent_in_the_wheel(venv, tmp_path):
    words = [venv / "bin/profctl", "run", "-o", tmp_path / "run.pctl", "--"]
    maps = run(*words, system_tool("cat"), "/proc/self/maps", PROFCTL_LISTEN="127.0.0.1:0")
    assert str(package_in(venv) / "_tree/lib/libprofctl.so") in maps


def test_a_folder_that_cannot_be_made_is_refused_before_the_build(tmp_path):
    (tmp_path / "file").touch()
    result = dev_wheel(tmp_path / "file/dist")
    assert result.returncode == 1
    (message,) = result.stderr.splitlines()  # Bazel has said nothing.
    assert f"Not a directory: '{tmp_path}/file/dist'" in message


@pytest.mark.slow
def test_the_same_sources_give_the_same_bytes(wheel, tmp_path):
    assert build_wheel(tmp_path).read_bytes() == wheel.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(("index", "expected"), [(0, (3, 10)), (-1, (3, 15))])
def test_on_the_oldest_and_the_newest_python(wheel, version, tmp_path, index, expected):
    pythons = os.environ.get("PROFCTL_TEST_PYTHONS")
    if not pythons:
        pytest.skip("PROFCTL_TEST_PYTHONS is not set; run ./dev test --all")
    venv = make_venv(pythons.split(":")[index], tmp_path / "venv", wheel)
    assert check_captures_itself(venv, tmp_path) == expected
    assert run(venv / "bin/profctl", "--version") == f"profctl {version}\n"


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository with one commit: the working tree as it is now."""
    git = system_tool("git")
    if not (CHECKOUT / ".git").exists():
        pytest.skip("the checkout is not a git repository, so its sources cannot be listed")
    folder = tmp_path_factory.mktemp("repository")
    listing = [git, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in [["init"], ["add", "."], [*author, "commit", "--message=Sources"]]:
        run(git, *words, cwd=folder)
    return f"git+{folder.as_uri()}"


def test_pip_says_that_micromamba_is_missing(git_url, tmp_path):
    # The system's programs, less the installers.
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ["bash", "cat", "dirname", "git", "realpath", "sha256sum", "uname"]:
        (programs / name).symlink_to(system_tool(name))
    env = {"PATH": programs, "PROFCTL_CACHE": tmp_path / "cache"}
    result = pip_install(sys.executable, tmp_path / "venv", git_url, env)
    assert result.returncode == 1
    assert "none of micromamba, mamba and conda is on PATH" in result.stdout
    assert "Traceback" not in result.stdout


def processes_with(variable):
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        try:
            if variable.encode() in file.read_bytes().split(b"\0"):
                found.append(file.with_name("cmdline").read_bytes())
        except OSError:
            continue  # It has ended, or is another user's.
    return found


@pytest.mark.slow
def test_pip_installs_a_clone_and_leaves_no_build_behind(git_url, tmp_path):
    cache = from_dev("PROFCTL_CACHE")

    def kept_for_clones():
        output_bases = Path(sys.prefix).glob("share/bazel/*/DO_NOT_BUILD_HERE")
        ours = {base for base in output_bases if base.read_text().startswith(str(tmp_path))}
        return ours | set(cache.glob("checkouts/*"))

    before = kept_for_clones()
    env = PLAIN_ENV | {"PROFCTL_CACHE": cache, "HOME": Path.home(), "TMPDIR": tmp_path}
    venv = make_venv(sys.executable, tmp_path / "venv", git_url, env)
    assert kept_for_clones() == before
    assert processes_with(f"TMPDIR={tmp_path}") == []
    check_captures_itself(venv, tmp_path)
