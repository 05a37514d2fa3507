"""What the tree holds, and what it asks of the machine, as the system's readelf sees it."""

import ctypes
import re
import sys
from pathlib import Path

import pytest

from install.tree import CHECKOUT, run, system_tool

GLIBC = {
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
}


def readelf(option, *files):
    return run(system_tool("readelf"), "--wide", option, *files)


def symbols(*files):
    """(binding, section, name) for each dynamic symbol. A name may end in @VERSION."""
    row = r"^ *\d+: \w+ +\w+ \w+ +(GLOBAL|WEAK|UNIQUE) +\w+ +(\w+) (\S+)"
    return re.findall(row, readelf("--dyn-syms", *files), re.MULTILINE)


def has(library, name):
    try:
        return bool(library[name])
    except AttributeError:
        return False


def test_needs_only_glibc_and_libgcc(tree):
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", readelf("--dynamic", *tree.binaries())))
    bundled = {path.name for path in [tree.library, *tree.bundle()]}
    assert needed >= bundled - {tree.stub.name}
    assert needed - bundled - GLIBC == {"libgcc_s.so.1"}


@pytest.mark.parametrize("function", ["profctl_span_begin", "profctl_span_end"])
def test_a_span_finds_its_thread_without_the_dynamic_loader(tree, function):
    """__tls_get_addr is slow, and may take a lock and allocate."""
    code = run(system_tool("objdump"), f"--disassemble={function}", tree.library)
    assert "%fs:" in code
    assert "__tls_get_addr" not in code


def test_the_stub_needs_only_libc(tree):
    # Before glibc 2.34, dlopen is in a file of its own.
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", readelf("--dynamic", tree.stub)))
    assert needed - {"libdl.so.2"} == {"libc.so.6"}
    defined = {name for _, section, name in symbols(tree.stub) if section != "UND"}
    assert defined == {"profctl_preload_offer", "profctl_preload_watch_exit", "exit"}


# GCC 8 is the compiler of the distributions that have glibc 2.28. Its libgcc_s ends at GCC_7.0.0.
@pytest.mark.parametrize(("family", "limit"), [("GLIBC", (2, 28)), ("GCC", (7, 0, 0))])
def test_highest_symbol_version(tree, family, limit):
    versions = re.findall(rf"Name: {family}_(\S+)", readelf("--version-info", *tree.binaries()))
    assert max(tuple(map(int, version.split("."))) for version in versions) <= limit


def test_search_paths_stay_inside_the_tree(tree):
    for file in tree.binaries():
        (path,) = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", readelf("--dynamic", file))
        for folder in path.split(":"):
            assert folder.startswith("$ORIGIN"), file
            resolved = Path(folder.replace("$ORIGIN", str(file.parent))).resolve()
            assert resolved.is_relative_to(tree.prefix / "lib"), file


def test_no_file_names_the_build_machine(tree):
    files = [path for path in tree.prefix.rglob("*") if path.is_file()]
    assert tree.library in files
    for folder in [sys.prefix, f"{CHECKOUT}/"]:
        assert [path for path in files if folder.encode() in path.read_bytes()] == []


def test_library_exports_the_c_interface(tree):
    header = "".join(path.read_text() for path in tree.prefix.glob("include/profctl/c_*.h"))
    declared = set(re.findall(r"^PROFCTL_EXPORT [^(;]*?(\w+)[(;]", header, re.MULTILINE))
    defined = {name for _, section, name in symbols(tree.library) if section != "UND"}
    assert "profctl_recorded_kinds" in declared
    exported = {name.partition("@")[0] for name in defined if name.startswith("profctl_")}
    # The rest are for the Python package alone.
    assert {name for name in exported if not name.startswith("profctl_internal_")} == declared
    assert "profctl_internal_" not in header


def test_an_extension_exports_only_its_entry_point(tree):
    for file in tree.extensions():
        defined = {name for _, section, name in symbols(file) if section not in ("UND", "ABS")}
        public = {name for name in defined if not name.startswith("pctl_")}
        assert public == {"PyInit_" + file.name.removesuffix(".abi3.so")}


def test_no_symbol_can_meet_one_of_the_hosts(tree):
    # The stub takes the place of `exit` on purpose, and has a test of its own.
    files = [file for file in tree.binaries() if file != tree.stub]
    rows = [row for row in symbols(*files) if row[1] != "ABS"]
    pythons = {row for row in symbols(*tree.extensions()) if row[2].startswith(("Py", "_Py"))}
    plain = {row for row in rows if not row[2].startswith(("pctl_", "profctl_"))} - pythons
    # NCCL looks these up in its profiler plugin.
    plugin = {"ncclProfiler_v4", "ncclProfiler_v5"}
    assert {name for _, section, name in plain if section != "UND"} == plugin
    plain = {row for row in plain if row[2] not in plugin}

    # References are to glibc and libgcc_s, or are the hooks in every program's start-up code.
    unversioned = {name for _, _, name in plain if not re.search("@(GLIBC|GCC)_", name)}
    glibc = [ctypes.CDLL(name) for name in ["libc.so.6", "libm.so.6", "libpthread.so.0"]]
    assert {name for name in unversioned if not any(has(part, name) for part in glibc)} <= {
        "__gmon_start__",
        "_ITM_deregisterTMCloneTable",
        "_ITM_registerTMCloneTable",
    }
    # The bundle allocates with an operator new and delete of its own.
    assert {name.partition("@")[0] for _, _, name in rows} >= {"pctl__Znwm", "pctl__ZdlPv"}


def test_has_every_public_header(tree):
    def headers(folder):
        return {path.relative_to(folder): path.read_text() for path in folder.rglob("*.h")}

    assert headers(tree.prefix / "include") == headers(CHECKOUT / "agent/include") != {}


def test_has_the_whole_python_package(tree):
    def files(folder):
        paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {str(path.relative_to(folder)): path for path in paths if path.is_file()}

    expected = files(CHECKOUT / "python/profctl") | {
        "_pytorch/callback/profctl/c_api.h": CHECKOUT / "agent/include/profctl/c_api.h",
        "_pytorch/callback/agent/bridge/bridge.h": CHECKOUT / "agent/bridge/bridge.h",
    }
    found = files(tree.package)
    assert found.keys() == expected.keys() | {file.name for file in tree.extensions()}
    assert found.keys() >= {"__init__.py", "py.typed", "_boot/sitecustomize.py"}
    assert [n for n, path in expected.items() if found[n].read_bytes() != path.read_bytes()] == []


@pytest.mark.parametrize(
    ("package", "phrase"),
    [
        ("cli11", "Redistribution and use"),
        ("libabseil", "Apache License"),
        ("libgrpc", "Apache License"),
        ("libprotobuf", "Redistribution and use"),
        ("libstdcxx", "GCC RUNTIME LIBRARY EXCEPTION"),
        ("libstdcxx", "GNU GENERAL PUBLIC LICENSE"),
        ("openssl", "Apache License"),
        ("zstd", "Redistribution and use"),
    ],
)
def test_has_licence_texts(tree, package, phrase):
    texts = (tree.prefix / "share/licenses/profctl").glob(f"{package}-*/*")
    assert any(phrase in path.read_text() for path in texts)


def test_has_each_shell_s_completion(tree):
    for shell, place in {
        "bash": "bash-completion/completions/profctl",
        "zsh": "zsh/site-functions/_profctl",
        "fish": "fish/vendor_completions.d/profctl.fish",
    }.items():
        text = (tree.prefix / "share" / place).read_text()
        assert text.strip() == run(tree.prefix / "bin/profctl", "completion", shell).strip()
        assert "hostfile" in text
