"""Python frames in samples, and the stack writer, in each interpreter that is at hand."""

import csv
import json
import os
import re
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest

from harness import Lab, Result, Worker, wait_until
from harness.faults import WITHOUT_PERF
from harness.repeats import assert_measured

JOB = Path(__file__).with_name("frames_job.py")
FASTEST = ("--sample-hz", 1000)
OTHER_PYTHONS = [path for path in os.environ.get("PROFCTL_TEST_PYTHONS", "").split(":") if path]
PYTHONS = [
    pytest.param(sys.executable, id="toolchain"),
    *(pytest.param(path, id=path, marks=pytest.mark.slow) for path in OTHER_PYTHONS),
]


@dataclass
class Sample:
    frames: list[str]
    ns: int
    thread: str

    @property
    def python(self):
        """The Python frames' plain names, since 3.10 has no qualified ones."""
        found = (re.fullmatch(r"(.*) \(.*:\d+\)", frame) for frame in self.frames)
        return [each[1].rpartition(".")[2] for each in found if each]


@dataclass
class Job:
    lab: Lab
    worker: Worker

    def do(self, load):
        return json.loads(self.worker.do(load))

    def recording(self, *flags):
        return self.lab.recording([self.worker], *flags)

    def samples(self):
        path = self.lab.folder / "out.csv"
        self.lab.run("export", self.lab.output, "--format", "csv", "-o", path)
        if not path.exists():  # The capture has not yet written enough to be read.
            return []
        with path.open(newline="", encoding="utf-8") as file:
            return [
                Sample(
                    row["name"].split("\n"), json.loads(row["args"])["duration_ns"], row["thread"]
                )
                for row in csv.DictReader(file)
                if row["kind"] == "sample"
            ]


def start(lab, env, python=sys.executable, under=()):
    library = lab.command.parents[1] / "lib/libprofctl.so"
    args = ["-W", "ignore::DeprecationWarning", JOB, library]  # Python warns of fork with threads.
    return Job(lab, lab.worker(0, program=python, args=args, under=under, PYTHONUTF8="1", **env))


def source(result):
    (found,) = (each for each in result.column("sources")[0] if each["name"] == "sample")
    return found


def within(samples, function):
    found = [each for each in samples if function in each.python]
    assert found, f"no sample has {function}"
    return found


def spinning_under(samples, function):
    return within(within(samples, function), "spin")


def first_line(text):
    return JOB.read_text(encoding="utf-8").splitlines().index(text) + 1


@pytest.fixture(scope="module", params=PYTHONS)
def python(request):
    return request.param


@pytest.fixture(scope="module", params=["perf_events", "cpu_clocks"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def job(python, method, make_installed, package_env, tmp_path_factory):
    lab = make_installed(tmp_path_factory.mktemp("frames"))
    job = start(lab, package_env, python, WITHOUT_PERF if method == "cpu_clocks" else ())
    job.do("enable_on_thread")
    job.do("enable")
    yield job
    lab.close()


@pytest.fixture(scope="module")
def result(job):
    """The first capture that has samples of every load. A drain that is held up can miss one."""
    functions = ["seventy", "hashes", "spins", "produces", "awaited", "shallow", "größe_计算"]
    wanted = Counter(dict.fromkeys([*functions, "too deep"], 3), churns=20, flickers=20, bursts=20)
    results = []

    def has_all():
        capture = job.recording(*FASTEST)
        for load in ["split", "threads", "resumes", "shallow", "deep", "größe_计算", "churns"]:
            job.do(load)
        job.do("bursts")
        job.do("flickers")
        results.append(capture.interrupt())
        stacks = [each.python for each in job.samples()]
        seen = Counter(name for stack in stacks for name in set(stack))
        seen["too deep"] = sum(len(stack) > 200 for stack in stacks)
        print("missing:", wanted - seen)
        return seen >= wanted

    wait_until(has_all, "every load is sampled")
    return results[-1]


@pytest.fixture(scope="module")
def samples(job, result, method):
    assert source(result)["method"] == method, source(result)
    return job.samples()


@pytest.mark.serial
def test_a_known_split_is_measured(job, samples):
    rounds = [samples]

    def spent_ns(function):
        return sum(each.ns for found in rounds for each in found if function in each.python)

    # A pause of the machine can skew one round. A second dilutes that, but not a bias.
    def sums_are_right():
        total_ns = spent_ns("split")
        shares = [100 * spent_ns(name) / total_ns for name in ("seventy", "twenty", "ten")]
        print(f"after {len(rounds)} rounds: {total_ns} ns, {shares}")
        has_all = total_ns == pytest.approx(len(rounds) * 0.6e9, rel=0.25)
        if has_all and shares == pytest.approx([70, 20, 10], abs=5):
            return True
        capture = job.recording(*FASTEST)
        job.do("split")
        capture.interrupt()
        rounds.append(job.samples())
        return False

    assert_measured(sums_are_right, "the shares are within 5 points")


def test_python_frames_take_the_place_of_the_interpreter_loop(samples, result, method):
    spin = f"spin (frames_job.py:{first_line('def spin(seconds):')})"
    seventy = rf"(Model\.)?seventy \(frames_job.py:{first_line('    def seventy(self):')}\)"
    for each in spinning_under(samples, "seventy"):
        assert each.python == ["spin", "seventy", "split", "main", "<module>"]
        assert re.fullmatch(seventy, each.frames[each.frames.index(spin) + 1])
        assert "_PyEval_EvalFrameDefault" not in each.frames
    native = [each for each in within(samples, "seventy") if "Py_BytesMain" in each.frames]
    assert bool(native) == (method == "perf_events")
    assert [row for row in result.json["functions"] if row["name"] == spin and row["self_samples"]]


def test_each_thread_has_its_own_frames_and_a_sleeping_one_has_no_samples(samples, method):
    assert all(each.python[-1] == "_bootstrap" for each in spinning_under(samples, "spins"))
    hashing = within(samples, "hashes")
    in_c = [each for each in hashing if not each.frames[0].startswith("hashes ")]
    assert bool(in_c) == (method == "perf_events")
    assert all("spin" not in each.python for each in hashing)
    assert not [each for each in samples if "sleeps" in each.python]


def test_cpu_time_is_not_charged_to_where_a_thread_waits(samples):
    def spent_ns(function):
        return sum(each.ns for each in samples if function in each.python)

    assert spent_ns("naps") < 0.15 * spent_ns("bursts")


def test_a_stack_that_changes_while_it_is_read_is_one_that_the_thread_had(samples):
    calls = {"left_leaf": "yields", "yields": "left", "right_leaf": "right"}
    calls |= {"left": "flickers", "right": "flickers", "flickers": "main"}
    stacks = [each.python for each in samples if calls.keys() & each.python]
    torn = [
        stack
        for stack in stacks
        if any(calls.get(name, caller) != caller for name, caller in pairwise([*stack, None]))
    ]
    print(Counter(map(tuple, stacks)))
    assert len(torn) <= 0.05 * len(stacks)


def test_generators_and_coroutines_sit_under_what_resumed_them(samples):
    for each in spinning_under(samples, "produces"):
        assert each.python == ["spin", "produces", "delegates", "resumes", "main", "<module>"]
    for each in spinning_under(samples, "awaited"):
        assert each.python[:4] == ["spin", "awaited", "awaits", "_run"]
        assert each.python[-3:] == ["resumes", "main", "<module>"]


def test_recursion_is_whole_until_it_is_too_deep_and_then_is_marked(samples):
    for each in spinning_under(samples, "shallow"):
        assert each.python == ["spin", *["recurses"] * 101, "shallow", "main", "<module>"]
    deep = [each for each in spinning_under(samples, "recurses") if "shallow" not in each.python]
    assert deep
    for each in deep:
        assert each.python.count("recurses") > 200
        assert each.frames[-1] == "[incomplete]"


def test_names_need_not_be_ascii(samples):
    for each in spinning_under(samples, "größe_计算"):
        assert "𠮷 (é \ufffd😀.py:1)" in each.frames


def test_code_that_is_freed_at_once_has_its_own_names(samples, method):
    made = [each for each in samples if re.search(r"^f\d+ ", "\n".join(each.frames), re.M)]
    numbers = set()
    for each in made:
        n = each.python[0].removeprefix("f")
        own = [f"f{n} (made{n}.py:1)", f"g{n} (made{n}.py:3)", f"<module> (made{n}.py:1)"]
        assert [frame for frame in each.frames if "(made" in frame] == own
        numbers.add(n)
    # A name that outlived its code would repeat. So does one late reading that stands for several
    # of perf's samples, but those have no native frames.
    late = [each for each in made if method == "perf_events" and each.frames[-1][0] == "<"]
    assert len(numbers) > max(5, (len(made) - len(late)) * 0.8)


def test_the_stack_writer_agrees_with_traceback(job):
    pairs = job.do("compares")
    assert len(pairs) > 100
    for written, expected in pairs:
        assert written == expected


def test_the_stack_writer_gives_as_many_whole_lines_as_fit(job):
    whole, *cut = job.do("cuts")
    lines = whole.splitlines(keepends=True)
    starts = ["".join(lines[:count]) for count in range(len(lines) + 1)]
    for room, text in enumerate(cut):
        assert text == [each for each in starts if len(each.encode()) <= room][-1]


def test_the_stack_writer_writes_nothing_on_a_thread_unknown_to_python(job):
    assert job.do("unknown_thread") == 0


def test_a_running_capture_gains_frames_and_survives_fork_and_exit(installed, package_env, python):
    job = start(installed, package_env, python)
    capture = job.recording(*FASTEST)
    job.do("ten")
    job.do("enable")
    job.do("twenty")
    assert job.do("forks") == [0]
    wait_until(
        lambda: job.do("spins") or any("spins" in each.python for each in job.samples()),
        "samples have Python frames",
    )
    job.worker.send("exits")
    assert job.worker.wait() == Result(7, "", "")
    capture.wait()
    samples = job.samples()
    assert [each for each in samples if "_PyEval_EvalFrameDefault" in each.frames]
    assert not [each for each in samples if "ten" in each.python]


def test_the_note_says_why_there_are_no_frames(installed, package_env):
    job = start(installed, package_env)
    job.do("hide_extension")
    job.do("enable")
    note = source(installed.capture([job.worker], "--sample"))["note"]
    assert re.search("no Python frames, because .* cannot be loaded", note)
