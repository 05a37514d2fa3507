"""Real Kineto traces, which are kept outside the project."""

from pathlib import Path

import pytest

from harness import read_events

SAMPLES = Path(__file__).resolve().parents[4] / "shared/samples"

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/samples is absent")


def load(lab, *names):
    paths = [SAMPLES / f"{name}.json.gz" for name in names]
    result = lab.run("import", *paths, "-o", lab.output, "--json")
    assert result.code == 0, result.err
    return result


@pytest.mark.parametrize(
    ("name", "spans", "steps", "kernels", "kernel_ns"),
    [
        ("hta_gpu_rank0", 4811, 2, 1154, 606_519_000),
        ("hta_gpu_rank1", 4676, 2, 1104, 651_026_000),
        ("hta_alexnet", 868, 0, 79, 10_692_000),
        ("hta_rocm", 113, 2, 14, 110_881),
        ("hta_old_categories", 13, 0, 4, 30_000),
        ("kineto_ddp_rank0", 701, 4, 0, 0),
        ("kineto_ddp_rank1", 701, 4, 0, 0),
    ],
)
def test_counts(lab, name, spans, steps, kernels, kernel_ns):
    result = load(lab, name)
    assert (result.column("spans"), result.column("steps")) == ([spans], [steps])
    times = [e.end_ns - e.start_ns for e in read_events(lab) if e.kind == "gpu_kernel"]
    assert (len(times), sum(times)) == (kernels, kernel_ns)


def test_the_ddp_pair_blames_the_rank_that_sleeps(lab):
    result = load(lab, "kineto_ddp_rank1", "kineto_ddp_rank0")
    finding = result.json["findings"][0]
    assert (finding["kind"], finding["ranks"], finding["where"]) == ("straggler", [1], "load_batch")
    assert result.counts["aten::addmm"] == 16
    events = read_events(lab)
    assert sum(event.kind == "allocation" for event in events) == 2 * 236
    assert [e.every("input") for e in events if e.kind == "collective"] == [["float32[9610]"]] * 8


def test_nccl_kernels_leave_the_gpu_pair_where_their_clocks_agree(lab):
    result = load(lab, "hta_gpu_rank0", "hta_gpu_rank1")
    assert [clock["aligned_by"] for clock in result.column("clock")] == ["collectives"] * 2
    starts = {e.rank: e.start_ns for e in read_events(lab) if e.args.get("step") == 551}
    assert starts["1"] - starts["0"] == 192_000
