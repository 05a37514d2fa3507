"""How far ops and collectives are from their limits, in recordings of real jobs on an H100."""

import gzip
import json
from pathlib import Path

import pytest

RECORDINGS = Path(__file__).with_name("recordings")


def imported(lab, path):
    return lab.run("import", path, "-o", lab.output, "--json").json


def kernel_us(trace, op, dims):
    """The ops' count and their kernels' time, by Kineto's own links, which profctl does not use."""
    events = [each for each in trace["traceEvents"] if "External id" in each.get("args", {})]
    ids = {
        each["args"]["External id"]
        for each in events
        if each["name"] == op and each["args"]["Input Dims"] == dims
    }
    own = [e for e in events if e["cat"].startswith(("kernel", "gpu_mem"))]
    own = [e for e in own if e["args"]["External id"] in ids]
    return len({e["args"]["External id"] for e in own}), sum(e["dur"] for e in own)


@pytest.mark.parametrize(
    ("name", "dtype", "peak"), [("gpu_bound", "bfloat16", 989e12), ("fp32", "float32", 67e12)]
)
def test_a_product_is_rated_by_its_kernels_against_the_peak_of_its_type(lab, name, dtype, peak):
    path = RECORDINGS / f"{name}.kineto.json.gz"
    m, k, n = 16384, 3072, 1024
    summary = imported(lab, path)
    shapes = [f"{dtype}[{m},{k}]", f"{dtype}[{k},{n}]"]
    (row,) = [each for each in summary["rates"] if each["shapes"] == shapes]
    count, us = kernel_us(
        json.loads(gzip.decompress(path.read_bytes())), "aten::mm", [[m, k], [k, n]]
    )
    seconds = us / count / 1e6
    assert (row["count"], row["peak_flops_per_second"], row["bound"]) == (count, peak, "compute")
    assert row["flops_per_second"] == pytest.approx(2 * m * k * n / seconds, rel=0.001)
    size = 2 if dtype == "bfloat16" else 4
    assert row["bytes_per_second"] == pytest.approx(
        size * (m * k + k * n + m * n) / seconds, rel=0.001
    )
    assert all(0.1 < each["share_of_limit"] < 1 for each in summary["rates"])
    assert "H100 80GB HBM3 peaks at" in lab.run("summary", lab.output, "--tables").out


def test_causal_attention_counts_half(lab):
    rates = imported(lab, RECORDINGS / "gpu_bound.kineto.json.gz")["rates"]
    (row,) = [each for each in rates if each["op"].endswith("cudnn_attention")]
    flops = row["flops_per_second"] * row["total_ns"] / 1e9 / row["count"]
    assert flops == pytest.approx(4 * 16 * 16 * 1024 * 1024 * 64 / 2)


def test_an_unknown_gpu_has_rates_and_no_limit(lab):
    text = gzip.decompress((RECORDINGS / "gpu_bound.kineto.json.gz").read_bytes())
    (lab.folder / "trace.json").write_bytes(text.replace(b"80GB HBM3", b"80GB HBM3 MIG 1g.10gb"))
    rates = imported(lab, lab.folder / "trace.json")["rates"]
    assert {each["share_of_limit"] for each in rates} == {None}
    assert "MIG 1g.10gb in bfloat16 is unknown" in lab.run("summary", lab.output, "--tables").out


def test_bus_bandwidth_leaves_out_the_wait_for_a_late_rank(lab):
    def largest(name):
        rows = lab.run("summary", "--json", RECORDINGS / f"ddp_{name}.gpu.pctl").json["collectives"]
        return max(rows, key=lambda row: row["mean_bytes"])

    healthy, late = largest("healthy"), largest("slow_gpu")
    # For two members, an all-reduce's factor is 1.
    bytes_moved = healthy["mean_bytes"] * healthy["count"]
    assert healthy["bus_bytes_per_second"] == pytest.approx(
        bytes_moved * 1e9 / healthy["transfer_ns"]
    )
    assert 0.5 < late["bus_bytes_per_second"] / healthy["bus_bytes_per_second"] < 2
