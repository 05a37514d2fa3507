"""Takes the captures, or reads kept ones, and scores them."""

import argparse
import contextlib
import os
import random
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.diagnosis import advice, score
from bench.diagnosis.jobs import JOBS, Job
from bench.diagnosis.plan import faults_of
from bench.diagnosis.running_job import RunningJob
from bench.diagnosis.trial import Answer, Trial, Truth
from bench.rows import Row
from harness import Lab

# Over all jobs, this leaves more than 100 after the cheap faults are left out.
FAULTS_PER_JOB = 11
# The slowest faulty steps, of about 150 ms, fit in it more than ten times.
DURATION_S = 2.0


def option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench.diagnosis", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--advice", nargs="*", choices=advice.KINDS, default=advice.KINDS)
    parser.add_argument(
        "--flaws", type=int, default=advice.TRIALS_PER_KIND, help="trials for each kind of advice"
    )
    parser.add_argument("--trials", type=int, default=FAULTS_PER_JOB, help="faults in each job")
    parser.add_argument("--duration", type=float, default=DURATION_S, help="of a capture, in s")
    folders = parser.add_mutually_exclusive_group()
    folders.add_argument("--keep", type=Path, metavar="FOLDER", help="keep captures and truths")
    folders.add_argument("--rescore", type=Path, metavar="FOLDER", help="score kept captures")
    return parser


def _run_trials(lab: Lab, job: Job, options: argparse.Namespace) -> Iterator[Trial]:
    """Healthy captures alternate with faulty ones, so that the truth has the same overhead."""
    folder = (options.keep or lab.folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    running = RunningJob(lab, job)

    def capture(number: int, kind: str) -> tuple[str, list[Answer], float]:
        name = f"{job.name}-{options.seed}-{number:02}-{kind}"
        diagnosed = running.diagnose(options.duration, folder / f"{name}.steps.pctl")
        result, step_ns = running.capture(options.duration, folder / f"{name}.pctl")
        return name, [Answer.of(result), Answer.of(diagnosed)], step_ns

    def keep(name: str, truth: Truth, answers: list[Answer]) -> Trial:
        truth.save(folder / f"{name}.json")
        return Trial(name, truth, *answers)

    def healthy(number: int) -> Trial:
        name, answers, step_ns = capture(number, "none")
        return keep(name, Truth(job.name, options.seed, None, step_ns, [step_ns]), answers)

    before = healthy(0)
    yield before
    for index, fault in enumerate(faults_of(job, options.seed, options.trials)):
        with running.suffering(fault, before.truth.step_ns):
            name, answers, step_ns = capture(2 * index + 1, fault.kind)
        after = healthy(2 * index + 2)
        either_side = [before.truth.step_ns, after.truth.step_ns]
        yield keep(name, Truth(job.name, options.seed, fault, step_ns, either_side), answers)
        yield after
        before = after
    running.stop()


def _live_trials(lab: Lab, options: argparse.Namespace) -> Iterator[Trial]:
    print(f"diagnosis: the seed is {options.seed}", flush=True)
    for name in dict.fromkeys(options.jobs):
        print(f"diagnosis: running {name}", file=sys.stderr, flush=True)
        (lab.folder / name).mkdir()
        with contextlib.closing(Lab(lab.bin, lab.folder / name, lab.command)) as own:
            yield from _run_trials(own, JOBS[name], options)


def _kept_trials(lab: Lab, options: argparse.Namespace) -> Iterator[Trial]:
    paths = sorted(options.rescore.resolve().glob("*.json"))
    if not paths:
        sys.exit(f"bench: {options.rescore} holds no kept captures")
    for path in paths:
        if (truth := Truth.load(path)).job in options.jobs:
            files = [path.with_suffix(suffix) for suffix in [".pctl", ".steps.pctl"]]
            answers = [Answer.of(lab.run("summary", "--json", file)) for file in files]
            yield Trial(path.stem, truth, *answers)


def measure(lab: Lab, options: argparse.Namespace) -> Iterator[Row]:
    trials = []
    for trial in (_kept_trials if options.rescore else _live_trials)(lab, options):
        trials.append(trial)
        for remark in filter(None, map(score.remark, [trial, score.as_diagnosed(trial)])):
            print(remark, flush=True)
    if options.jobs:
        yield from score.rows(trials)
        yield from score.diagnose_rows(trials)
    if options.advice and not options.rescore:
        advised = []
        for each in advice.run_trials(lab, options.advice, options.flaws, options.seed):
            advised.append(each)
            print(each, flush=True)
        yield from advice.rows(advised)


def diagnosis(lab: Lab, _program: Path) -> Iterator[Row]:
    words = shlex.split(os.environ.get("PROFCTL_BENCH_DIAGNOSIS", ""))
    return measure(lab, option_parser().parse_args(words))
