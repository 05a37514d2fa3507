"""Programs outside the checkout build against the tree, serve, and are captured."""

import shutil

import pytest

from install.tree import (
    STRICT,
    WORKER_SPANS,
    Tree,
    attempt,
    run,
    serving,
    span_names,
    system_tool,
)


def configure(tree, folder, language, compiler, source, version=""):
    system_tool("make")
    return attempt(
        system_tool("cmake"),
        *["-S", tree.sources, "-B", folder],
        f"-DCMAKE_PREFIX_PATH={tree.prefix}",
        f"-DCMAKE_{language}_COMPILER={system_tool(compiler)}",
        f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}",
        *[f"-DLANGUAGE={language}", f"-DSOURCE={source}", f"-DVERSION={version}"],
    )


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_pkg_config(tree, tmp_path, compiler):
    with serving(tree.build(compiler, "worker.cc", tmp_path / "worker")) as worker:
        assert tree.library in worker.mapped_files()
        assert span_names(tree.capture(worker, tmp_path)) >= WORKER_SPANS


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c99(tree, tmp_path, compiler):
    with serving(tree.build(compiler, "c_worker.c", tmp_path / "worker")) as worker:
        summary = tree.capture(worker, tmp_path)
    assert "from_c" in span_names(summary)
    assert summary["workers"][0]["rank"] == 3
    assert summary["workers"][0]["steps"] > 0


@pytest.mark.parametrize(
    ("language", "compiler", "source", "spans"),
    [
        ("CXX", "g++", "worker.cc", WORKER_SPANS),
        ("CXX", "clang++", "worker.cc", WORKER_SPANS),
        ("C", "gcc", "c_worker.c", {"from_c"}),
    ],
    ids=["g++", "clang++", "gcc"],
)
def test_cmake(tree, tmp_path, language, compiler, source, spans):
    configured = configure(tree, tmp_path, language, compiler, source)
    assert configured.returncode == 0, configured.stderr
    run("cmake", "--build", tmp_path)
    with serving(tmp_path / "worker") as worker:
        assert tree.library in worker.mapped_files()
        assert span_names(tree.capture(worker, tmp_path)) >= spans


def test_every_part_states_the_same_version(tree, tmp_path):
    (version,) = tree.pkg_config("--modversion", "profctl")
    assert version in run(tree.command, "--version").split()

    def found(request):
        return configure(tree, tmp_path, "C", "gcc", "c_worker.c", request).returncode == 0

    major, minor, _ = map(int, version.split("."))
    assert found(f"{version};EXACT")
    assert found(f"{major}.{minor}")
    assert found(f"0.0...{version}")
    assert not found(f"0.0...<{version}")
    assert not found(f"{major}.{minor + 1}")
    assert not found("0.0")


def test_tree_in_a_folder_with_spaces(tree, tmp_path):
    spaced = Tree(shutil.copytree(tree.prefix, tmp_path / "my tools"), tree.sources)
    with serving(spaced.build("gcc", "c_worker.c", tmp_path / "worker")) as worker:
        assert spaced.library in worker.mapped_files()
        assert "from_c" in span_names(spaced.capture(worker, tmp_path))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_disabled_needs_no_library_and_evaluates_nothing(tree, tmp_path, compiler):
    flags = ["-O0", "-DPROFCTL_DISABLE", *STRICT, *tree.pkg_config("--cflags", "profctl")]
    program = tree.compile(compiler, "disabled.cc", tmp_path / "disabled", *flags)
    evaluated, error = run(program).splitlines()
    assert evaluated == "0"
    assert "PROFCTL_DISABLE" in error
