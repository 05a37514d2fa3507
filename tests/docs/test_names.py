"""Every command, flag, variable and Python name in the docs exists, in blocks and in sentences."""

import functools
import os
import re
import subprocess
import sys

import pytest

from docs.pages import BLOCKS, CHECKOUT, PAGES, code_of

FLAG = r"(?<![\w-])(--[a-z][\w-]*|-[a-z]\b)"
# A subcommand, and its words up to those of another program.
CALL = re.compile(r"(?<![\w/.=-])profctl +([a-z]+)\b(.*?)(?= -- | \| |\$\(|<\(|$)", re.M)
DEV_CALL = re.compile(r"\./dev ([a-z]+)\b(.*?)(?= &&|\)|$)")
# Flags that a sentence gives without their program, where that is not profctl.
OTHERS_FLAGS = {"--nvcc", "--cupti", "--temporary-build", "--cap-add"}
# Those of bench.diagnosis.
OTHERS_FLAGS |= {"--seed", "--jobs", "--trials", "--advice", "--flaws", "--keep", "--rescore"}

CODE = [code for page in PAGES for code in code_of(page)]


@functools.cache
def help_of(*words):
    done = subprocess.run([*words, "--help"], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def flags_in(text):
    return set(re.findall(FLAG, text))


@pytest.fixture
def flags(installed):
    """Each subcommand's."""
    listing = help_of(installed.command).partition("SUBCOMMANDS:")[2]
    names = re.findall(r"^  ([a-z]+) ", listing, re.M)
    assert "capture" in names
    return {name: flags_in(help_of(installed.command, name)) for name in names}


def test_subcommands_and_flags(flags):
    known = OTHERS_FLAGS.union(*flags.values())
    for code in CODE:
        for name, words in CALL.findall(code):
            assert name in flags, code
            assert flags_in(words) <= flags[name], code
        first = code.partition(" ")[0]
        if first in flags and not re.match(r"export \w+=", code):
            assert flags_in(code) <= flags[first], code
        elif first.startswith("--") and len(code.split()) <= 2:
            assert flags_in(code) <= known, code


def test_the_docs_have_every_subcommand_and_flag(flags):
    code = "\n".join(CODE)
    assert set(flags) == {name for name, _ in CALL.findall(code)}
    assert set().union(*flags.values()) - flags_in(code) <= {"-h", "--help"}


def test_dev():
    usage = dict(re.findall(r"^  ([a-z]+) (.*)", help_of(CHECKOUT / "dev"), re.M))
    for code in CODE:
        for name, words in DEV_CALL.findall(code):
            assert name in usage, code
            if name != "bazel":
                assert flags_in(words) <= flags_in(usage[name]) | OTHERS_FLAGS, code


def test_the_gpu_check():
    code = code_of(CHECKOUT / "docs/guides/gpu.md")
    (call,) = (line for line in code if line.startswith("python3 tools/gpu_check.py"))
    known = flags_in(help_of(sys.executable, CHECKOUT / "tools/gpu_check.py"))
    assert flags_in(call) | {"--nvcc", "--cupti"} <= known


def test_variables_and_macros():
    skipped = ["--exclude=*.md", "--exclude-dir=.git", "--exclude-dir=docs"]
    grep = ["grep", "-rIoh", *skipped, r"PROFCTL_\w*", CHECKOUT]
    known = set(subprocess.check_output(grep, text=True).split())
    product = subprocess.check_output(
        [*grep, "--exclude-dir=tests", "--exclude-dir=bench"], text=True
    )
    known = {name for name in known if name.startswith(("PROFCTL_TEST_", "PROFCTL_BENCH_"))}
    known |= set(product.split())
    for name in set(re.findall(r"PROFCTL_\w*", "".join(page.read_text() for page in PAGES))):
        is_prefix = name.endswith("_") and any(word.startswith(name) for word in known)
        assert name in known or is_prefix


def test_python_names(package_env):
    code = "\n".join(CODE)
    names = set(re.findall(r"(?<![\w/.-])profctl(?:\.ray)?\.[A-Za-z_]+\b(?![./])", code))
    names -= {"profctl.h", "profctl.pc"}
    assert "profctl.ray.workers" in names
    script = "\n".join(["import profctl.ray", *names])
    subprocess.run([sys.executable, "-c", script], env=os.environ | package_env, check=True)


def test_blocks_are_well_formed():
    for block in BLOCKS.values():
        if block.language == "sh":
            assert list(block.commands())
        elif block.language == "python":
            compile(block.text, block.name, "exec")
