"""Plays a scenario bare and with profctl, and requires the same outcome of both."""

import contextlib
import difflib
import itertools
import signal
import subprocess

import pytest

from e2e.hostile.host import ACTED, ACTING, READY, Host, sampling_flags
from e2e.hostile.scenarios import CAPTURES

# An agent that lacks what it needs may not answer at all, and that is not worth a long wait.
STARVED_TIMEOUT_S, TIMEOUT_S = 0.5, 15
# The command's exit codes: complete, failed, partial, and interrupted when it was already ending.
ORDERLY_CODES = (0, 1, 3, -signal.SIGINT)
SHOWN_LINES = 40


class Watcher:
    """Captures a host as its scenario says, and lists where that missed the act."""

    def __init__(self, host):
        self.host, self.scenario = host, host.scenario
        self.misses = []
        self.client = None
        self.may_fail = self.scenario.starved

    def expect(self, holds, what):
        if not holds and not self.may_fail:
            self.misses.append(what)

    def _start(self, command, *flags):
        timeout_s = STARVED_TIMEOUT_S if self.may_fail else TIMEOUT_S
        words = ["--json", "-w", self.host.address, "--timeout", timeout_s, "-o", "watched.pctl"]
        self.client = self.host.lab.start(command, *words, *flags)

    def _has_ended(self):
        return self.client.process.poll() is not None

    def start_capture(self):
        flags = CAPTURES[self.scenario.watcher]
        rate = sampling_flags(self.scenario) if flags else []
        self._start("capture", "--duration", "1h", *flags, *rate)
        self.host.wait_for(lambda: self.host.board.recording or self._has_ended())
        self.expect(self.host.board.recording, "the capture did not start")

    def collect(self):
        result, self.client = self.client.wait(), None
        print("The command said:", result.err)
        if result.code not in ORDERLY_CODES:
            self.misses.append(f"the command did not end in order: {result}")
        return result

    def stop_capture(self):
        """Each tick is a step, so the steps in the file show that the two overlapped."""
        self.client.signal(signal.SIGINT)
        if self.may_fail:  # It is collected once the host has ended.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.client.process.wait(STARVED_TIMEOUT_S)
            return
        result = self.collect()
        self.expect(result.out and any(result.column("steps")), f"no step was captured: {result}")

    def snapshot(self):
        self._start("snapshot")
        result = self.collect()
        self.expect(result.out and any(result.column("steps")), f"no step was fetched: {result}")

    def play(self):
        host, scenario = self.host, self.scenario
        captures = scenario.watcher in CAPTURES
        if not host.reach(READY):
            return
        self.expect(not host.board.refusal, f"Serve failed: {host.board.refusal}")
        self.expect(host.status("Threads") > 1, "there is no agent")
        if captures and scenario.starts == "before":
            self.start_capture()
        if scenario.watcher == "whole":
            self.expect(
                host.wait_for(lambda: host.board.recording or self.may_fail), "no recording"
            )
        self.may_fail |= scenario.act_starves
        if not host.reach(ACTING):
            return
        if captures and scenario.starts == "during":
            self.start_capture()
        if not host.tick(scenario.ticks):
            return
        if scenario.watcher == "snapshot":
            self.snapshot()
        if scenario.watcher != "idle":
            self.expect(host.board.recording, "the recording ended before the act did")
        if captures and scenario.stops == "during":
            self.stop_capture()
        if host.reach(ACTED) and captures and scenario.stops == "after":
            self.stop_capture()


def assert_unharmed(lab, scenario):
    """Returns the host that ran with profctl."""
    with Host(lab, scenario, bare=True) as bare:
        assert bare.reach(ACTING)
        assert bare.tick(2)
        expected = bare.finish()
    assert expected.stage >= ACTED and expected.status != "hung", f"it fails bare: {expected}"

    with Host(lab, scenario) as host:
        watcher = Watcher(host)
        watcher.play()
        outcome = host.finish()
    # `run -o` turns the program's 0 into 1 if it has no profile to write.
    no_profile = scenario.watcher == "whole" and watcher.may_fail and not lab.output.exists()
    if no_profile and (expected.status, outcome.status) == (0, 1):
        outcome.status = 0
    if outcome != expected:
        changes = difflib.unified_diff(
            expected.lines(), outcome.lines(), "bare", "with profctl", n=0
        )
        pytest.fail("\n".join(line.rstrip() for line in itertools.islice(changes, SHOWN_LINES)))
    # The one difference allowed: a job that takes all there is gets less by the agent's share.
    share = scenario.share.threads if scenario.act == "take_threads" else scenario.share.mib
    assert bare.board.taken - host.board.taken <= share
    if watcher.client:
        watcher.collect()
    assert watcher.misses == []
    return host
