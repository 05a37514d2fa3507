"""Each block of code in the docs is named by a test, or is listed here with the reason."""

import re

from docs.pages import BLOCKS, CHECKOUT, PAGES

TESTS = {*CHECKOUT.glob("tests/docs/test_*.py"), *CHECKOUT.glob("tests/*/test_docs.py")}

# test_names.py still checks the flags and names in these.
NOT_RUN = {
    "README.md#build-and-test": "it runs these tests; tests/e2e and tests/install have the rest",
    "cluster.md#containers": "it needs a container engine; tests/cluster runs what the image would",
    "cluster.md#containers 2": "it needs a container engine",
    "cluster.md#kubernetes": "it needs a cluster; tests/cluster applies these manifests",
    "cluster.md#slurm": "it needs Slurm; tests/cluster submits this script",
    "cluster.md#ray": "it needs Ray; tests/cluster makes the same calls",
    "cluster.md#ray 2": "it needs Ray; tests/cluster runs the same script",
    "cluster.md#ray 3": "it needs Ray on several nodes",
    "gpu.md#check-your-hardware": "it needs a GPU; tests/tools runs the script without one",
    "pytorch.md#install": "it runs Bazel; tests/install installs the wheel and a git URL",
    "testing.md#tests": "it runs these tests",
    "testing.md#hostile-hosts": "it runs these tests",
    "testing.md#fuzzing": "it takes ten minutes; the unit tests run the fuzzer",
    "testing.md#the-wheel": "it runs Bazel; tests/install installs the wheel and a git URL",
}


def test_pages_have_distinct_file_names():
    """A block's name has no folder in it."""
    assert len({page.name for page in PAGES}) == len(PAGES)


def test_every_block_is_run_or_has_a_reason():
    sources = "".join(test.read_text() for test in TESTS if test.name != "test_every_block.py")
    run = set(re.findall(r'"([\w-]+\.md#[\w-]+(?: \d+)?)"', sources))
    assert set(BLOCKS) - run - set(NOT_RUN) == set(), "run these in a test, or add them to NOT_RUN"
    assert (run | set(NOT_RUN)) - set(BLOCKS) == set(), "the docs no longer have these"
    assert run & set(NOT_RUN) == set()
