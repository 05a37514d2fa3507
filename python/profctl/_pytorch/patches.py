"""Replaces attributes of PyTorch while they are needed, and puts them back afterwards."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

from profctl._imports import when_imported


def as_method(native: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """What to put on a class for a native wrapper, to which torch.compile would not pass `self`."""

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return native(*args, **kwargs)

    return method


def _keep_methods_uncompiled() -> None:
    """All methods share one code object. torch.compile would compile it again for each call."""
    with contextlib.suppress(Exception):
        sys.modules["torch._dynamo.eval_frame"].skip_code(as_method(id, id).__code__)


when_imported("torch._dynamo", _keep_methods_uncompiled)


class Patches:
    def __init__(self) -> None:
        # The originals and their replacements. Compiled code that checks a replacement's identity
        # would be compiled again for each recording, so they are used again.
        self._made: dict[tuple[object, str], tuple[Any, object]] = {}
        self._patched: set[tuple[object, str]] = set()

    def switch(
        self, on: bool, owner: object, name: str, wrap: Callable[[Any], Callable[..., Any]]
    ) -> None:
        """`wrap` makes the replacement from the original."""
        key, current = (owner, name), vars(owner)[name]
        if on and key not in self._patched:
            if key not in self._made or self._made[key][0] is not current:
                original = getattr(owner, name)
                wrapper = wrap(original)
                is_method = isinstance(owner, type)
                self._made[key] = current, as_method(wrapper, original) if is_method else wrapper
            self._patched.add(key)
            setattr(owner, name, self._made[key][1])
        # If the job has wrapped our wrapper since, leave it in place.
        elif not on and key in self._patched and current is self._made[key][1]:
            self._patched.remove(key)
            setattr(owner, name, self._made[key][0])
