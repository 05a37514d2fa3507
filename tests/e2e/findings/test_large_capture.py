"""The summary of a capture that is far larger than the memory that it may use."""

import pytest

from harness.large_capture import generate, summarize


@pytest.mark.slow
@pytest.mark.usefixtures("plain_memory")
def test_100_million_spans_are_judged_in_under_256_mib(lab):
    try:
        generate(lab, lab.output, ranks=64, spans=100_000_000)
        cost = summarize(lab, lab.output)
    finally:
        lab.output.unlink(missing_ok=True)  # pytest would keep it.
    assert cost.spans >= 100_000_000
    assert cost.is_whole
    assert cost.blames_straggler
    assert cost.peak_mib < 256
