"""`profctl capture` and `profctl snapshot`, for scripts."""

from __future__ import annotations

import os
from collections.abc import Iterable

from profctl._load import Capture, GroupBy, Sort, absolute, summarise, with_commas


def capture(
    workers: str | Iterable[str] | None = None,
    duration: float | str | None = None,
    *,
    num_steps: int | None = None,
    skip_steps: int | None = None,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    shared_dir: str | os.PathLike[str] | None = None,
    hostfile: str | os.PathLike[str] | None = None,
    slurm_job: int | str | None = None,
    k8s: str | None = None,
    namespace: str | None = None,
    ranks: int | str | Iterable[int] | None = None,
    job: str | None = None,
    timeout: float | str | None = None,
    use_proxy: bool = False,
    step: bool = True,
    kernel: bool = True,
    extended: bool = False,
    sample: bool = False,
    sample_hz: int | None = None,
    shapes: bool = False,
    memory: bool = False,
    stack: bool = False,
    flops: bool = False,
    modules: bool = False,
    gpu: bool = False,
    all: bool = False,
    group_by: GroupBy | None = None,
    sort: Sort | None = None,
    allow_partial: bool = False,
) -> Capture:
    """Records the workers into one file, and returns when it is whole.

    The keywords are the flags of `profctl capture`, and None leaves the command's default. Times
    are seconds, or text such as "500ms". Give one of `workers`, `hostfile`, `slurm_job` and `k8s`.

    A partial capture is returned too, with a RuntimeWarning unless `allow_partial` is set. Raises
    `profctl.Error` if there is no usable result, and ValueError for a bad argument.
    """
    from profctl import _child

    path = None if output is None else absolute(output)
    flags = {
        "workers": with_commas(workers),
        "duration": duration,
        "num_steps": num_steps,
        "skip_steps": skip_steps,
        "output": path,
        "shared_dir": None if shared_dir is None else absolute(shared_dir),
        "hostfile": None if hostfile is None else absolute(hostfile),
        "slurm_job": slurm_job,
        "k8s": k8s,
        "namespace": namespace,
        "ranks": with_commas(ranks),
        "job": job,
        "timeout": timeout,
        "sample_hz": sample_hz,
        "group_by": group_by,
        "sort": sort,
    }
    switches = {
        "force": force,
        "use_proxy": use_proxy,
        "no_step": not step,
        "no_kernel": not kernel,
        "extended": extended,
        "sample": sample,
        "shapes": shapes,
        "memory": memory,
        "stack": stack,
        "flops": flops,
        "modules": modules,
        "gpu": gpu,
        "all": all,
    }
    words = ["capture", *_child.flag_words(flags), *_child.switch_words(switches)]
    return summarise(words, path, allow_partial)


def snapshot(
    workers: str | Iterable[str] | None = None,
    last: float | str | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    hostfile: str | os.PathLike[str] | None = None,
    slurm_job: int | str | None = None,
    k8s: str | None = None,
    namespace: str | None = None,
    ranks: int | str | Iterable[int] | None = None,
    job: str | None = None,
    timeout: float | str | None = None,
    use_proxy: bool = False,
    group_by: GroupBy | None = None,
    sort: Sort | None = None,
    allow_partial: bool = False,
) -> Capture:
    """Fetches the workers' recent past and their threads' stacks into one file.

    The keywords are the flags of `profctl snapshot`. Otherwise it is as `capture`.
    """
    from profctl import _child

    path = None if output is None else absolute(output)
    flags = {
        "workers": with_commas(workers),
        "last": last,
        "output": path,
        "hostfile": None if hostfile is None else absolute(hostfile),
        "slurm_job": slurm_job,
        "k8s": k8s,
        "namespace": namespace,
        "ranks": with_commas(ranks),
        "job": job,
        "timeout": timeout,
        "group_by": group_by,
        "sort": sort,
    }
    switches = {"force": force, "use_proxy": use_proxy}
    words = ["snapshot", *_child.flag_words(flags), *_child.switch_words(switches)]
    return summarise(words, path, allow_partial)
