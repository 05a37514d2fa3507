"""Each kind of hang in a C++ job, with the flight recorder on and off."""

import re

import pytest

from harness import wait_until
from harness.faults import without_sanitizer
from harness.hangs import (
    hang_of,
    positions,
    snapshot,
    snapshot_of_hang,
    start_hanging_job,
    wait_for_age,
    wait_for_caveat_on_slow_step,
    wait_for_step,
)
from harness.repeats import assert_measured

CULPRIT = 2
OTHERS = [0, 1, 3]
LONG = [pytest.mark.slow, without_sanitizer]
RINGS = [True, pytest.param(False, marks=without_sanitizer)]


def hang(lab, ranks, faults, seconds=2):
    for rank, fault in faults.items():
        ranks[rank].do(fault)
    wait_for_age(lab, ranks, seconds)
    return snapshot_of_hang(lab, ranks)


@pytest.mark.parametrize(
    ("fault", "ring", "where", "cause", "state"),
    [
        ("read", True, "load_batch", "blocked", "blocked in `read`"),
        pytest.param("read", False, "job::ReadShard", "blocked", "blocked in `read`", marks=LONG),
        ("lock", False, "job::LockCache", "blocked", "blocked in `futex`"),
        pytest.param("spin", True, "load_batch", "compute", "running", marks=LONG),
        ("spin", False, "job::SpinOnFlag", "compute", "running"),
    ],
)
def test_a_rank_that_never_arrives(lab, fault, ring, where, cause, state):
    result = hang(lab, start_hanging_job(lab, ring), {CULPRIT: fault})
    found = hang_of(result)
    assert (result.code, found["hang"], found["cause"]) == (0, "never_arrived", cause)
    assert (found["ranks"], found["waiting_ranks"]) == ([CULPRIT], OTHERS)
    assert found["where"].startswith(where)
    assert re.fullmatch(
        r"ranks 0, 1 and 3 have waited \S+ s in `all_reduce` #\d+ of group dp; "
        rf"rank 2 never entered it and .*, {state}\.",
        found["message"],
    )
    guilty, waiting = result.json["stacks"][:2]
    assert (guilty["role"], guilty["ranks"]) == ("culprit", [CULPRIT])
    assert [thread["worker_index"] for thread in guilty["threads"]] == [CULPRIT]
    assert (waiting["role"], waiting["ranks"]) == ("leading", OTHERS)
    assert any("job::Meet" in frame for frame in waiting["native"])


def test_every_command_tells_of_a_hang(lab):
    ranks = start_hanging_job(lab, ring=True)
    result = hang(lab, ranks, {CULPRIT: "lock"})
    assert [span["name"] for span in result.column("open_spans")[CULPRIT]] == ["step", "load_batch"]
    message = hang_of(result)["message"]
    text = lab.run("summary", lab.output).out
    assert f"Finding: {message}\n" in text
    assert text.index("rank 2, thread") < text.index("ranks 0, 1 and 3, 3 threads")
    checked = lab.run("check", lab.output, "--max-step-p99", "1h", "--allow-partial")
    assert checked.code == 4
    assert message in checked.err

    captures = []

    def is_found():
        """A worker that starts so short a capture late counts as not answering."""
        captures.append(lab.capture(ranks))
        return captures[-1].column("status") == ["ok"] * 4 and captures[-1].json["findings"]

    wait_until(is_found, "a plain capture finds it too")
    captured = hang_of(captures[-1])
    assert (captured["ranks"], captured["waiting_ranks"]) == ([CULPRIT], OTHERS)
    assert "`profctl snapshot`" in captured["message"]

    chosen = []

    def is_found_among_the_chosen():
        chosen.append(lab.snapshot(ranks, "--ranks", "0-1"))
        return chosen[-1].json["verdict"]["status"] == "hung"

    wait_until(is_found_among_the_chosen, "a snapshot of two ranks finds it too")
    suspects = hang_of(chosen[-1])
    assert (suspects["hang"], suspects["ranks"]) == ("left_out", [2, 3])


@pytest.mark.parametrize("ring", RINGS)
def test_a_different_collective(lab, ring):
    found = hang_of(hang(lab, start_hanging_job(lab, ring), {CULPRIT: "mismatch"}, seconds=1))
    assert (found["hang"], found["ranks"], found["where"]) == ("mismatch", [CULPRIT], "broadcast")


@pytest.mark.parametrize("ring", RINGS)
def test_a_cycle_across_groups(lab, ring):
    """Rank 2 waits for rank 3 in their pair, and rank 3 for rank 2 in the group of all."""
    found = hang_of(hang(lab, start_hanging_job(lab, ring), {CULPRIT: "cycle"}, seconds=1))
    assert (found["hang"], found["ranks"], found["waiting_ranks"]) == ("cycle", [2, 3], [0, 1])
    assert "rank 2 is in `all_gather` #0 of group pair2" in found["message"]


@pytest.mark.parametrize(
    ("end", "ring", "word"), [("freeze", True, "stopped"), ("kill", False, "dead")]
)
def test_a_rank_that_does_not_answer(lab, end, ring, word):
    ranks = start_hanging_job(lab, ring)
    getattr(ranks[CULPRIT], end)()
    wait_for_age(lab, [ranks[each] for each in OTHERS], 1)
    result = snapshot_of_hang(lab, ranks, frozen=int(end == "freeze"))
    found = hang_of(result)
    assert (result.code, found["hang"]) == (3, "unresponsive")
    assert (found["ranks"], found["addresses"]) == ([CULPRIT], [ranks[CULPRIT].address])
    assert f"it is {word} or cut off" in found["message"]


def test_a_lone_worker_that_is_stuck_and_one_that_has_finished(lab):
    finished, stuck = (
        start_hanging_job(lab, ring=True, world=1),
        start_hanging_job(lab, ring=True, world=1),
    )
    finished[0].do("finish")
    found = hang_of(hang(lab, stuck, {0: "read"}))
    assert (found["hang"], found["ranks"], found["where"]) == ("stuck", [0], "load_batch")
    wait_for_age(lab, finished, 2)
    assert snapshot(lab, finished).json["verdict"]["status"] != "hung"


@pytest.mark.slow
@without_sanitizer
def test_a_slow_job_that_advances_is_not_hung(lab):
    ranks = start_hanging_job(lab, ring=False)
    ranks[CULPRIT].do("slow")
    wait_for_step(lab, ranks, positions(lab, ranks)[CULPRIT]["number"] + 2)
    wait_for_caveat_on_slow_step(lab, ranks)


@without_sanitizer
@pytest.mark.serial
def test_one_stall_among_many_short_steps(lab):
    ranks = start_hanging_job(lab, ring=True)
    wait_for_step(lab, ranks, 500)

    def is_caught():
        """A busy machine adds stalls of its own, which may share the finding."""
        ranks[CULPRIT].do("stall")
        wait_for_step(lab, ranks, positions(lab, ranks)[0]["number"] + 50)
        findings = snapshot(lab, ranks).json["findings"]
        print(*(each["message"] for each in findings), sep="\n")
        blames = [(each["kind"], each["ranks"], each["where"]) for each in findings]
        return ("stall", [CULPRIT], "reopen_shard") in blames

    assert_measured(is_caught, "the stall is found")
