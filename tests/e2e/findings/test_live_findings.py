"""Faults that are planted in one of three ranks of a C++ job."""

import itertools
import re
import socket

import pytest

from harness import Worker
from harness.faults import (
    OWN_SESSION,
    WITHOUT_PERF,
    blame,
    delivered,
    first_finding,
    hogging,
    place,
    without_sanitizer,
)
from harness.repeats import measured

pytestmark = pytest.mark.serial

WORLD = 3
CULPRIT = 1
MS = 1_000_000
FAULT_MS = 40  # kFaultTime in job.cc.


class Job:
    def __init__(self, lab, setting):
        self.lab, self.setting = lab, setting
        ends = [[] for _ in range(WORLD)]
        for pair in itertools.combinations(range(WORLD), 2):
            for rank, end in zip(pair, socket.socketpair(), strict=True):
                ends[rank].append(end)
        self.ranks = [self._start(rank, own) for rank, own in enumerate(ends)]
        self.culprit = self.ranks[CULPRIT]
        place([rank.pid for rank in self.ranks], CULPRIT)

    def _start(self, rank, ends):
        numbers = [end.fileno() for end in ends]
        under = WITHOUT_PERF if self.setting == "forbidden" else []
        env = {"PROFCTL_LISTEN": "127.0.0.1:0", "RANK": str(rank), "WORLD_SIZE": str(WORLD)}
        words = [*OWN_SESSION, *under, self.lab.bin / "tests/e2e/findings/job", *numbers]
        process = self.lab.spawn(words, env, pass_fds=numbers)
        for end in ends:
            end.close()
        return Worker(process, "127.0.0.1")

    def capture(self, *flags, steps=16):
        if self.setting == "no_kernel":
            flags = (*flags, "--no-kernel")
        result = delivered(self.lab.start_capture(self.ranks, "--num-steps", steps, *flags).wait())
        if self.setting == "forbidden":
            methods = {each["name"]: each["method"] for each in result.column("sources")[CULPRIT]}
            assert methods["scheduler"] == "schedstat"
        return result

    def expected(self, phase, span, cause):
        """With --no-kernel there are only phases, and only samples say what the thread did."""
        if self.setting != "no_kernel":
            return [CULPRIT], span, cause
        return [CULPRIT], phase, "blocked" if cause == "blocked" else "unknown"


@pytest.fixture(
    params=[
        "default",
        pytest.param("no_kernel", marks=without_sanitizer),
        pytest.param("forbidden", marks=without_sanitizer),
    ]
)
def job(request, lab):
    return Job(lab, request.param)


def test_a_sleep(job):
    def check(result):
        assert blame(result) == job.expected("load_batch", "read_file", "blocked")
        # Samples of a blocked thread need no perf events.
        assert "ReadFile" in (first_finding(result)["function"] or "")

    job.culprit.do("sleep")
    measured(job.capture, check)


def check_function(job, result):
    function = first_finding(result)["function"]
    # Without perf events a running thread has no native frames, and no function may be made up.
    assert function is None if job.setting == "forbidden" else "SlowFallback" in (function or "")


def test_extra_work(job):
    def check(result):
        assert blame(result) == job.expected("forward", "matmul", "compute")
        check_function(job, result)

    job.culprit.do("work")
    measured(job.capture, check)


@pytest.mark.parametrize("job", ["default", "forbidden"], indirect=True)
def test_samples_name_the_function_with_the_extra_work(job):
    def check(result):
        assert blame(result) == ([CULPRIT], "matmul", "compute")
        check_function(job, result)

    job.culprit.do("work")
    measured(lambda: job.capture("--sample"), check)


def test_a_hog_on_the_same_core(job):
    def check(result):
        # The kernel decides how much of the waiting falls just outside the work.
        right = [job.expected("forward", span, "preempted") for span in ["matmul", "forward"]]
        assert blame(result) in right

    for rank in job.ranks:
        rank.do("large_batch")
    with hogging(job.lab, job.culprit.pid):
        measured(lambda: job.capture(steps=12), check)


def test_collector_pauses_in_every_other_step(job):
    def check(result):
        assert blame(result) == ([CULPRIT], "gc", "gc")

    job.culprit.do("gc")
    measured(job.capture, check)


def test_the_text_says_who_where_and_why(lab):
    def check(result):
        finding = first_finding(result)
        assert finding["kind"] == "straggler"
        assert finding["there_ns"] >= FAULT_MS * MS > 2 * finding["elsewhere_ns"]
        assert FAULT_MS * MS / 2 < finding["cost_ns_per_step"] < finding["there_ns"] * 1.5
        assert re.search(rf"[Rr]ank {CULPRIT} holds up .*`read_file`.*blocked", finding["message"])

    job = Job(lab, "default")
    job.culprit.do("sleep")
    message = first_finding(measured(job.capture, check))["message"]
    assert message in " ".join(lab.run("summary", lab.output).out.split())


def test_a_healthy_job_has_no_finding(lab):
    def check(result):
        assert (result.code, result.json["verdict"]["steps"]) == (0, 20)
        assert result.json["findings"] == []

    job = Job(lab, "default")
    for rank in job.ranks:
        rank.do("idle")
    measured(lambda: job.capture(steps=20), check)
