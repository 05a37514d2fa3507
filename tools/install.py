"""Builds profctl and installs it as a relocatable tree that needs only glibc and libgcc_s."""

import argparse
import filecmp
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import bundle
from tools.bundle import InstallError
from tools.checkout import ROOT, SCRATCH, bazel, bazel_bin
from tools.licenses import license_texts

BUNDLE = Path("lib/profctl")
HEADERS = Path("include/profctl")
LICENSES = Path("share/licenses/profctl")
CMAKE = Path("lib/cmake/profctl")
PKG_CONFIG = Path("lib/pkgconfig")
LIBRARY = Path("lib/libprofctl.so")
COMMAND = Path("bin/profctl")
STUB = BUNDLE / "libprofctl_preload.so"
TARGETS = ["//client/cli:profctl", "//server:libprofctl.so", f"//preload:{STUB.name}"]

# In the order of installation: nothing arrives before what it needs.
PARTS = [BUNDLE, LIBRARY, COMMAND, HEADERS, PKG_CONFIG / "profctl.pc", CMAKE, LICENSES]
FOLDERS = [BUNDLE, LIBRARY.parent, COMMAND.parent, HEADERS, PKG_CONFIG, CMAKE, LICENSES]


def check_writable(prefix: Path) -> None:
    """Fails unless files can be made wherever the tree goes. Leaves nothing behind."""
    for folder in (prefix / folder for folder in FOLDERS):
        nearest = next(path for path in [folder, *folder.parents] if os.path.lexists(path))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InstallError(
                f"{nearest}: {error.strerror}. "
                "Choose a PREFIX that you can write to, such as ~/.local"
            ) from None


def version() -> str:
    (found,) = re.findall(r'kVersion\[\] = "([^"]+)"', (ROOT / "trace/version.h").read_text())
    return str(found)


def assemble(built: Path, tree: Path) -> None:
    """Lays out the whole tree in an empty folder, from Bazel's outputs in `built`."""
    library, command = built / "server/libprofctl.so", built / "client/cli/profctl"
    libraries = bundle.toolchain_libraries([library, command])
    binaries = {
        LIBRARY: (library, f"$ORIGIN/{BUNDLE.name}", SCRATCH.name),
        COMMAND: (command, f"$ORIGIN/../{BUNDLE}", SCRATCH.name),
        STUB: (built / "preload" / STUB.name, "$ORIGIN", SCRATCH.name),
    } | {BUNDLE / bundle.private_name(path.name): (path, "$ORIGIN", "shared") for path in libraries}

    def private_copy(place: Path) -> Path:
        source, rpath, slot = binaries[place]
        return bundle.private_copy(source, place.name, rpath, slot)

    for folder in FOLDERS:
        (tree / folder).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for place, copy in zip(binaries, pool.map(private_copy, binaries), strict=True):
            (tree / place).hardlink_to(copy)
    for place in [LIBRARY, COMMAND, STUB]:
        bundle.check_resolves(tree / place)

    headers = ROOT / "agent" / HEADERS
    texts = {HEADERS / path.relative_to(headers): path for path in headers.rglob("*.h")}
    texts |= {LICENSES / name: path for name, path in license_texts(libraries).items()}
    for place, source in texts.items():
        (tree / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, tree / place)
    for template in (ROOT / "tools/package").glob("*.in"):
        folder = PKG_CONFIG if template.stem.endswith(".pc") else CMAKE
        text = template.read_text().replace("@VERSION@", version())
        (tree / folder / template.stem).write_text(text)


def files_of(tree: Path, part: Path) -> set[Path]:
    paths = [tree / part, *(tree / part).rglob("*")]
    return {path.relative_to(tree) for path in paths if path.is_file()}


def replace_file(source: Path, target: Path) -> None:
    """Replaces by renaming, so that a program that has the old file mapped runs on."""
    if target.exists() and filecmp.cmp(source, target, shallow=False):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        shutil.copy(source, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def publish(tree: Path, prefix: Path) -> None:
    """Copies the tree into `prefix`, and clears what an older version left in our own folders."""
    for part in PARTS:
        for file in sorted(files_of(tree, part)):
            replace_file(tree / file, prefix / file)
    for part in PARTS:
        for file in files_of(prefix, part) - files_of(tree, part):
            (prefix / file).unlink()


def install(prefix: Path) -> None:
    check_writable(prefix)
    if bazel("build", "--show_result=0", *TARGETS):
        raise InstallError("the build failed")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as tree:
        assemble(bazel_bin(), Path(tree))
        publish(Path(tree), prefix)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev install", description=__doc__)
    parser.add_argument(
        "prefix", metavar="PREFIX", help="the folder that gets bin, include and lib"
    )
    argument = parser.parse_args().prefix
    if not argument:
        parser.error("PREFIX is empty")
    prefix = Path(argument).absolute()
    try:
        install(prefix)
    except (InstallError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"dev: cannot install into {prefix}: {error}")
    print(f"Installed profctl {version()} in {prefix}")


if __name__ == "__main__":
    main()
