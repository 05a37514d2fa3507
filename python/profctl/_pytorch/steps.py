"""Finds steps: each ends with a step of the optimizer. Always on, so that ranks count alike."""

import sys
import threading
from collections.abc import Callable
from types import FrameType

from torch.compiler import is_compiling
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from profctl import _native


class _Open(threading.local):
    """The thread's outermost optimizer step. Those inside it, as of a wrapper, are part of it."""

    frame: FrameType | None = None
    phase: bytes | None = None


def _is_inside(frame: FrameType | None, outer: FrameType) -> bool:
    while frame is not None and frame is not outer:
        frame = frame.f_back
    return frame is not None


class Steps:
    def __init__(self, on_first: Callable[[], bool]) -> None:
        """`on_first` is called after each optimizer step until it returns true."""
        self.on_step: Callable[[], None] | None = None
        self._on_first: Callable[[], bool] | None = on_first
        self._open = _Open()
        # Of several optimizers, one leads. Another takes over when it steps twice in a row.
        self._leader = 0
        self._last = 0
        register_optimizer_step_pre_hook(self._before)
        register_optimizer_step_post_hook(self._after)

    def _before(self, optimizer: object, args: object, kwargs: object) -> None:
        if is_compiling():
            return
        frame, step = sys._getframe(1), self._open
        if step.frame is not None:
            if _is_inside(frame, step.frame):
                return
            _native.end_phase(step.phase)  # That step raised.
        step.frame = frame
        step.phase = _native.begin_phase("optimizer")

    def _after(self, optimizer: object, args: object, kwargs: object) -> None:
        if is_compiling() or self._open.frame is not sys._getframe(1):
            return
        self._open.frame = None
        _native.end_phase(self._open.phase)
        if (on_first := self._on_first) is not None and on_first():
            self._on_first = None
        this = id(optimizer)
        if self._leader == 0 or this == self._last:
            self._leader = this
        self._last = this
        if this == self._leader:
            if (on_step := self.on_step) is not None:
                on_step()
            _native.next_step()
