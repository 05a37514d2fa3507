"""profctl diagnose, on live jobs."""

import pytest

from harness import wait_until
from harness.faults import blame
from harness.repeats import measured
from harness.watch import addresses, start_job, wait_for_steps

pytestmark = pytest.mark.serial

MS = 1_000_000
PLAIN = {"PROFCTL_FLIGHT_RECORDER": "0"}


def diagnose(lab, workers, *flags):
    return lab.run("diagnose", "--json", "--timeout", 30, "-w", addresses(workers), *flags)


def after_steps(lab, workers, count, *flags):
    wait_for_steps(lab, workers[0], count)
    return diagnose(lab, workers, *flags)


@pytest.fixture
def workers(lab):
    workers = start_job(lab, 3, **PLAIN)
    wait_for_steps(lab, workers[0], 100)
    return workers


def test_a_healthy_job_is_cleared_with_no_capture_and_no_file(lab, workers):
    def check(result):
        assert (result.code, result.json["verdict"]["status"]) == (0, "healthy"), result.out
        assert "has not slowed" in result.json["verdict"]["trend"]

    result = measured(lambda: after_steps(lab, workers, 100), check)
    assert (result.json["only_summaries"], result.json["file"]) == (True, None)
    assert sum(result.json["breakdown"].values()) == pytest.approx(
        result.json["verdict"]["mean_step_ns"], rel=0.01
    )
    assert not list(lab.folder.glob("*.pctl"))


def test_a_straggler_has_its_phase_cause_price_and_first_step(lab, workers):
    before = wait_for_steps(lab, workers[0], 0)
    workers[1].do("every 1 20 load_batch")
    after = wait_for_steps(lab, workers[0], 0)

    def check(result):
        assert blame(result) == ([1], "load_batch", "blocked")
        assert result.json["findings"][0]["cost_ns_per_step"] == pytest.approx(20 * MS, rel=0.15)

    (finding,) = measured(lambda: after_steps(lab, workers, 40), check).json["findings"]
    assert before - 1 <= finding["since"]["step"] <= after + 2
    assert f"since step {finding['since']['step']:,}" in finding["message"]


def test_a_fault_that_has_ended_is_no_longer_found(lab, workers):
    workers[1].do("every 1 20 load_batch")
    wait_for_steps(lab, workers[0], 20)
    workers[1].do("every 1 0 load_batch")

    def check(result):
        assert result.json["findings"] == []

    measured(lambda: after_steps(lab, workers, 30), check)


def test_a_job_that_slows_as_a_whole_is_compared_with_its_past(lab, workers):
    for worker in workers:
        worker.do("every 1 10 none")

    def check(result):
        (finding,) = result.json["findings"]
        assert (finding["kind"], finding["ranks"]) == ("slowdown", [])
        assert finding["cost_ns_per_step"] == pytest.approx(10 * MS, rel=0.2)

    measured(lambda: after_steps(lab, workers, 110, "-o", lab.output), check)
    assert lab.run("report", lab.output).code == 0


def test_a_hang_is_named_and_the_detail_says_where(lab, workers):
    workers[2].do("3600000")
    wait_until(lambda: diagnose(lab, workers).json["verdict"]["status"] == "hung", "it hangs")
    finding = diagnose(lab, workers, "--detail").json["findings"][0]
    assert (finding["ranks"], finding["hang"]["waiting_ranks"]) == ([2], [0, 1])
    assert "HoldUp" in finding["function"]


def test_a_saved_diagnosis_gives_the_same_verdict_and_can_be_compared(lab, workers):
    assert diagnose(lab, workers, "-o", "before.pctl").code == 0
    workers[1].do("every 1 20 load_batch")
    live = after_steps(lab, workers, 40, "-o", "after.pctl").json
    saved = lab.run("summary", "--json", "after.pctl").json
    for each in live["findings"] + saved["findings"]:
        del each["since"]["unix_ns"]
    assert (saved["findings"], saved["verdict"]) == (live["findings"], live["verdict"])
    assert lab.run("report", "after.pctl").code == 0
    assert "load_batch" in lab.run("diff", "before.pctl", "after.pctl").out
    assert lab.run("check", "after.pctl", "--baseline", "before.pctl").code == 4
    refused = lab.run("export", "after.pctl", "--format", "csv", "-o", "-")
    assert (refused.code, "only step summaries" in refused.err) == (1, True)


def test_the_detail_is_of_the_suspect_and_a_few_peers(lab):
    workers = start_job(lab, 10, **PLAIN)
    workers[7].do("every 1 30 load_batch")
    result = after_steps(lab, workers, 30, "--detail", "-o", "job.pctl")
    assert (result.code, blame(result)) == (0, ([7], "load_batch", "blocked")), result.err
    assert "Follow" in result.json["findings"][0]["function"]
    assert result.json["detail_file"] == "job.detail.pctl"
    ranks = lab.run("summary", "--json", "job.detail.pctl").column("rank")
    assert 7 in ranks
    assert len(ranks) == 5


def test_a_worker_that_is_gone_or_keeps_no_summaries_is_a_loss(lab, workers):
    without = lab.worker(3, PROFCTL_STEP_SUMMARIES="0")
    result = diagnose(lab, [*workers, without])
    assert (result.code, "PROFCTL_STEP_SUMMARIES is 0" in result.err) == (3, True)
    without.kill()
    assert diagnose(lab, [*workers, without], "--allow-partial").code == 0
    nothing = diagnose(lab, [without], "-o", lab.output)
    assert (nothing.code, nothing.json["complete"], lab.output.exists()) == (1, False, False)


def test_a_worker_with_no_steps_is_told_how_to_get_them(lab):
    result = diagnose(lab, [lab.worker(0)])
    assert (result.code, result.json["verdict"]["status"]) == (0, "undecided")
    assert "PROFCTL_STEP" in result.json["verdict"]["caveats"][0]
