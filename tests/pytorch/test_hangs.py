"""Each kind of hang in a DDP job over gloo. A job is used again after the hangs that can end."""

from pathlib import Path

import pytest

from harness import Interpreter
from harness.hangs import (
    hang_of,
    positions,
    snapshot_of_hang,
    wait_for_age,
    wait_for_caveat_on_slow_step,
    wait_for_step,
)

WORLD = 3
CULPRIT = 1
OTHERS = [0, 2]
RECENT_STEPS = 64  # kRecentSteps in agent/worker/snapshot.cc.


class Job:
    def __init__(self, lab, python, env):
        self.lab = lab
        self.ranks = [Interpreter(lab, python, env) for _ in range(WORLD)]
        for number, rank in enumerate(self.ranks):
            rank.send(f"""
                import profctl, sys
                sys.path.append({str(Path(__file__).parent)!r})
                import hanging_training
                result = profctl.serve("127.0.0.1:0").port
                hanging_training.start("{lab.folder}/store", {number}, {WORLD})
                """)
        for rank in self.ranks:
            rank.address = f"127.0.0.1:{rank.result()}"
        self.culprit = self.ranks[CULPRIT]
        self.others = [self.ranks[each] for each in OTHERS]

    def plant(self, fault):
        self.culprit.run(f"hanging_training.plant({fault!r})")

    def advance(self, steps):
        wait_for_step(
            self.lab, self.ranks, positions(self.lab, [self.culprit])[0]["number"] + steps
        )

    def recover(self):
        """Until the job has forgotten that a step may take that long."""
        self.plant(None)
        self.advance(RECENT_STEPS + 2)

    def hang(self, fault, seconds=2):
        self.plant(fault)
        wait_for_age(self.lab, self.ranks, seconds)
        return hang_of(snapshot_of_hang(self.lab, self.ranks))

    def check_never_arriving(self, ring):
        for fault, function, cause, state in [
            ("read", "read_shard", "blocked", "blocked in `read`"),
            ("lock", "lock_cache", "blocked", "blocked in `futex`"),
            ("spin", "spin_on_flag", "compute", "running with the GIL"),
        ]:
            found = self.hang(fault)
            assert (found["hang"], found["cause"]) == ("never_arrived", cause)
            assert (found["ranks"], found["waiting_ranks"]) == ([CULPRIT], OTHERS)
            assert found["where"] == ("load_batch" if ring else function)
            assert found["function"].startswith(f"{function} (hanging_training.py:")
            assert "in `gloo:all_reduce` #" in found["message"]
            assert found["message"].endswith(f"{state}.")
            self.recover()

    def check_silence(self, frozen):
        wait_for_age(self.lab, self.others, 2)
        found = hang_of(snapshot_of_hang(self.lab, self.ranks, frozen))
        assert (found["hang"], found["ranks"]) == ("unresponsive", [CULPRIT])
        assert found["addresses"] == [self.culprit.address]


@pytest.fixture
def start_job(installed, torch_python, package_env, built_callback):
    def start(ring):
        env = package_env | ({"PROFCTL_FLIGHT_RECORDER": "1"} if ring else {})
        return Job(installed, torch_python, env)

    return start


def test_ranks_that_never_arrive_and_then_a_mismatch(start_job):
    job = start_job(ring=True)
    job.check_never_arriving(ring=True)
    found = job.hang("mismatch", seconds=1)
    assert (found["hang"], found["ranks"], found["where"]) == (
        "mismatch",
        [CULPRIT],
        "gloo:broadcast",
    )


def test_the_same_without_the_ring_and_then_a_cycle_across_groups(start_job):
    """Rank 1 waits for rank 2 in their pair. Rank 0 is not in that group, and so only waits."""
    job = start_job(ring=False)
    job.check_never_arriving(ring=False)
    found = job.hang("cycle", seconds=1)
    assert (found["hang"], found["ranks"], found["waiting_ranks"]) == ("cycle", [1, 2], [0])


def test_a_slow_job_and_then_a_receive_that_has_no_send(start_job):
    job = start_job(ring=False)
    job.plant("slow")
    job.advance(2)
    wait_for_caveat_on_slow_step(job.lab, job.ranks)
    job.recover()
    found = job.hang("receive", seconds=1)
    assert (found["hang"], found["ranks"], found["waiting_ranks"]) == ("cycle", [0, 1], [2])
    assert "rank 1 is in `gloo:recv` #0 from rank 0" in found["message"]


def test_a_rank_that_is_stopped_and_then_dead(start_job):
    job = start_job(ring=True)
    job.culprit.freeze()
    job.check_silence(frozen=1)
    job.culprit.thaw()
    job.recover()
    job.culprit.kill()
    job.check_silence(frozen=0)
