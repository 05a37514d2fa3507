"""The command `./dev install` itself."""

import os
import shutil
import subprocess
import sys

from install.tree import CHECKOUT, Tree, run, serving, span_names


def install(prefix, cwd):
    command = [CHECKOUT / "dev", "install", prefix]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)


def test_over_an_older_tree_that_is_in_use(tree, tmp_path):
    old = Tree(shutil.copytree(tree.prefix, tmp_path / "my prefix"), tree.sources)
    for file in old.binaries():  # Different bytes, which still load.
        with file.open("ab") as stream:
            stream.write(b"older")
    leftover = old.prefix / "lib/profctl/libpctl_dropped.so.1"
    neighbour = old.prefix / "lib/libother.so"
    leftover.touch()
    neighbour.touch()
    dropped_package = old.package / "_dropped"
    (dropped_package / "__pycache__").mkdir(parents=True)
    (dropped_package / "__init__.py").touch()
    run(sys.executable, "-c", "import profctl._dropped", PYTHONPATH=old.package.parent)
    assert list(old.package.glob("__pycache__/*.pyc"))

    program = old.build("gcc", "c_worker.c", tmp_path / "worker")
    with serving(program) as worker, old.library.open("rb") as mapped:
        result = install("my prefix", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert "from_c" in span_names(old.capture(worker, tmp_path))
        assert mapped.read().endswith(b"older")

    assert not any(file.read_bytes().endswith(b"older") for file in old.binaries())
    assert not leftover.exists()
    assert not dropped_package.exists()
    assert not list(old.package.rglob("__pycache__"))
    assert neighbour.exists()


def test_unwritable_prefix_is_refused_before_the_build(tmp_path):
    (tmp_path / "prefix").mkdir()
    (tmp_path / "prefix/bin").write_text("a file where a folder must go")
    result = install("prefix", cwd=tmp_path)
    assert result.returncode == 1
    (message,) = result.stderr.splitlines()  # Bazel has said nothing.
    assert f"{tmp_path}/prefix/bin: Not a directory" in message
    assert "Choose a PREFIX" in message
    assert os.listdir(tmp_path / "prefix") == ["bin"]
