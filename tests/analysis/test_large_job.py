"""The summary of a job with more workers than a screen has lines."""

import re
import subprocess

import pytest

SCREEN_LINES = 50


def summarize(lab, ranks, *flags):
    plan = ["--ranks", str(ranks), "--steps", "12", "--fault", "blocked", "--size", "0.5"]
    command = [lab.bin / "tests/support/generate_capture", *plan, "--culprits", str(ranks - 7)]
    subprocess.run([*command, "-o", lab.output], check=True, capture_output=True)
    text = lab.run("summary", lab.output, *flags).out
    return text, [int(rank) for rank in re.findall(r"^ *(\d+)  \S+ +ok ", text, re.M)]


def test_it_stays_one_screen_long_and_lists_the_culprit(lab):
    text, ranks = summarize(lab, 300)
    assert len(text.splitlines()) <= SCREEN_LINES
    assert (len(ranks), 293 in ranks) == (8, True)
    assert "and 292 more (292 ok, step p50 " in text
    assert "Finding: rank 293 " in text
    assert len(lab.run("summary", lab.output, "--json").json["workers"]) == 300


@pytest.mark.parametrize(("count", "flags"), [(16, []), (40, ["--top", 40])])
def test_every_worker_is_listed_where_they_fit(lab, count, flags):
    text, ranks = summarize(lab, count, *flags)
    assert ranks == list(range(count))
    assert " ok, step p50 " not in text
