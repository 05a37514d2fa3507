"""Builds profctl and installs it as a relocatable tree that needs only glibc and libgcc_s."""

import argparse
import contextlib
import filecmp
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import bundle
from tools.bundle import InstallError
from tools.checkout import CACHE, ROOT, SCRATCH, TOOLCHAIN, bazel, bazel_bin
from tools.licenses import license_texts

BUNDLE = Path("lib/profctl")
HEADERS = Path("include/profctl")
LICENSES = Path("share/licenses/profctl")
CMAKE = Path("lib/cmake/profctl")
PKG_CONFIG = Path("lib/pkgconfig")
LIBRARY = Path("lib", bundle.PUBLIC_LIBRARY)
COMMAND = Path("bin/profctl")
STUB = BUNDLE / "libprofctl_preload.so"
PACKAGE = BUNDLE / "python/profctl"
COMPLETIONS = {
    Path("share/bash-completion/completions/profctl"): "bash",
    Path("share/zsh/site-functions/_profctl"): "zsh",
    Path("share/fish/vendor_completions.d/profctl.fish"): "fish",
}
# In a wheel the package holds the tree, in this folder.
TREE_IN_WHEEL = Path("_tree")

# What Bazel builds, and where each file goes.
EXTENSIONS = {
    PACKAGE / "_native.abi3.so": Path("python/native/_native.abi3.so"),
    PACKAGE / "_frames.abi3.so": Path("python/frames/_frames.abi3.so"),
}
BUILT = {
    LIBRARY: Path("server", LIBRARY.name),
    COMMAND: Path("client/cli", COMMAND.name),
    STUB: Path("preload", STUB.name),
} | EXTENSIONS

# The PyTorch callback is compiled on the user's machine, from the package alone.
CALLBACK_HEADERS = {
    PACKAGE / "_pytorch/callback/profctl/c_api.h": ROOT / "agent/include/profctl/c_api.h",
    PACKAGE / "_pytorch/callback/agent/bridge/bridge.h": ROOT / "agent/bridge/bridge.h",
}

# In the order of installation: nothing arrives before what it needs.
PARTS = [BUNDLE, LIBRARY, COMMAND, PACKAGE, HEADERS, PKG_CONFIG / "profctl.pc", CMAKE, LICENSES]
FOLDERS = [BUNDLE, LIBRARY.parent, COMMAND.parent, PACKAGE, HEADERS, PKG_CONFIG, CMAKE, LICENSES]
PARTS += COMPLETIONS
FOLDERS += [place.parent for place in COMPLETIONS]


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
    (found,) = re.findall(r'kVersion\[\] = "([^"]+)"', (ROOT / "base/version.h").read_text())
    return str(found)


def search_path(place: Path) -> str:
    """Where the file that Bazel built for `place` looks for libraries."""
    if place in EXTENSIONS:
        needed = [LIBRARY.parent, BUNDLE]
        folders = [TREE_IN_WHEEL / folder for folder in needed]
    else:
        needed, folders = [BUNDLE], []
    folders += [folder.relative_to(place.parent, walk_up=True) for folder in needed]
    return ":".join(str("$ORIGIN" / folder) for folder in folders)


def package_sources() -> dict[Path, Path]:
    folder = ROOT / "python/profctl"
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        PACKAGE / path.relative_to(folder): path
        for path in files
        if path.parent.name != "__pycache__"
    }


def assemble(built: Path, tree: Path, scratch: Path) -> None:
    """Lays out the whole tree in an empty folder, from Bazel's outputs in `built`."""
    libraries = bundle.toolchain_libraries(built / file for file in BUILT.values())
    own, shared = scratch / "bundle" / TOOLCHAIN.name, CACHE / "bundle" / TOOLCHAIN.name / "shared"
    binaries = {place: (built / file, search_path(place), own) for place, file in BUILT.items()}
    for path in libraries:
        binaries[BUNDLE / bundle.private_name(path.name)] = (path, "$ORIGIN", shared)

    def private_copy(place: Path) -> Path:
        source, rpath, folder = binaries[place]
        return bundle.private_copy(source, place.name, rpath, folder)

    for folder in FOLDERS:
        (tree / folder).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for place, copy in zip(binaries, pool.map(private_copy, binaries), strict=True):
            (tree / place).hardlink_to(copy)
    for place in BUILT:
        bundle.check_resolves(tree / place)
    for place, shell in COMPLETIONS.items():
        (tree / place).write_bytes(subprocess.check_output([tree / COMMAND, "completion", shell]))

    headers = ROOT / "agent" / HEADERS
    texts = {HEADERS / path.relative_to(headers): path for path in headers.rglob("*.h")}
    texts |= {LICENSES / name: path for name, path in license_texts(libraries).items()}
    texts |= package_sources() | CALLBACK_HEADERS
    for place, source in texts.items():
        (tree / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, tree / place)
    for template in (ROOT / "tools/package").glob("*.in"):
        folder = PKG_CONFIG if template.stem.endswith(".pc") else CMAKE
        text = template.read_text().replace("@VERSION@", version())
        (tree / folder / template.stem).write_text(text)


def files_of(tree: Path, part: Path) -> set[Path]:
    paths = [tree / part, *(tree / part).rglob("*")]
    files = {path.relative_to(tree) for path in paths if path.is_file()}
    return files - files_of(tree, PACKAGE) if part == BUNDLE else files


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
            if file.parent.name != "__pycache__":
                (prefix / file).unlink()
    # Bytecode, and folders that Python would import as empty packages. These may be another
    # user's, or be filling up as we go, and then they stay.
    for folder in sorted((prefix / PACKAGE).glob("**/")):
        if not (tree / folder.relative_to(prefix)).exists():
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def built_tree(scratch: Path = SCRATCH) -> Iterator[Path]:
    """Builds everything, and gives the whole tree in a temporary folder."""
    if bazel("build", "--show_result=0", *(f"//{f.parent}:{f.name}" for f in BUILT.values())):
        raise InstallError("the build failed")
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as tree:
        assemble(bazel_bin(), Path(tree), scratch)
        yield Path(tree)


def install(prefix: Path) -> None:
    check_writable(prefix)
    with built_tree() as tree:
        publish(tree, prefix)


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
