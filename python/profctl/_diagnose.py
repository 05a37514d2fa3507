"""`profctl diagnose`, for scripts."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from profctl._load import absolute, warn_partial, with_commas

if TYPE_CHECKING:
    from pathlib import Path


class Diagnosis:
    """What `profctl.diagnose` returns.

    `summary` is the document that `profctl diagnose --json` prints. `path` is the saved file, and
    `detail_path` the capture of the suspects. Each is absolute, or None if there is no such file.
    """

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        self.path: Path | None = summary["file"] and absolute(summary["file"])
        self.detail_path: Path | None = summary["detail_file"] and absolute(summary["detail_file"])

    @property
    def complete(self) -> bool:
        """False if anything is missing. `summary["losses"]` says what."""
        return bool(self.summary["complete"])

    def __repr__(self) -> str:
        state = "complete" if self.complete else "partial"
        return f"<profctl.Diagnosis {self.summary['verdict']['status']}, {state}>"


def diagnose(
    workers: str | Iterable[str] | None = None,
    *,
    num_steps: int | None = None,
    detail: bool = False,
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
    allow_partial: bool = False,
) -> Diagnosis:
    """Judges the job's last steps from the summaries that its workers keep, with no capture.

    The keywords are the flags of `profctl diagnose`. Otherwise it is as `capture`.
    """
    import json

    from profctl import _child

    flags = {
        "workers": with_commas(workers),
        "num_steps": num_steps,
        "output": None if output is None else absolute(output),
        "hostfile": None if hostfile is None else absolute(hostfile),
        "slurm_job": slurm_job,
        "k8s": k8s,
        "namespace": namespace,
        "ranks": with_commas(ranks),
        "job": job,
        "timeout": timeout,
    }
    switches = {"detail": detail, "force": force, "use_proxy": use_proxy, "json": True}
    words = ["diagnose", *_child.flag_words(flags), *_child.switch_words(switches)]
    document, _ = _child.run(words, lambda printed: printed.read())
    result = Diagnosis(json.loads(document))
    if not result.complete and not allow_partial:
        warn_partial("the diagnosis", result.summary["losses"], own_frames=1)
    return result
