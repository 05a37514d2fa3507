"""Starts a job that can hang, and watches one until it does."""

import itertools
import socket
import time
from collections.abc import Sequence
from typing import Any

from harness.processes import LIMIT_S, Lab, Result, Worker, wait_until

_STARVED = ("stuck or starved", "gave one in time")


def _addresses(workers: Sequence[Worker]) -> str:
    return ",".join(worker.address for worker in workers)


def positions(lab: Lab, workers: Sequence[Worker]) -> list[Any]:
    """Each worker's last step, with number -1 before the first."""
    flags = ("--json", "--workers", _addresses(workers), "--timeout", LIMIT_S // 2)
    steps = lab.run("status", *flags).column("last_step")
    return [step or {"number": -1, "age_ns": 0} for step in steps]


def wait_for_step(lab: Lab, workers: Sequence[Worker], number: int) -> None:
    wait_until(
        lambda: min(step["number"] for step in positions(lab, workers)) >= number,
        f"every rank is in step {number}",
    )


def wait_for_age(lab: Lab, workers: Sequence[Worker], seconds: float) -> None:
    def is_old() -> bool:
        left: float = seconds - min(step["age_ns"] for step in positions(lab, workers)) / 1e9
        time.sleep(max(left, 0))
        return left <= 0

    wait_until(is_old, f"every rank's step is {seconds} s old")


def snapshot(lab: Lab, workers: Sequence[Worker], frozen: int = 0) -> Result:
    """`frozen` is how many of the workers are stopped."""
    start = time.monotonic()
    timeout = () if frozen else ("--timeout", LIMIT_S // 2)
    flags = ("--json", "--workers", _addresses(workers), "-o", lab.output, *timeout)
    result = lab.run("snapshot", *flags)
    print(f"the snapshot took {time.monotonic() - start:.2f} s")
    return result


def snapshot_of_hang(lab: Lab, workers: Sequence[Worker], frozen: int = 0) -> Result:
    """On a busy machine the job's own steps are slow, and it takes longer to be called hung.

    A snapshot is passed over if it says that a starved worker left out spans or a stack.
    """
    results = []

    def is_hung() -> bool:
        results.append(snapshot(lab, workers, frozen))
        result = results[-1]
        return (
            result.column("status").count("timeout") == frozen
            and not any(words in result.out for words in _STARVED)
            and result.json["verdict"]["status"] == "hung"
        )

    wait_until(is_hung, "a snapshot finds a hang")
    print(results[-1].json["findings"][0]["message"])
    return results[-1]


def wait_for_caveat_on_slow_step(lab: Lab, workers: Sequence[Worker]) -> None:
    """For a job without the ring that has taken a step of 3 s, and goes on taking them."""

    def has_seen_a_long_wait() -> bool:
        wait_for_age(lab, workers, 2.2)
        summary = snapshot(lab, workers).json
        # A pause can stretch a step to 1.5 times the longest, and that does count as a hang.
        for finding in summary["findings"]:
            assert finding["hang"] and finding["hang"]["duration_ns"] > 4.4e9, finding
        return any("not yet long enough" in each for each in summary["verdict"]["caveats"])

    wait_until(has_seen_a_long_wait, "a snapshot falls late in a step")


def hang_of(result: Result) -> Any:
    """The only one, with its own fields beside those of any finding, and its kind as `hang`."""
    hang, *rest = result.json["findings"]
    assert [each["kind"] == "hang" for each in [hang, *rest]] == [True] + [False] * len(rest)
    return hang | hang["hang"] | {"kind": "hang", "hang": hang["hang"]["kind"]}


def start_hanging_job(lab: Lab, ring: bool, world: int = 4) -> list[Worker]:
    """The ranks of tests/e2e/hangs/job.cc, once they have taken a few steps."""
    ends: list[list[socket.socket | None]] = [[None] * world for _ in range(world)]
    for a, b in itertools.combinations(range(world), 2):
        ends[a][b], ends[b][a] = socket.socketpair()
    processes = []
    for rank, own in enumerate(ends):
        numbers = [end.fileno() if end else -1 for end in own]
        env = {"PROFCTL_LISTEN": "127.0.0.1:0", "RANK": str(rank), "WORLD_SIZE": str(world)}
        env |= {"PROFCTL_FLIGHT_RECORDER": "1"} if ring else {}
        words = [lab.bin / "tests/e2e/hangs/job", *numbers]
        processes.append(lab.spawn(words, env, pass_fds=[n for n in numbers if n >= 0]))
        for end in filter(None, own):
            end.close()
    ranks = [Worker(process, "127.0.0.1") for process in processes]
    wait_for_step(lab, ranks, 10)
    return ranks
