"""Faults that are switched on in turn in one rank of a DDP job over gloo."""

from pathlib import Path

import pytest

from harness import Interpreter
from harness.faults import (
    OWN_SESSION,
    WITHOUT_PERF,
    blame,
    first_finding,
    hogging,
    place,
    require_own_core,
    require_waiting,
)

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

    def capture(self, fault, *flags):
        for number, rank in enumerate(self.ranks):
            own = fault if number == CULPRIT or fault == "large_batch" else None
            rank.run(f"faulty_training.fault = {own!r}")
        name = "".join([fault, *flags, ".pctl"])
        return self.lab.start_capture(self.ranks, "--num-steps", STEPS, "-o", name, *flags).wait()


@pytest.fixture(scope="class")
def start_job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    yield lambda *args: Job(lab, torch_python, package_env, *args)
    lab.close()


class Causes:
    """What holds with and without perf events."""

    def test_a_sleep(self, job):
        assert blame(job.capture("sleep")) == ([CULPRIT], "read_file", "blocked")

    def test_a_fault_in_every_step_is_charged_for_them_all(self, job):
        # gloo's thread often ends an all-reduce's range after the step that waited for it is over.
        finding = first_finding(job.capture("sleep"))
        assert finding["kind"] == "straggler"
        assert finding["steps"] >= STEPS - 1
        assert finding["cost_ns_per_step"] >= 0.7 * FAULT_NS

    def test_extra_work_in_an_operator(self, job):
        result = job.capture("operator")
        require_own_core(result, CULPRIT)
        assert blame(result) == ([CULPRIT], "aten::mm", "compute")

    def test_samples_name_the_function_with_the_extra_work(self, job):
        result = job.capture("work", "--sample")
        require_own_core(result, CULPRIT)
        assert blame(result) == ([CULPRIT], "augment", "compute")
        assert first_finding(result)["function"].startswith("slow_path (faulty_training.py:")

    def test_a_hog_on_the_same_core(self, job):
        with hogging(job.lab, job.threads[CULPRIT]):
            result = job.capture("large_batch")
        require_waiting(result, 0)
        assert blame(result) == ([CULPRIT], "augment", "preempted")

    def test_collector_pauses_in_every_other_step(self, job):
        assert blame(job.capture("gc")) == ([CULPRIT], "gc", "gc")


class TestThreeRanks(Causes):
    @pytest.fixture(scope="class")
    def job(self, start_job):
        return start_job(3)

    @pytest.mark.parametrize(
        ("fault", "where", "cause"),
        [("sleep", "data_loading", "unknown"), ("work", "forward", "unknown"), ("gc", "gc", "gc")],
    )
    def test_with_no_kernel_the_phase_is_named(self, job, fault, where, cause):
        assert blame(job.capture(fault, "--no-kernel")) == ([CULPRIT], where, cause)


class TestTwoRanksWithoutPerfEvents(Causes):
    @pytest.fixture(scope="class")
    def job(self, start_job):
        job = start_job(2, WITHOUT_PERF)
        sources = job.lab.capture(job.ranks).column("sources")[CULPRIT]
        assert {each["name"]: each["method"] for each in sources}["scheduler"] == "schedstat"
        return job
