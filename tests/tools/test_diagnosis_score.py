"""What `./dev bench diagnosis` counts as a right answer, and the faults that it draws."""

import json

import pytest

from bench.diagnosis import score
from bench.diagnosis.jobs import JOBS
from bench.diagnosis.plan import Fault, faults_of
from bench.diagnosis.trial import Answer, Trial, Truth
from harness import Result

MS = 1e6
ONE = Fault("sleep", "sleep", [1], "forward", 0.5)
MOST = Fault("majority", "sleep", [0, 1, 3], "dataset", 0.5)
TURNS = Fault("rotating", "work", [3, 0, 1], "between", 0.5, 3)


def finding(ranks, cost_ms=20, kind="straggler"):
    return {"kind": kind, "ranks": ranks, "cost_ns_per_step": cost_ms * MS, "message": "Slow."}


def trial(fault, *findings, price_ms=20, status="healthy"):
    verdict = {"status": "slow" if findings else status, "caveats": []}
    said = Result(0, json.dumps({"verdict": verdict, "findings": findings}), "")
    truth = Truth("ddp", 1, fault, (40 + price_ms) * MS, [38 * MS, 42 * MS])
    return Trial("name", truth, Answer.of(said), Answer("healthy", None, []))


@pytest.mark.parametrize(
    ("case", "remark"),
    [
        (trial(ONE, finding([1]), finding([2])), ""),
        (trial(ONE, finding([2]), finding([1])), "innocent rank"),
        (trial(ONE, finding([1, 2])), "innocent rank"),
        (trial(ONE), "not found"),
        (trial(ONE, status="undecided"), "not found"),
        (trial(ONE, finding([1], 22.9)), ""),
        (trial(ONE, finding([1], 23.1)), "wrong price"),
        (trial(ONE, finding([1], 16.9)), "wrong price"),
        (trial(MOST, finding([3, 1, 0])), ""),
        (trial(MOST, finding([0, 1])), "wrong ranks or kind"),
        (trial(TURNS, finding([0, 3], kind="rotating_straggler")), ""),
        (trial(TURNS, finding([0, 1, 3])), "wrong ranks or kind"),
        (trial(TURNS, finding([], kind="rotating_straggler")), "wrong ranks or kind"),
        (trial(TURNS, finding([0, 2], kind="rotating_straggler")), "innocent rank"),
        (trial(ONE, price_ms=4.1), "not found"),
        (trial(ONE, price_ms=3.9), "left out, too cheap"),
        (trial(ONE, finding([1], 3.9), price_ms=3.9), "left out, too cheap"),
        (trial(ONE, finding([2]), price_ms=3.9), "innocent rank"),
        (trial(None), ""),
        (trial(None, finding([1])), "false alarm"),
    ],
)
def test_each_answer_is_judged_strictly(case, remark):
    assert score.remark(case).partition("\n")[0].removeprefix("name: ") == remark


def test_the_rows_count_every_capture():
    failed = Trial("name", trial(ONE).truth, *[Answer.of(Result(1, "", "refused"))] * 2)
    trials = [trial(ONE, finding([1])), trial(ONE, finding([1], 30)), trial(MOST, finding([2]))]
    trials += [failed, trial(ONE, finding([0]), price_ms=1), trial(None), trial(None, finding([1]))]
    rows = list(score.rows(trials))
    assert {row.what.strip(): row.value for row in rows} == {
        "captures with a fault": 4,
        "captures with none": 2,
        "captures that gave no summary": 1,
        "the right ranks first": 50,
        "the right ranks, and the price within 15%": 25,
        "an innocent rank first": 2,
        "a finding on a healthy job": 50,
        "right ranks first, job ddp": 50,
        "right ranks first, fault majority": 0,
        "right ranks first, fault sleep": pytest.approx(200 / 3),
    }
    assert all(row.missed for row in rows if row.target is not None)


@pytest.mark.parametrize("fault", [None, TURNS])
def test_a_kept_truth_reads_back(tmp_path, fault):
    truth = trial(fault).truth
    truth.save(tmp_path / "truth.json")
    assert Truth.load(tmp_path / "truth.json") == truth


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_seed_fixes_the_faults_and_only_a_rotation_strikes_every_rank(job):
    faults = faults_of(job, 7, 60)
    assert faults[:5] == faults_of(job, 7, 5) != faults_of(job, 8, 5)
    assert all(
        set(each.ranks) < set(range(job.ranks)) for each in faults if each.kind != "rotating"
    )


def test_diagnose_is_scored_by_its_own_answers():
    found = trial(ONE, finding([1]))
    both = Trial("name", found.truth, found.answer, found.answer)
    assert next(score.diagnose_rows([found, both])).value == 50
