"""Runs a function once a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Loader:
    """Stands in for a module's loader until the module runs, which then sees only the real one."""

    def __init__(self, real: Any, then: Callable[[], None]) -> None:
        self._real = real
        self._then = then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._real
        if module.__spec__ is not None:
            module.__spec__.loader = self._real
        self._real.exec_module(module)
        self._then()


class _Finder:
    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name: str | None = name
        self._then = then
        self._looking = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another finder of this kind may ask all the others in turn, this one too.
        if name != self._name or self._looking:
            return None
        self._looking = True
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._looking = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._finish)  # type: ignore[assignment]
        return spec

    def _finish(self) -> None:
        # The finder stays in sys.meta_path, over which another thread may be iterating.
        self._name = None
        self._then()


def when_imported(name: str, then: Callable[[], None]) -> None:
    """Calls `then` at the end of the module's import, or now if that has begun."""
    if sys.modules.get(name) is not None:
        then()
    else:
        sys.meta_path.insert(0, _Finder(name, then))
