"""Makes programs and libraries that stand apart from whatever else is in their process.

Each file, and each library it needs from the toolchain, is copied with all its dynamic symbols and
library names renamed, except for profctl's C interface, its NCCL plugin and the names of glibc and
libgcc_s. So the result loads beside any other gRPC, protobuf, Abseil or libstdc++, and binds to
none of them. A Python extension also keeps the names of Python's C interface.
"""

import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tools.checkout import TOOLCHAIN, output_of

# The C interface, and what NCCL looks up in its profiler plugin.
PUBLIC_PREFIXES = ("profctl_", "ncclProfiler_v")
PRIVATE_PREFIX = "pctl_"
PUBLIC_LIBRARY = "libprofctl.so"
EXTENSION_SUFFIX = ".abi3.so"

_PYTHON_PREFIXES = ("Py", "_Py")

_PATCHELF = TOOLCHAIN / "bin/patchelf"
_NM = TOOLCHAIN / "bin/x86_64-conda-linux-gnu-nm"
_STRIP = TOOLCHAIN / "bin/x86_64-conda-linux-gnu-strip"
_GLIBC = TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64"

# What the host supplies. libgcc_s is among them because a process must have one unwinder.
_HOST_LIBRARIES = {
    path.name: path
    for path in [
        _GLIBC / "ld-linux-x86-64.so.2",
        _GLIBC / "libc.so.6",
        _GLIBC / "libdl.so.2",
        _GLIBC / "libm.so.6",
        _GLIBC / "libpthread.so.0",
        _GLIBC / "libresolv.so.2",
        _GLIBC / "librt.so.1",
        TOOLCHAIN / "lib/libgcc_s.so.1",
    ]
}


class InstallError(Exception):
    """Why a tree that works cannot be installed, in words for the user."""


def private_name(library: str) -> str:
    return "lib" + PRIVATE_PREFIX + library.removeprefix("lib")


def toolchain_libraries(files: Iterable[Path]) -> list[Path]:
    """The toolchain's libraries that the files need, directly or not."""
    found: set[Path] = set()
    pending = list(files)
    while pending:
        file = pending.pop()
        for library in {TOOLCHAIN / "lib" / name for name in _needed(file)} - found:
            if not library.exists():
                raise InstallError(
                    f"{file} needs {library.name}, which the toolchain does not have"
                )
            found.add(library)
            pending.append(library)
    return sorted(found)


def private_copy(source: Path, name: str, rpath: str, folder: Path) -> Path:
    """A stripped and renamed copy of `source`, to be installed as `name`.

    The copy is kept in `folder` until a different file is asked for there by that name.
    """
    digest = hashlib.sha256(Path(__file__).read_bytes() + f"{name} {rpath}".encode())
    digest.update(source.read_bytes())
    copy = folder / f"{name}.{digest.hexdigest()[:16]}"
    if not copy.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as work:
            file = Path(shutil.copyfile(source, Path(work, name)))
            _privatize(file, rpath)
            file.replace(copy)
        for older in set(folder.glob(f"{name}.{'?' * 16}")) - {copy}:
            older.unlink(missing_ok=True)
    return copy


def check_resolves(file: Path) -> None:
    """Has the dynamic loader bind every symbol of `file` and of its libraries."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    result = subprocess.run(
        ["ldd", "-r", file], env=plain | {"LC_ALL": "C"}, capture_output=True, text=True
    )
    lines = (result.stdout + result.stderr).splitlines()
    faults = [line for line in lines if "undefined symbol" in line or "not found" in line]
    if _is_extension(file):  # The interpreter that imports it has these.
        python = tuple(f"undefined symbol: {prefix}" for prefix in _PYTHON_PREFIXES)
        faults = [line for line in faults if not line.startswith(python)]
    if result.returncode or faults:
        raise InstallError("\n".join([f"{file.name} would not load:", *(faults or lines)]))


def _is_extension(file: Path) -> bool:
    return file.name.endswith(EXTENSION_SUFFIX)


def _needed(file: Path) -> set[str]:
    """The libraries that `file` needs and that are renamed."""
    needed = set(output_of(_PATCHELF, "--print-needed", file).split())
    return needed - _HOST_LIBRARIES.keys() - {PUBLIC_LIBRARY}


def _symbols(file: Path) -> set[str]:
    """The names that `file` defines or refers to. Absolute symbols only name versions."""
    rows = (line.split() for line in output_of(_NM, "--dynamic", "--portability", file).split("\n"))
    return {row[0].partition("@")[0] for row in rows if row[1] != "A"}


@functools.cache
def _host_symbols() -> frozenset[str]:
    return frozenset().union(*map(_symbols, _HOST_LIBRARIES.values()))


def _privatize(file: Path, rpath: str) -> None:
    # strip damages a file that patchelf has rearranged, so it goes first.
    output_of(_STRIP, "--strip-unneeded", file)

    # References are renamed even where nothing in the bundle defines them. Those are weak, and
    # would otherwise bind to the host's own copy of the library.
    public = (*PUBLIC_PREFIXES, *(_PYTHON_PREFIXES if _is_extension(file) else ()))
    private = (s for s in _symbols(file) - _host_symbols() if not s.startswith(public))
    renames = file.with_name("renames")
    renames.write_text("".join(f"{name} {PRIVATE_PREFIX}{name}\n" for name in sorted(private)))
    output_of(_PATCHELF, "--rename-dynamic-symbols", renames, file)

    edits = ["--force-rpath", "--set-rpath", rpath]
    if ".so" in file.suffixes and not _is_extension(file):
        edits += ["--set-soname", file.name]
    output_of(_PATCHELF, *edits, file)

    replacements = [("--replace-needed", old, private_name(old)) for old in sorted(_needed(file))]
    if replacements:
        output_of(_PATCHELF, *(word for words in replacements for word in words), file)

    # OpenSSL knows its prefix, and would read settings and load modules from there on any machine.
    prefix = bytes(TOOLCHAIN)
    file.write_bytes(file.read_bytes().replace(prefix, b"/nonexistent".ljust(len(prefix), b"/")))
    file.chmod(0o755)
