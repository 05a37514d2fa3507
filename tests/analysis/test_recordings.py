"""The verdict on captures of a real two-rank NCCL job, whose true answers are known.

The job is a GPT under DDP, with PyTorch 2.11 and NCCL 2.28.9 on one H100. Its healthy step takes
17.9 ms, and a true price is the step time less that. The files are of format version 1, and have no
wait events. `default` ones have no GPU time, and `gpu` ones were taken with --gpu.
"""

from pathlib import Path

import pytest

RECORDINGS = Path(__file__).with_name("recordings")
MS = 1_000_000


def summary_of(lab, name):
    return lab.run("summary", "--json", RECORDINGS / f"ddp_{name}.pctl").json


@pytest.mark.parametrize(
    ("name", "where", "cause", "cost_ms"),
    [
        ("slow_loader.default", "DataLoader", "blocked", 39),
        ("slow_gpu.gpu", "spin_kernel", "compute", 29),
        ("slow_gpu_no_sync.gpu", "spin_kernel", "compute", 29),
    ],
)
def test_the_slow_rank_alone_is_named_with_its_price(lab, name, where, cause, cost_ms):
    (finding,) = summary_of(lab, name)["findings"]
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("straggler", [1], cause)
    assert where in finding["where"]
    assert finding["cost_ns_per_step"] == pytest.approx(cost_ms * MS, rel=0.1)


@pytest.mark.parametrize("name", ["slow_gpu.default", "slow_gpu_no_sync.default"])
def test_a_slow_gpu_that_the_capture_does_not_show_is_undecided(lab, name):
    summary = summary_of(lab, name)
    assert (summary["verdict"]["status"], summary["findings"]) == ("undecided", [])
    assert "--gpu" in summary["verdict"]["caveats"][0]


def test_ranks_that_share_a_gpu_are_healthy(lab):
    assert summary_of(lab, "healthy.gpu")["verdict"]["status"] == "healthy"


def test_the_rank_that_sleeps_is_named_in_a_hang(lab):
    (finding,) = summary_of(lab, "hang")["findings"]
    assert (finding["ranks"], finding["hang"]["waiting_ranks"]) == ([1], [0, 2])
