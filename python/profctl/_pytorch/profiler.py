"""Tells the agent when torch.profiler runs, so that the agent leaves CUPTI to it."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from profctl import _library

_running = threading.Event()


def report_runs() -> None:
    """Every profiler in PyTorch's Python goes through these functions, which it looks up late."""
    module: Any = torch.autograd.profiler
    if getattr(module, "_is_profiler_enabled", False):
        _report(True)
    # CUPTI is set up for the warm-up already. One backend does so before _prepare_profiler.
    profile: Any = torch.profiler.profile
    profile.prepare_trace = _starting(profile.prepare_trace)
    module._prepare_profiler = _starting(module._prepare_profiler)
    module._disable_profiler = _stopping(module._disable_profiler)


def _report(running: bool) -> None:
    if running:
        _running.set()
    else:
        _running.clear()
    _library.report_torch_profiler(running)


def _starting(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def start(*args: Any, **kwargs: Any) -> Any:
        was_running = _running.is_set()
        _report(True)
        try:
            return original(*args, **kwargs)
        except BaseException:
            _report(was_running)
            raise

    return start


def _stopping(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def stop(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        _report(False)
        return result

    return stop
