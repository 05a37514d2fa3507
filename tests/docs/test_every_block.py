"""Each block of code in the docs is named by a test, or is listed here with the reason."""

import re

from docs.pages import BLOCKS, CHECKOUT

TESTS = {*CHECKOUT.glob("tests/docs/test_*.py"), *CHECKOUT.glob("tests/*/test_docs.py")}

# test_names.py still checks the flags and names in these.
NOT_RUN = {
    "README.md#profctl": "it runs these tests; tests/e2e has the demo, tests/install the install",
    "deploy.md#the-image": "it needs a container engine; tests/cluster runs what the image would",
    "deploy.md#the-image 2": "it needs a container engine",
    "deploy.md#kubernetes": "it needs a cluster; tests/cluster applies these manifests",
    "deploy.md#slurm": "it needs Slurm; tests/cluster submits this script",
    "development.md#tests": "it runs these tests",
    "development.md#fuzzing": "it takes ten minutes; the unit tests run the fuzzer",
    "development.md#the-reports-page": "it runs these tests",
    "development.md#the-wheel": "it runs Bazel; tests/install installs the wheel and a git URL",
    "faults.md#the-soak": "it is a benchmark of 30 minutes",
    "gpu.md#checking-it-on-a-gpu": "it needs a GPU; tests/tools runs the script without one",
    "python.md#the-python-package": "it runs Bazel; tests/install installs the wheel and a git URL",
    "ray.md#ray": "it needs Ray; tests/cluster makes the same calls",
    "ray.md#from-a-shell": "it needs Ray; tests/cluster runs the same script",
    "ray.md#more-than-one-node": "it needs Ray on several nodes",
}


def test_every_block_is_run_or_has_a_reason():
    sources = "".join(test.read_text() for test in TESTS if test.name != "test_every_block.py")
    run = set(re.findall(r'"([\w-]+\.md#[\w-]+(?: \d+)?)"', sources))
    assert set(BLOCKS) - run - set(NOT_RUN) == set(), "run these in a test, or add them to NOT_RUN"
    assert (run | set(NOT_RUN)) - set(BLOCKS) == set(), "the docs no longer have these"
    assert run & set(NOT_RUN) == set()
