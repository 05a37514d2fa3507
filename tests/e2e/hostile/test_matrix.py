"""Hostile hosts, drawn from seeds, behave with profctl as they do without.

PROFCTL_TEST_SEEDS=FIRST+COUNT chooses other seeds.
"""

import os

import pytest

from e2e.hostile import scenarios
from e2e.hostile.comparison import assert_unharmed


def chosen_seeds():
    text = os.environ.get("PROFCTL_TEST_SEEDS", f"0+{scenarios.COVERING_SEEDS}")
    first, _, count = text.partition("+")
    return range(int(first), int(first) + int(count or 1))


@pytest.mark.parametrize("seed", chosen_seeds())
def test_a_hostile_host_behaves_as_it_does_bare(lab, seed):
    scenario = scenarios.from_seed(seed)
    # pytest shows this with a failure.
    print(f"Seed {seed}: {scenario}")
    print(f"To replay: PROFCTL_TEST_SEEDS={seed} PYTEST_ADDOPTS='-k test_matrix' ./dev test")
    assert_unharmed(lab, scenario)


@pytest.mark.parametrize("choices", [scenarios.ACTS, scenarios.EXITS, scenarios.CONFINEMENTS])
def test_the_usual_seeds_have_each_behaviour_in_each_mode(choices):
    modes = len(scenarios.MODES)
    seeds = range(scenarios.COVERING_SEEDS)
    dealt = {(seed % modes, scenarios.deal(choices, seed)) for seed in seeds}
    assert len(dealt) == modes * len(choices)
