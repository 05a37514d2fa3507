import gzip
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Lab, Worker, read_events

LOGS = Path(__file__).parent / "logs"
# Long enough for every rank to have been told when to begin.
_LEAD_NS = 100_000_000


@dataclass
class Replay:
    """One process for each rank's log. replay.cc has their commands."""

    lab: Lab
    logs: list[list[str]]
    ranks: list[Worker]

    def time_of(self, words, rank=0):
        """The time of the first call whose line has these words."""
        return next(int(line.split()[0]) for line in self.logs[rank] if words in line)

    def play(self, start=None, end=2**62, steps=False):
        start = start or min(int(log[0].split()[0]) for log in self.logs)
        command = f"play {start} {end} {time.time_ns() + _LEAD_NS} {int(steps)}"
        for rank in self.ranks:
            rank.send(command)
        assert {rank.answer() for rank in self.ranks} == {"done"}

    def capture(self, **how):
        capture = self.lab.recording(self.ranks)
        self.play(**how)
        return capture.interrupt()

    def runs(self, rank):
        events = read_events(self.lab)
        return [each for each in events if (each.kind, each.rank) == ("gpu_collective", str(rank))]

    @staticmethod
    def source(result):
        """What the first rank says of the source, or None."""
        return next((each for each in result.column("sources")[0] if each["name"] == "nccl"), None)


@pytest.fixture
def replay(lab):
    def start(job, version=5, under=(), **env):
        """`job` names logs, or is the lines of one."""
        paths = sorted(LOGS.glob(f"{job}.*log.gz")) if isinstance(job, str) else []
        logs = [gzip.decompress(path.read_bytes()).decode().splitlines() for path in paths] or [job]
        ranks = []
        for rank, log in enumerate(logs):
            path = lab.folder / f"rank{rank}.log"
            path.write_text("\n".join(log))
            args = [path, (lab.bin / "server/libprofctl.so").resolve(), version]
            program = lab.bin / "tests/e2e/nccl/replay"
            settings = {"WORLD_SIZE": str(len(logs)), "HOME": str(lab.folder)} | env
            ranks.append(lab.worker(rank, program=program, args=args, under=under, **settings))
        return Replay(lab, logs, ranks)

    return start
