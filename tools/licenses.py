"""Finds the licence texts of the toolchain's packages that go into an installed tree."""

import json
from collections.abc import Iterable
from pathlib import Path

from tools.bundle import InstallError
from tools.checkout import TOOLCHAIN

# Compiled into our own files, so that no library of theirs shows in the bundle.
_HEADER_ONLY = {"cli11", "nlohmann_json"}
# Their packages have the LGPL or the runtime exception, but not the GPL that these add to.
_NEED_THE_GPL = {"elfutils", "libstdcxx"}


def license_texts(libraries: Iterable[Path]) -> dict[Path, Path]:
    """Maps PACKAGE/FILE to each text that must be shipped with these libraries."""
    bundled = {str(library.resolve().relative_to(TOOLCHAIN)) for library in libraries}
    records = (json.loads(path.read_bytes()) for path in TOOLCHAIN.glob("conda-meta/*.json"))
    packages = {record["name"]: record for record in records}

    def unpacked(name: str) -> Path:
        return Path(packages[name]["extracted_package_dir"], "info/licenses")

    texts: dict[Path, Path] = {}
    for name, package in packages.items():
        if name not in _HEADER_ONLY and bundled.isdisjoint(package["files"]):
            continue
        if name == "libstdcxx":
            folder = TOOLCHAIN / "share/licenses/libstdc++"
            found = {path.name: path for path in folder.iterdir()}
        else:
            files = (path for path in unpacked(name).rglob("*") if path.is_file())
            found = {str(path.relative_to(unpacked(name))): path for path in files}
        if found and name in _NEED_THE_GPL:
            found["COPYING3"] = unpacked("ld_impl_linux-64") / "COPYING3"
        if not found or not all(path.exists() for path in found.values()):
            raise InstallError(
                f"the licence of {name} is no longer in the package cache. "
                f"Remove {TOOLCHAIN} and try again, to fetch it afresh"
            )
        texts |= {Path(f"{name}-{package['version']}", file): path for file, path in found.items()}
    return texts
