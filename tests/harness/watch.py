"""A job with steps of 10 ms (tests/e2e/watch/job.cc), and a watch on it."""

import itertools
import json
import socket
from collections.abc import Callable, Sequence
from typing import Any

from harness.processes import Lab, Worker, wait_until

RING = {"PROFCTL_FLIGHT_RECORDER": "1"}


def start_job(lab: Lab, size: int, *, under: Sequence[str] = (), **env: str) -> list[Worker]:
    ends = {}
    for one, other in itertools.combinations(range(size), 2):
        ends[one, other], ends[other, one] = socket.socketpair()
    env = RING | {"PROFCTL_LISTEN": "127.0.0.1:0", "WORLD_SIZE": str(size)} | env
    workers = []
    for rank in range(size):
        fds = [end.fileno() for (owner, _), end in ends.items() if owner == rank]
        words = [*under, lab.bin / "tests/e2e/watch/job", *fds]
        process = lab.spawn(words, env | {"RANK": str(rank)}, pass_fds=fds)
        workers.append(Worker(process, env["PROFCTL_LISTEN"].partition(":")[0]))
    for end in ends.values():
        end.close()
    return workers


def addresses(workers: Sequence[Worker | str]) -> str:
    return ",".join(each if isinstance(each, str) else each.address for each in workers)


def wait_for_steps(lab: Lab, worker: Worker, count: int) -> int:
    """Waits until it has taken so many more steps, and returns the number of its last."""

    def step() -> int:
        (progress,) = lab.run("status", "--json", "-w", worker.address, "--timeout", 30).column(
            "last_step"
        )
        return int(progress["number"]) if progress else 0

    wanted = step() + count
    wait_until(lambda: step() >= wanted, f"it has reached step {wanted}")
    return wanted


class Watch:
    """A run of `watch --json`, whose events are read from a file as they come."""

    def __init__(
        self,
        lab: Lab,
        workers: Sequence[Worker | str],
        *args: object,
        timeout: float = 30,
        under: Sequence[str] = (),
    ) -> None:
        self._path = lab.folder / "events"
        words = ["--json", "--timeout", timeout, *(["-w", addresses(workers)] if workers else [])]
        words += [] if "--interval" in args else ["--interval", "50ms"]
        with self._path.open("w") as out:
            self.run = lab.start("watch", *words, *args, stdout=out, under=under)

    def events(self, kind: str) -> list[Any]:
        lines = [line for line in self._path.read_text().split("\n")[:-1] if kind in line]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def wait_for(self, kind: str, number: int = 1) -> Any:
        def arrived() -> bool:
            has_ended = self.run.process.poll() is not None
            if len(self.events(kind)) >= number:
                return True
            assert not has_ended, self.run.wait()
            return False

        wait_until(arrived, f"{kind} number {number} has come")
        return self.events(kind)[number - 1]

    def wait_for_status(self, wanted: Callable[[Any], object]) -> Any:
        """Waits for a new status whose workers are as wanted, and returns them."""
        seen = len(self.events("status"))
        found: list[Any] = []

        def arrived() -> object:
            assert self.run.process.poll() is None, self.run.wait()
            found.extend(e["workers"] for e in self.events("status")[seen:] if wanted(e["workers"]))
            return found

        wait_until(arrived, "the workers are as wanted")
        return found[0]

    def wait_until_stepping(self, *workers: Worker) -> Any:
        """Waits until exactly these are listed, and have warmed up."""
        pids = sorted(worker.pid for worker in workers)
        return self.wait_for_status(
            lambda rows: (
                sorted(row["pid"] for row in rows) == pids
                and all(row["status"] == "ok" and row["usual_step_ns"] for row in rows)
            )
        )

    def wait_for_polls(self, count: int) -> None:
        self.wait_for("status", len(self.events("status")) + count)

    def wait_for_snapshot(self, number: int) -> Any:
        return self.wait_for("snapshot", number)
