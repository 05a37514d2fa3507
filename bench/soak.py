"""Whether workers stay level through half an hour of every kind of call, and of clients that die.

PROFCTL_BENCH_SOAK_S sets another length, in seconds.
"""

import collections
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.rows import Row
from harness import Lab, Result, Running, Worker

SOAK_S = 1800
PAUSE_S = 0.2
# How long workers may be busy with a client that was killed or stopped.
RECOVERY_S = 10
# A stopped client stays so for up to this many operations of its pair.
STOPPED_TURNS = 20
SOURCES = [
    [],
    ["--no-kernel"],
    ["--extended"],
    ["--sample"],
    ["--sample", "--sample-hz", "1000", "--extended"],
    ["--all"],
]


@dataclass
class Use:
    """What a worker holds at one moment."""

    resident_mib: float
    address_space_mib: float
    threads: int
    descriptors: int

    @classmethod
    def of(cls, worker: Worker) -> "Use":
        threads = os.listdir(f"/proc/{worker.pid}/task")
        sizes = worker.resident_mib(), worker.address_space_mib()
        return cls(*sizes, len(threads), len(worker.descriptors()))


@dataclass
class Tally:
    done: collections.Counter[str] = field(default_factory=collections.Counter)
    failed: int = 0
    longest_busy_s: float = 0


class Pair:
    """Two busy workers that `env` protects. The second has the flight recorder on."""

    def __init__(self, lab: Lab, name: str, tally: Tally, env: dict[str, Any]) -> None:
        self.lab, self.name, self.tally, self.env = lab, name, tally, env
        self.rng = random.Random(name)
        self.workers = [
            lab.worker(rank, PROFCTL_FLIGHT_RECORDER=str(rank), **env) for rank in range(2)
        ]
        self.stopped: Running | None = None
        self.turns_stopped = 0
        for worker in self.workers:
            worker.do("steps 5000 0")
        for _ in range(100):  # A ring that was still filling would look like a leak.
            self.workers[1].do("heavy 100")
            time.sleep(0.01)
        for flags in SOURCES:  # So would what the first use of a source loads.
            self.check("capture", self.finish(self.begin("capture", "--duration", 0.3, *flags)))
        self.snapshot()

    def begin(self, command: str, *flags: object, output: str = "soak.pctl") -> Running:
        words = [command, "--json", "-w", ",".join(each.address for each in self.workers)]
        if command in ("capture", "snapshot", "dump"):
            (self.lab.folder / output).unlink(missing_ok=True)
            words += ["-o", output]
        return self.lab.start(*words, "--timeout", RECOVERY_S, *flags, env=self.env)

    def load(self) -> None:
        """Threads that come and go, and spans with large arguments."""
        for worker in self.workers:
            worker.do(f"threads {self.rng.randint(1, 8)} 100 go")
            worker.do(f"heavy {self.rng.randint(0, 100)}")

    def finish(self, client: Running) -> Result:
        time.sleep(0.1)
        self.load()
        return client.wait()

    def check(self, what: str, result: Result) -> None:
        if result.code != 0:
            self.tally.failed += 1
            print(f"bench: {what} ({self.name}) gave {result.code}:\n{result.err}", file=sys.stderr)

    def capture_flags(self) -> list[object]:
        ends: list[list[object]] = [
            ["--duration", round(self.rng.uniform(0.1, 0.6), 2)],
            ["--duration", 3, "--num-steps", self.rng.randint(1, 50)],
        ]
        return [*self.rng.choice(ends), *self.rng.choice(SOURCES)]

    def capture(self) -> None:
        self.check("capture", self.finish(self.begin("capture", *self.capture_flags())))

    def snapshot(self) -> None:
        self.check("snapshot", self.begin("snapshot").wait())

    def status(self) -> None:
        self.check("status", self.begin("status").wait())

    def start_and_dump(self) -> None:
        self.check("start", self.begin("start", *self.rng.choice(SOURCES)).wait())
        self.load()
        if self.rng.random() < 0.5:
            self.check("stop", self.begin("stop").wait())
        self.check("dump", self.begin("dump").wait())

    def strike(self, client: Running, number: int) -> None:
        """Early moments are the likelier, since calls are set up then."""
        time.sleep(0.4 * self.rng.random() ** 2)
        client.signal(number)
        self.load()

    def kill_client(self) -> None:
        command = self.rng.choice(["capture", "capture", "snapshot", "start", "dump"])
        if command == "dump":
            self.check("start", self.begin("start").wait())
            self.load()
        flags = ["--duration", "1h", *self.rng.choice(SOURCES)]
        client = self.begin(command, *(flags if command in ("capture", "start") else []))
        self.strike(client, signal.SIGKILL)
        client.wait()
        if command in ("start", "dump"):  # What these began is meant to outlive them.
            self.begin("dump").wait()
        self.recover()

    def stop_client(self) -> None:
        self.end_stopped_client()
        command = self.rng.choice(["capture", "capture", "snapshot"])
        flags = self.capture_flags() if command == "capture" else []
        self.stopped = self.begin(command, *flags, output=f"{self.name}.pctl")
        self.turns_stopped = self.rng.randint(0, STOPPED_TURNS)
        self.strike(self.stopped, signal.SIGSTOP)
        self.recover()

    def end_stopped_client(self) -> None:
        if self.stopped is not None:
            self.stopped.signal(self.rng.choice([signal.SIGCONT, signal.SIGKILL]))
            self.stopped.wait()
            self.stopped = None
            self.recover()

    def recover(self) -> None:
        began = time.monotonic()
        while True:
            waited_s = time.monotonic() - began
            result = self.begin("capture", "--num-steps", 1, "--duration", RECOVERY_S).wait()
            if waited_s > RECOVERY_S or "busy" not in result.column("status"):
                break
        self.tally.longest_busy_s = max(self.tally.longest_busy_s, waited_s)
        self.check("the capture after a struck client", result)

    def take_turn(self) -> None:
        weights: dict[Callable[[], None], int] = {
            self.capture: 6,
            self.snapshot: 2,
            self.status: 2,
            self.start_and_dump: 2,
            self.kill_client: 4,
            self.stop_client: 1,
        }
        (operation,) = self.rng.choices(list(weights), list(weights.values()))
        operation()
        self.tally.done[operation.__name__] += 1
        self.turns_stopped -= 1
        if self.turns_stopped < 0:
            self.end_stopped_client()


def mutual_tls(lab: Lab) -> dict[str, str]:
    """One certificate serves both ends, and is its own authority."""
    key, certificate = str(lab.folder / "soak.key"), str(lab.folder / "soak.crt")
    flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=soak"
    flags += " -addext subjectAltName=IP:127.0.0.1"
    words = [f"{sys.prefix}/bin/openssl", *flags.split(), "-keyout", key, "-out", certificate]
    subprocess.run(words, check=True, capture_output=True)
    return {"PROFCTL_TLS_CERT": certificate, "PROFCTL_TLS_KEY": key, "PROFCTL_TLS_CA": certificate}


def level_rows(uses: dict[str, list[Use]]) -> Iterator[Row]:
    """Compares the last fifth of the run with the second, in the worker that grew most."""

    def worst(measure: Callable[[list[Use]], float]) -> tuple[float, str]:
        ends = {}
        for name, each in uses.items():
            fifth = max(len(each) // 5, 1)
            ends[name] = measure(each[fifth : 2 * fifth]), measure(each[-fifth:])
        name = max(ends, key=lambda name: ends[name][1] - ends[name][0])
        early, late = ends[name]
        return late - early, f"{late:.4g} beside {early:.4g}; worst of {len(uses)}: {name}"

    growth, detail = worst(lambda some: statistics.median(each.resident_mib for each in some))
    yield Row("soak: growth of a worker's resident memory", growth, " MiB", detail, 2)
    # The least, since a call that is ending or a stopped client holds some for a while. A leak
    # raises the least too.
    growth, detail = worst(lambda some: min(each.address_space_mib for each in some))
    yield Row("of its address space", growth, " MiB", detail, 2)
    growth, detail = worst(lambda some: min(each.threads for each in some))
    yield Row("of its threads", growth, "", detail, 0)
    growth, detail = worst(lambda some: min(each.descriptors for each in some))
    yield Row("of its descriptors", growth, "", detail, 0)


def soak(lab: Lab, _program: Path) -> Iterator[Row]:
    length_s = float(os.environ.get("PROFCTL_BENCH_SOAK_S", SOAK_S))
    protections = {"open": {}, "token": {"PROFCTL_TOKEN": "soak"}, "mutual TLS": mutual_tls(lab)}
    tally = Tally()
    pairs = [Pair(lab, name, tally, env) for name, env in protections.items()]
    uses: dict[str, list[Use]] = collections.defaultdict(list)
    began = time.monotonic()
    while time.monotonic() - began < length_s or tally.done.total() < 2 * len(pairs):
        for pair in pairs:
            pair.take_turn()
            time.sleep(PAUSE_S)
            for worker, ring in zip(pair.workers, ["", ", with the ring"], strict=True):
                uses[pair.name + ring].append(Use.of(worker))
    minutes = (time.monotonic() - began) / 60
    for pair in pairs:
        pair.end_stopped_client()
        for worker in pair.workers:
            pair.check("a worker's exit", worker.wait())

    yield from level_rows(uses)
    counts = ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in tally.done.most_common())
    yield Row("healthy calls that failed", tally.failed, "", f"{minutes:.3g} minutes: {counts}", 0)
    detail = "a stopped client's capture has its duration, up to 6 s more, and then 2 s"
    what = "longest wait for a worker after a struck client"
    yield Row(what, tally.longest_busy_s, " s", detail, RECOVERY_S)
