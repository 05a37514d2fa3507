"""The installed command finds its stub and its agent, wherever the tree is."""

import json
import shutil

import pytest

from install.tree import STRICT, Tree, run, system_tool


@pytest.mark.parametrize("folder", ["tools", "my tools"])
def test_run(tree, tmp_path, folder):
    moved = Tree(shutil.copytree(tree.prefix, tmp_path / folder), tree.sources)
    output = tmp_path / "run.pctl"
    command = [system_tool("cat"), "/proc/self/maps"]
    maps = run(moved.command, "run", "-o", output, "--", *command, PROFCTL_LISTEN="127.0.0.1:0")
    assert str(moved.stub) in maps
    assert str(moved.library) in maps
    # So short a run may have no events.
    summary = run(moved.command, "summary", "--json", "--allow-partial", output)
    (worker,) = json.loads(summary)["workers"]
    assert (worker["status"], worker["address"]) == ("ok", f"cat[{worker['pid']}]")


def test_a_process_that_does_not_match_gets_only_the_stub(tree):
    maps = run(tree.command, "run", "--match", "other", "--", system_tool("cat"), "/proc/self/maps")
    ours = {row[row.index("/") :] for row in maps.splitlines() if str(tree.prefix) in row}
    assert ours == {str(tree.stub)}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_program_profiles_itself(tree, tmp_path, compiler):
    program = tree.build(compiler, "own_profile.cc", tmp_path / "program")
    assert "fetch" in run(program, cwd=tmp_path)
    events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    assert {e["name"] for e in events if e.get("cat") == "loader"} == {
        "fetch",
        "batch",
        "loader::queued",
        "epoch",
    }


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_controls_compile_out(tree, tmp_path, compiler):
    flags = ["-O0", "-DPROFCTL_DISABLE", *STRICT, *tree.pkg_config("--cflags", "profctl")]
    program = tree.compile(compiler, "own_profile.cc", tmp_path / "program", *flags)
    assert "PROFCTL_DISABLE" in run(program, cwd=tmp_path)
    assert not (tmp_path / "profile.json").exists()
