"""Builds the Python wheel, which holds the library and the command, and prints its path."""

import argparse
import base64
import contextlib
import csv
import hashlib
import io
import os
import signal
import stat
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools import install
from tools.bundle import InstallError
from tools.checkout import ROOT, SCRATCH

TAG = "cp310-abi3-manylinux_2_28_x86_64"
LAUNCHER = ROOT / "tools/package/_profctl_command.py"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# The same sources give the same bytes.
TIMESTAMP = (1980, 1, 1, 0, 0, 0)


def fields(pairs: Iterable[tuple[str, object]]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in pairs).encode()


def metadata(licenses: Iterable[Path]) -> bytes:
    head = [
        ("Metadata-Version", "2.4"),
        ("Name", PROJECT["name"]),
        ("Version", install.version()),
        ("Summary", PROJECT["description"]),
        ("Requires-Python", PROJECT["requires-python"]),
        *(("Classifier", classifier) for classifier in PROJECT["classifiers"]),
        *(("License-File", path) for path in licenses),
        ("Description-Content-Type", "text/markdown"),
    ]
    return fields(head) + b"\n" + Path(ROOT, PROJECT["readme"]).read_bytes()


def contents(tree: Path, info: Path) -> Iterator[tuple[Path, bytes, bool]]:
    """Gives each file's place in the wheel, its bytes, and whether it is executable."""
    package = Path(install.PACKAGE.name)
    for part in [install.PACKAGE, install.COMMAND, install.LIBRARY, install.BUNDLE]:
        for file in sorted(install.files_of(tree, part)):
            inside = (
                file.relative_to(part) if part == install.PACKAGE else install.TREE_IN_WHEEL / file
            )
            executable = bool((tree / file).stat().st_mode & stat.S_IXUSR)
            yield package / inside, (tree / file).read_bytes(), executable
    yield Path(LAUNCHER.name), LAUNCHER.read_bytes(), False

    licenses = sorted(install.files_of(tree / install.LICENSES, Path()))
    for file in licenses:
        yield info / "licenses" / file, (tree / install.LICENSES / file).read_bytes(), False
    scripts = "".join(f"{name} = {target}\n" for name, target in PROJECT["scripts"].items())
    wheel = {"Wheel-Version": "1.0", "Generator": "profctl", "Root-Is-Purelib": "false", "Tag": TAG}
    yield info / "entry_points.txt", f"[console_scripts]\n{scripts}".encode(), False
    yield info / "METADATA", metadata(licenses), False
    yield info / "WHEEL", fields(wheel.items()), False


def write_archive(tree: Path, info: Path, target: Path) -> None:
    with zipfile.ZipFile(target, "w") as archive:

        def add(place: Path, data: bytes, executable: bool) -> None:
            entry = zipfile.ZipInfo(str(place), TIMESTAMP)
            # pip keeps the executable bits only of what is marked as a regular file.
            entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)

        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        for place, data, executable in contents(tree, info):
            add(place, data, executable)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            rows.writerow([place, f"sha256={digest.decode()}", len(data)])
        rows.writerow([info / "RECORD", "", ""])
        add(info / "RECORD", record.getvalue().encode(), False)


@contextlib.contextmanager
def temporary_scratch() -> Iterator[Path]:
    """A folder for all that a build keeps for its clone, Bazel's output base included."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    SCRATCH.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH.parent) as folder:
        os.environ["PROFCTL_OUTPUT_BASE"] = f"{folder}/bazel"
        yield Path(folder)


def build(folder: Path, scratch: Path) -> Path:
    stem = f"{PROJECT['name']}-{install.version()}"
    wheel = folder / f"{stem}-{TAG}.whl"
    partial = folder / f".{wheel.name}.{os.getpid()}"
    folder.mkdir(parents=True, exist_ok=True)
    partial.touch()  # A folder that cannot be written to is refused before the build.
    try:
        with install.built_tree(scratch) as tree:
            write_archive(tree, Path(f"{stem}.dist-info"), partial)
        return partial.replace(wheel)
    finally:
        partial.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheel", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="the folder that gets the wheel")
    parser.add_argument(
        "--temporary-build",
        action="store_true",
        help="leave no Bazel server or output folder behind, as for a clone that pip has made",
    )
    options = parser.parse_args()
    if not options.folder:
        parser.error("DIR is empty")
    folder = Path(options.folder).absolute()
    place = temporary_scratch() if options.temporary_build else contextlib.nullcontext(SCRATCH)
    try:
        with place as scratch:
            print(build(folder, scratch))
    except (InstallError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"dev: cannot build a wheel in {folder}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
