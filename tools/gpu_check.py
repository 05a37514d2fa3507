#!/usr/bin/env python3
"""Checks profctl's GPU sources, and its verdicts on two NCCL ranks, on a real GPU.

    python3 gpu_check.py --prefix PREFIX    with an installed tree
    python3 gpu_check.py                    with the wheel installed for this Python

It needs nvcc, and of this project only the folder tools/. It exits with 0 if every check passed or
was skipped, 1 if one failed, and 2 if it could not run.
"""

import argparse
import importlib.util
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tools.gpu_checks.cuda_checks import check_cuda, compile_job, find_cupti
from tools.gpu_checks.jobs import CannotRunError, Check, Installation, JobEndedError, running
from tools.gpu_checks.rank_checks import check_ranks
from tools.gpu_checks.torch_checks import TORCH_JOB, check_torch, check_torch_inside_capture

TOTAL_LIMIT_S = 580


def run_checks(flags: argparse.Namespace, folder: Path) -> Iterator[Check]:
    installation = Installation.find(flags.prefix)
    nvcc = shutil.which(flags.nvcc)
    if nvcc is None:
        raise CannotRunError(f"cannot find {flags.nvcc}; put it on PATH, or give --nvcc")
    cupti = (flags.cupti or find_cupti(nvcc)).resolve()
    program = compile_job(nvcc, installation, folder)
    print(f"compiled the CUDA job; CUPTI is {cupti}", flush=True)
    with running([program], installation.tree, folder, NVTX_INJECTION64_PATH=str(cupti)) as job:
        job.wait_for_port()
        try:
            yield from check_cuda(job)
        except (JobEndedError, subprocess.TimeoutExpired) as error:
            yield Check("the CUDA job", False, str(error))

    if importlib.util.find_spec("torch") is None:
        yield Check("torch.profiler and two ranks", None, f"{sys.executable} has no PyTorch")
        return
    words = [sys.executable, "-c", TORCH_JOB]
    try:
        with running(words, installation.tree, folder, **installation.python_env()) as job:
            job.wait_for_port()
            if not job.port:
                yield Check("torch.profiler and two ranks", None, "this PyTorch has no CUDA")
                return
            yield from check_torch(job)
        with running(words, installation.tree, folder, **installation.python_env()) as job:
            job.wait_for_port()
            yield from check_torch_inside_capture(job)
    except (JobEndedError, subprocess.TimeoutExpired) as error:
        yield Check("the PyTorch job", False, str(error))
    try:
        yield from check_ranks(installation, folder, sys.executable)
    except (JobEndedError, subprocess.TimeoutExpired) as error:
        yield Check("the job of two ranks", False, str(error))


def out_of_time(*_: object) -> None:
    raise CannotRunError(f"the checks took over {TOTAL_LIMIT_S} s")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--prefix", type=Path, help="the installed tree")
    parser.add_argument("--nvcc", default="nvcc", help="the CUDA compiler")
    parser.add_argument("--cupti", type=Path, help="libcupti, if it is not in nvcc's toolkit")
    flags = parser.parse_args()
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(TOTAL_LIMIT_S)
    tally: Counter[bool | None] = Counter()
    try:
        with tempfile.TemporaryDirectory() as folder:
            for check in run_checks(flags, Path(folder)):
                print(check, flush=True)
                tally[check.passed] += 1
    except CannotRunError as error:
        print(f"gpu_check: cannot run: {error}", file=sys.stderr)
        return 2
    print(f"{tally[True]} passed, {tally[False]} failed, {tally[None]} skipped")
    return 1 if tally[False] else 0


if __name__ == "__main__":
    sys.exit(main())
