"""Brings the package into an interpreter under `profctl run`, once the process may need it.

This runs before the job does, in every interpreter, so it imports nothing that `site` has not.
preload/handover.h names the variables and the files.
"""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_DATA_LOADER = "torch.utils.data._utils.worker"


class Boot:
    """Also an import finder, which locates the package and notices when torch is imported."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._folder = os.environ.get("PROFCTL_RUN_FOLDER", "")
        self._awaits_torch = True
        self._matched = ""
        # Under nested `profctl run` commands the inner one decides. A build without the GIL cannot
        # load the package.
        boot = os.environ.get("PROFCTL_RUN_BOOT")
        self._on = boot == f"{package}/_boot" and bool(self._folder) and "t" not in sys.abiflags
        if self._on:
            self._matched = os.environ.pop("PROFCTL_RUN_MATCHED", "")
            sys.meta_path.insert(0, self)

    def start(self) -> None:
        if self._on:
            self._try(self._start)

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name == "profctl":
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [os.path.dirname(self._package)])
        if name != "torch" or not self._awaits_torch or not self._has_torch():
            return None
        self._awaits_torch = False
        _without_import_lock(lambda: self._try(self._before_torch))
        # The search that called this may not see the finder that the package has just added.
        return self._find_torch()

    def _start(self) -> None:
        if self._matched == "worker":
            __import__("profctl")
        elif self._matched and not self._has_torch():
            _become_worker()
        elif self._matched == "unless-loader":
            self._watch_spawned_target()
        elif self._matched:
            self._mark("waited")

    def _before_torch(self) -> None:
        self._mark("waited")
        __import__("profctl")
        if os.path.exists(os.path.join(self._folder, "config")):
            from multiprocessing.util import register_after_fork

            register_after_fork(self, Boot._finish_before_exit)

    def _finish_before_exit(self) -> None:
        """A child that multiprocessing forks ends with _exit, which would leave its profile cut."""
        from multiprocessing.util import Finalize

        Finalize(None, self._try, [_finish_worker], exitpriority=-sys.maxsize)

    def _watch_spawned_target(self) -> None:
        """Waits until a spawned child has its target function, which shows if it is a loader."""
        from multiprocessing.process import BaseProcess

        base: Any = BaseProcess
        original = base._bootstrap

        def bootstrap(process: BaseProcess, *args: object, **keywords: object) -> object:
            base._bootstrap = original
            if getattr(getattr(process, "_target", None), "__module__", "") != _DATA_LOADER:
                self._try(_become_worker)
            return original(process, *args, **keywords)

        base._bootstrap = bootstrap

    def _find_torch(self) -> "ModuleSpec | None":
        for finder in list(sys.meta_path):
            find = getattr(finder, "find_spec", None)
            if find and finder is not self and (spec := find("torch", None)):
                return spec  # type: ignore[no-any-return]
        return None

    def _has_torch(self) -> bool:
        # Another finder may call every finder, including this one.
        awaits, self._awaits_torch = self._awaits_torch, False
        try:
            spec = self._find_torch()
        finally:
            self._awaits_torch = awaits
        # Any folder of that name passes for a namespace package, which has no origin.
        return spec is not None and spec.origin is not None

    def _try(self, work: "Callable[[], None]") -> None:
        try:
            work()
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            self._report(f"python cannot use the profctl package: {cause}")

    def _report(self, message: str) -> None:
        import time

        name = f"error-{time.time_ns()}-{os.getpid()}"
        try:
            os.symlink(message.encode(errors="replace")[:1023], f"{self._folder}/{name}")
        except (OSError, ValueError):
            self._mark(name)

    def _mark(self, name: str) -> None:
        try:  # noqa: SIM105 - `site` has not imported contextlib.
            os.mkdir(f"{self._folder}/{name}")
        except OSError:
            pass  # It is there already, or the command has ended.


def _without_import_lock(work: "Callable[[], None]") -> None:
    """Finders run under the import lock, and another thread may be importing what `work` needs."""
    try:
        _imp.release_lock()
    except RuntimeError:
        work()
        return
    try:
        work()
    finally:
        _imp.acquire_lock()


def _become_worker() -> None:
    from profctl import _worker

    _worker.on_training()


def _finish_worker() -> None:
    import ctypes

    ctypes.CDLL(os.environ["PROFCTL_RUN_AGENT"]).profctl_internal_run_finish()
