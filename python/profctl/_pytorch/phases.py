"""Marks loading, forward, backward and saving.

Modules are patched only while something records. Step summaries need the rest at all times.
"""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter, _MultiProcessingDataLoaderIter

from profctl import _native
from profctl._imports import when_imported
from profctl._pytorch.patches import Patches, as_method

_MODULE_CALL = "_compiled_call_impl"
_MAX_PATHS = 100_000


def _counting_workers(next_data: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Records the share of a loader's workers that are busy when a batch is asked for.

    A rank whose loader only just keeps up never waits for it while another rank holds the job up.
    """

    def counted(loader: Any) -> Any:
        with contextlib.suppress(Exception):  # These attributes are private.
            unfinished = loader._tasks_outstanding - loader._data_queue.qsize()
            _native.counter("data_loader busy", min(max(unfinished / loader._num_workers, 0), 1))
        return next_data(loader)

    return counted


def _as_loading(function: Callable[..., Any]) -> Callable[..., Any]:
    """Step summaries count the loading of a loop without gradients as its evaluation."""
    return _native.Phased(function, b"data_loading", torch.is_grad_enabled)


def _as_backward(function: Callable[..., Any]) -> Callable[..., Any]:
    return _native.Phased(function, b"backward")


def _as_checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """A job may hand torch.save to a pool of processes, which pickles it by its name."""
    save = as_method(_native.Phased(function, b"checkpoint"), function)
    save.__module__ = "torch"
    return save


class Phases:
    def __init__(self, on_compile: Callable[[], None]) -> None:
        """`on_compile` is called when the job first compiles, from the thread that does."""
        self._on_compile = on_compile
        self._compiles = False
        self._patches = Patches()
        self._classes: list[type] = []
        # The native callback points into these.
        self._paths: dict[str, bytes] = {}
        when_imported("torch._dynamo", self._watch_compiler)

    @property
    def compiles(self) -> bool:
        """Whether the job uses torch.compile, which must not meet a patched module."""
        if not self._compiles and (dynamo := sys.modules.get("torch._dynamo.convert_frame")):
            self._compiles = getattr(dynamo, "FRAME_COUNTER", 0) > 0
        return self._compiles

    def switch(self, on: bool, summarized: bool, set_path: int) -> None:
        """With the address of the callback's `set_path`, operators learn their modules too."""
        backward = "_engine_run_backward"
        if not hasattr(torch.autograd, backward):
            backward = "backward"
        self._patches.switch(on, _MultiProcessingDataLoaderIter, "_next_data", _counting_workers)
        self._patches.switch(on or summarized, _BaseDataLoaderIter, "__next__", _as_loading)
        self._patches.switch(on or summarized, torch.autograd, backward, _as_backward)
        self._patches.switch(on or summarized, torch, "save", _as_checkpoint)
        self._watch_compiler()
        self._watch_modules(on, 0 if self.compiles else set_path)

    def _watch_modules(self, on: bool, set_path: int) -> None:
        wanted: list[type] = []
        if on and self.compiles:
            # These two are called from outside compiled code.
            compiled = sys.modules["torch._dynamo.eval_frame"].OptimizedModule
            wanted = [compiled, torch.nn.parallel.DistributedDataParallel]
        elif on:
            wanted = [torch.nn.Module]
        removable = _native.watch_modules(on, self._find_paths, set_path)
        for kind in [each for each in self._classes if each not in wanted and removable]:
            self._classes.remove(kind)
            if kind is torch.nn.Module:
                setattr(kind, _MODULE_CALL, None)
            else:
                delattr(kind, _MODULE_CALL)
        for kind in [each for each in wanted if each not in self._classes]:
            self._classes.append(kind)
            setattr(kind, _MODULE_CALL, _native.ModuleCall())

    def _watch_compiler(self) -> None:
        # torch._dynamo.reset() forgets the callback, so it is given again for each recording.
        handler = getattr(sys.modules.get("torch._dynamo"), "callback_handler", None)
        if handler is not None and self._before_compile not in handler.start_callbacks:
            handler.register_start_callback(self._before_compile)

    def _before_compile(self, *details: object) -> None:
        if not self._compiles:
            self._compiles = True
            self._on_compile()

    def _find_paths(self, outermost: Any) -> dict[int, bytes]:
        found = {}
        for path, module in torch.nn.Module.named_modules(
            outermost, prefix=type(outermost).__name__
        ):
            if path not in self._paths and len(self._paths) < _MAX_PATHS:
                self._paths[path] = path.encode(errors="backslashreplace")
            if path in self._paths:
                found[id(module)] = self._paths[path]
        return found
