"""A remote profiler for distributed jobs.

    import profctl

    profctl.serve()
    with profctl.span("load_batch"):
        ...

Then `profctl capture --workers localhost` records the job. PyTorch's steps, operators and
collectives need no marks.
"""

from profctl import _worker
from profctl._capture import capture, snapshot
from profctl._control import dump, dumps, pause, resume, set_config, set_state
from profctl._diagnose import Diagnosis, diagnose
from profctl._error import Error
from profctl._load import Capture, load
from profctl._native import (
    counter,
    is_recording,
    marker,
    record_allocation,
    record_deallocation,
    span,
)
from profctl._recording import collective, define_group, step
from profctl._worker import Server, build_pytorch_callback, serve

__all__ = [
    "Capture",
    "Diagnosis",
    "Error",
    "Server",
    "build_pytorch_callback",
    "capture",
    "collective",
    "counter",
    "define_group",
    "diagnose",
    "dump",
    "dumps",
    "is_recording",
    "load",
    "marker",
    "pause",
    "record_allocation",
    "record_deallocation",
    "resume",
    "serve",
    "set_config",
    "set_state",
    "snapshot",
    "span",
    "step",
]

_worker.prepare()
