"""Finds steps: each ends with a step of the optimizer. The hooks themselves are native."""

import contextlib
from collections.abc import Callable

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from profctl import _native
from profctl._imports import when_imported


def install() -> None:
    register_optimizer_step_pre_hook(_native.before_optimizer)
    register_optimizer_step_post_hook(_native.after_optimizer)
    when_imported("torch._dynamo", _hide_from_compiler)


def call_at_steps(on_step: Callable[[], bool]) -> None:
    """Calls `on_step` at the end of each step, until it returns true."""
    _native.set_on_step(_native.Uncompiled(on_step))


def _hide_from_compiler() -> None:
    """Where torch.compile traces an optimizer's step, it would break its graph at the hooks."""
    for hook in [_native.before_optimizer, _native.after_optimizer]:

        def nothing(optimizer: object, args: object, kwargs: object, /) -> None:
            pass

        with contextlib.suppress(Exception):  # An older PyTorch has the graph break.
            torch.compiler.substitute_in_graph(hook, skip_signature_check=True)(nothing)
