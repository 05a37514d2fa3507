"""The C++ and the Python that the docs show, against the installed tree."""

import json
from pathlib import Path

import pytest

from docs.desk import require
from docs.pages import block

PRELUDE = f'#include "{Path(__file__).with_name("prelude.h")}"\n'
FRAGMENTS = [
    "cpp-api.md#serving",
    "cpp-api.md#recording",
    "cpp-api.md#per-op-detail",
    "cpp-api.md#domains",
]
READERS_FUNCTIONS = """
import profctl
batches = [[1, 2], [3]]
def forward(batch): pass
def all_reduce(): pass
@profctl.span
def train(): pass
"""


@pytest.fixture
def python(desk, package_env):
    """Runs a script, and returns what it printed."""

    def run(script):
        desk.write("script.py", READERS_FUNCTIONS + script)
        return desk.shell(**package_env).run("python -W error script.py")

    return run


def source(name):
    """With this, the compiler's messages name the page."""
    return f'#line {block(name).line} "{block(name).page}"\n{block(name).text}'


def test_a_cpp_job(desk):
    require("c++", "pkg-config")
    desk.write("app.cc", PRELUDE + source("cpp.md#mark-the-code"))
    shell = desk.shell()
    assert "Complete capture: 1 of 1 worker" in shell.follow("cpp.md#build-and-capture")
    printed = shell.run("profctl capture -w localhost --num-steps 2 --timeout 30 --allow-partial")
    assert {"forward", "all_reduce"} <= set(printed.split())


def test_cpp_fragments_inside_a_profile(desk):
    require("c++", "pkg-config")
    fragments = "".join(f"{{\n{source(name)}}}\n" for name in FRAGMENTS)
    profile = source("cpp-api.md#profiling-without-a-server")
    main = profile.replace("Train();\n", f"Train();\n{fragments}")
    desk.write("app.cc", f"{PRELUDE}int main() {{\n{main}}}\n")
    shell = desk.shell(PKG_CONFIG_PATH=".local/lib/pkgconfig")
    shell.run("c++ -std=c++17 -Wall -Werror app.cc $(pkg-config --cflags --libs profctl) -o app")
    ran = shell.type("./app")
    assert (ran.code, ran.err) == (0, "")
    events = json.loads((desk.folder / "run.json").read_text())["traceEvents"]
    names = {"train", "matmul", "request", "fetch", "loader::queued"}
    assert names <= {event["name"] for event in events}
    assert "matmul" in ran.out


def test_marks_in_python(python):
    before = "profctl.set_config(filename='run.pctl'); profctl.set_state('run')\n"
    after = "profctl.dump(); print(*(op['name'] for op in profctl.load('run.pctl').summary['ops']))"
    printed = python(before + block("python-api.md#python-api").text + after)
    assert {"step", "forward", "all_reduce"} <= set(printed.split())


def test_a_profile_in_python(desk, python):
    assert "train" in python(block("python-api.md#profiling-without-a-server").text)
    assert "train" in desk.shell().run("profctl summary run.pctl")


def test_the_totals_have_the_fields_that_are_shown(python):
    shown = json.loads(block("cpp-api.md#totals").text)
    printed = python(
        "profctl.set_config(filename='run.pctl', aggregate_stats=True); profctl.set_state('run')\n"
        "with profctl.span('fetch', domain='loader'): pass\n"
        "print(profctl.dumps(format='json'))"
    )
    totals = json.loads(printed)
    assert (totals.keys(), totals["Unit"]) == (shown.keys(), shown["Unit"])
    assert totals["Time"]["loader"]["fetch"].keys() == shown["Time"]["loader"]["fetch"].keys()
