"""Replaces attributes of PyTorch while something records, and puts them back afterwards."""

from collections.abc import Callable
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._patched: dict[tuple[object, str], tuple[Any, object]] = {}

    def switch(self, on: bool, owner: object, name: str, wrap: Callable[[Any], object]) -> None:
        """`wrap` makes the replacement from the original."""
        key, current = (owner, name), vars(owner)[name]
        if on and key not in self._patched:
            self._patched[key] = current, wrap(getattr(owner, name))
            setattr(owner, name, self._patched[key][1])
        # If the job has wrapped our wrapper since, leave it in place.
        elif not on and key in self._patched and current is self._patched[key][1]:
            setattr(owner, name, self._patched.pop(key)[0])
