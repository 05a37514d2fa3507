"""Faults that are switched on in turn in one rank of a DDP job over gloo."""

from pathlib import Path

import pytest

from harness import Interpreter
from harness.faults import (
    OWN_SESSION,
    WITHOUT_PERF,
    blame,
    delivered,
    first_finding,
    hogging,
    place,
)
from harness.repeats import measured
from harness.watch import addresses, wait_for_steps

pytestmark = pytest.mark.serial

CULPRIT = 1
STEPS = 12
FAULT_NS = 50_000_000  # FAULT_S in faulty_training.py.


class Job:
    def __init__(self, lab, python, env, world, under=()):
        self.lab = lab
        self.ranks = [Interpreter(lab, python, env, [*OWN_SESSION, *under]) for _ in range(world)]
        for number, rank in enumerate(self.ranks):
            rank.send(f"""
                import profctl, sys
                sys.path.append({str(Path(__file__).parent)!r})
                import faulty_training
                result = faulty_training.start("{lab.folder}/store", {number}, {world})
                """)
        self.threads = [rank.result() for rank in self.ranks]
        for rank in self.ranks:
            rank.serve()
        place(self.threads, CULPRIT)

    def judge(self, check, fault, *flags):
        for number, rank in enumerate(self.ranks):
            own = fault if number == CULPRIT or fault == "large_batch" else None
            rank.run(f"faulty_training.fault = {own!r}")
        words = ["--num-steps", STEPS, "-o", "".join([fault, *flags, ".pctl"]), *flags]
        measured(lambda: delivered(self.lab.start_capture(self.ranks, *words).wait()), check)


@pytest.fixture(scope="class")
def start_job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    yield lambda *args: Job(lab, torch_python, package_env, *args)
    lab.close()


class Causes:
    """What holds with and without perf events."""

    def test_a_sleep_in_every_step_is_charged_for_them_all(self, job):
        def check(result):
            assert blame(result) == ([CULPRIT], "read_file", "blocked")
            # gloo's thread often ends an all-reduce's range after the step that waited for it.
            finding = first_finding(result)
            assert finding["kind"] == "straggler"
            assert finding["steps"] >= STEPS - 1
            assert finding["cost_ns_per_step"] >= 0.7 * FAULT_NS

        job.judge(check, "sleep")

    def test_extra_work_in_an_operator(self, job):
        def check(result):
            assert blame(result) == ([CULPRIT], "aten::mm", "compute")

        job.judge(check, "operator")

    def test_samples_name_the_function_with_the_extra_work(self, job):
        def check(result):
            assert blame(result) == ([CULPRIT], "augment", "compute")
            function = first_finding(result)["function"] or ""
            assert function.startswith("slow_path (faulty_training.py:")

        job.judge(check, "work", "--sample")

    def test_a_hog_on_the_same_core(self, job):
        def check(result):
            ranks, where, cause = blame(result)
            assert (ranks, cause) == ([CULPRIT], "preempted")
            # The kernel decides how much of the waiting falls in the spans around the work.
            assert where in ("augment", "DistributedDataParallel.forward", "forward")

        with hogging(job.lab, job.threads[CULPRIT]):
            job.judge(check, "large_batch")

    def test_collector_pauses_in_every_other_step(self, job):
        def check(result):
            assert blame(result) == ([CULPRIT], "gc", "gc")

        job.judge(check, "gc")


class TestStepSummaries:
    @pytest.fixture(scope="class")
    def job(self, start_job):
        return start_job(3)

    def diagnose(self, job, fault, **keywords):
        job.ranks[CULPRIT].run(f"faulty_training.fault = {fault!r}")
        wait_for_steps(job.lab, job.ranks[0], 24)
        code = f"profctl.diagnose({addresses(job.ranks)!r}, num_steps=20, **{keywords})"
        return job.ranks[0].run(f"result = {code}.summary")

    @pytest.mark.parametrize(
        ("fault", "where", "cause"),
        [
            ("sleep", "data_loading", "blocked"),
            ("work", "before backward", "compute"),
            ("gc", "gc", "gc"),
        ],
    )
    def test_the_phase_and_the_cause_are_named(self, job, fault, where, cause):
        def check(summary):
            (first,) = summary["findings"][:1] or [{}]
            assert [first.get(key) for key in ["ranks", "where", "cause"]] == [
                [CULPRIT],
                where,
                cause,
            ]

        measured(lambda: self.diagnose(job, fault), check)

    def test_the_detail_names_the_span_and_the_line(self, job):
        def check(summary):
            first = summary["findings"][0]
            assert (first["ranks"], first["where"]) == ([CULPRIT], "read_file")
            assert "faulty_training.py" in first["function"]

        measured(lambda: self.diagnose(job, "sleep", detail=True), check)


class TestThreeRanks(Causes):
    @pytest.fixture(scope="class")
    def job(self, start_job):
        return start_job(3)

    @pytest.mark.parametrize(
        ("fault", "where", "cause"),
        [("sleep", "data_loading", "blocked"), ("work", "forward", "unknown"), ("gc", "gc", "gc")],
    )
    def test_with_no_kernel_the_phase_is_named(self, job, fault, where, cause):
        def check(result):
            assert blame(result) == ([CULPRIT], where, cause)

        job.judge(check, fault, "--no-kernel")


class TestTwoRanksWithoutPerfEvents(Causes):
    @pytest.fixture(scope="class")
    def job(self, start_job):
        job = start_job(2, WITHOUT_PERF)
        sources = job.lab.capture(job.ranks).column("sources")[CULPRIT]
        assert {each["name"]: each["method"] for each in sources}["scheduler"] == "schedstat"
        return job
