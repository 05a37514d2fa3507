"""Records the waits that pass no operator: synchronizing with a device, and waiting for a future.

The native callback records the others. PyTorch is patched only while something records.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from profctl import _native
from profctl._pytorch.callback import Awaited, Callback
from profctl._pytorch.patches import Patches

# The job may have imported torch.cuda.synchronize and its like, and torch.compile knows them by
# identity, so the functions that they call are patched instead.
_SYNCHRONIZE_DEVICE = ["_cuda_synchronize", "_xpu_synchronize", "_accelerator_synchronizeDevice"]


class Waits:
    def __init__(self) -> None:
        self._patches = Patches()
        # By the futures' ids, since a subclass may be unhashable. An entry ends with its future.
        self._awaited: dict[int, tuple[Awaited, object]] = {}

    def _remember(self, future: object, awaited: Awaited) -> None:
        key = id(future)
        forget = _native.Uncompiled(lambda _: self._awaited.pop(key, None))
        self._awaited[key] = awaited, weakref.ref(future, forget)

    def _awaited_by(self, future: object) -> Awaited | None:
        entry = self._awaited.get(id(future))
        return entry[0] if entry is not None else None

    def switch(self, on: bool, callback: Callback | None) -> None:
        places: list[tuple[object, str]] = [(torch._C, name) for name in _SYNCHRONIZE_DEVICE]
        for module in [torch.cuda, torch.xpu]:
            places += [(module.Stream, "synchronize"), (module.Event, "synchronize")]
        for owner, name in places:
            if name in vars(owner):
                self._patches.switch(on, owner, name, _as_device_wait)
        if callback is not None and torch.distributed.is_available():
            self._switch_futures(on, callback)

    def _switch_futures(self, on: bool, callback: Callback) -> None:
        def get_future(original: Callable[..., Any], work: Any) -> Any:
            callback.take_awaited()  # DDP leaves those of the futures that it takes.
            future = original(work)
            if (awaited := callback.take_awaited()) is not None and future is not None:
                self._remember(future, awaited)
            return future

        def then(original: Callable[..., Any], future: Any, *args: Any, **kwargs: Any) -> Any:
            chained = original(future, *args, **kwargs)
            if (awaited := self._awaited_by(future)) is not None:
                self._remember(chained, awaited)
            return chained

        def wait(original: Callable[..., Any], future: Any) -> Any:
            awaited = self._awaited_by(future)
            if awaited is None:  # It is not the future of a collective.
                return original(future)
            with awaited.waiting():
                return original(future)

        methods: list[tuple[type, Callable[..., Any]]] = [
            (torch.distributed.Work, get_future),
            (torch._C.Future, then),
            (torch._C.Future, wait),
        ]
        for owner, method in methods:
            self._patches.switch(on, owner, method.__name__, functools.partial(_uncompiled, method))


def _as_device_wait(original: Callable[..., Any]) -> Callable[..., Any]:
    return _native.DeviceWait(original, b"synchronize")


def _uncompiled(method: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    return _native.Uncompiled(functools.partial(method, original))
