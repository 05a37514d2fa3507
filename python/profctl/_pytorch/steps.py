"""Finds steps: each ends with a step of the optimizer. Always on, so that ranks count alike."""

import sys
import threading
from collections.abc import Callable
from types import FrameType

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from profctl import _native

# For the job's first step, and for every step while something records.
_on_first: Callable[[], bool] | None = None
on_step: Callable[[], None] | None = None

_is_compiling = torch.compiler.is_compiling

# Of several optimizers, one leads. Another takes over when it steps twice in a row.
_leader = 0
_last = 0


class _Open(threading.local):
    """The thread's outermost optimizer step. Those inside it, as of a wrapper, are part of it."""

    frame: FrameType | None = None
    phase: bytes | None = None


_open = _Open()


def _is_inside(frame: FrameType | None, outer: FrameType) -> bool:
    while frame is not None and frame is not outer:
        frame = frame.f_back
    return frame is not None


def _before(optimizer: object, args: object, kwargs: object) -> None:
    if _is_compiling():
        return
    frame = sys._getframe(1)
    if (outer := _open.frame) is not None:
        if _is_inside(frame, outer):
            return
        _native.end_phase(_open.phase)  # That step raised.
    _open.frame = frame
    _open.phase = _native.begin_phase("optimizer")


def _after(optimizer: object, args: object, kwargs: object) -> None:
    global _leader, _last, _on_first
    if _is_compiling() or _open.frame is not sys._getframe(1):
        return
    _open.frame = None
    _native.end_phase(_open.phase)
    if _on_first is not None and _on_first():
        _on_first = None
    this = id(optimizer)
    if _leader == 0 or this == _last:
        _leader = this
    _last = this
    if this == _leader:
        if on_step is not None:
            on_step()
        _native.next_step()


def install(on_first: Callable[[], bool]) -> None:
    """`on_first` is called after each optimizer step until it returns true."""
    global _on_first
    _on_first = on_first
    register_optimizer_step_pre_hook(_before)
    register_optimizer_step_post_hook(_after)
