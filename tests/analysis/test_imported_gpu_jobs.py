"""The verdict on imported traces of GPU jobs."""

import pytest

from support.kineto_jobs import write_data_parallel, write_pipeline

VARIANTS = {
    "plain": {},
    "one_rank_overlaps": {"overlapped": [0]},
    "all_overlap": {"overlapped": range(4)},
    "second_early": {"second_at": -21_015},
    "second_just_before_the_end": {"second_at": -10},
    "second_after": {"second_at": 5},
    "custom_all_reduce": {"kernel": "void vllm::cross_device_reduce_2stage<half, 4>()"},
    "experts": {"kernel": "void deep_ep::internode::combine<8>()"},
    "late_starts": {"late_starts": True},
}


def findings(lab, folder):
    return lab.run("import", folder, "-o", lab.output, "--json").json["findings"]


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_the_slow_rank_is_named_with_its_price(lab, variant):
    write_data_parallel(lab.folder / "traces", **variant)
    (finding,) = findings(lab, lab.folder / "traces")
    assert (finding["ranks"], finding["where"]) == ([2], "gemm")
    assert finding["cost_ns_per_step"] == pytest.approx(10_000_000, rel=0.01)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("kind", "slow", "factor"), [("straggler", [0], 2), ("unbalanced_stage", [6, 7], 1.6)]
)
def test_a_pipeline_s_price_is_what_its_step_loses(lab, paired, kind, slow, factor):
    healthy_us = write_pipeline(lab.folder / "healthy", paired)
    assert findings(lab, lab.folder / "healthy") == []
    slow_us = write_pipeline(lab.folder / "slow", paired, slow, factor)
    (finding,) = findings(lab, lab.folder / "slow")
    assert (finding["kind"], finding["ranks"]) == (kind, slow)
    assert finding["cost_ns_per_step"] == pytest.approx(1000 * (slow_us - healthy_us), rel=0.03)
