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
        self._awaited: weakref.WeakKeyDictionary[Any, Awaited] = weakref.WeakKeyDictionary()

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
                self._awaited[future] = awaited
            return future

        def then(original: Callable[..., Any], future: Any, *args: Any, **kwargs: Any) -> Any:
            chained = original(future, *args, **kwargs)
            if (awaited := self._awaited.get(future)) is not None:
                self._awaited[chained] = awaited
            return chained

        def wait(original: Callable[..., Any], future: Any) -> Any:
            awaited = self._awaited.get(future)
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
            self._patches.switch(on, owner, method.__name__, functools.partial(_as_method, method))


def _as_device_wait(original: Callable[..., Any]) -> object:
    return _native.DeviceWait(original, b"synchronize")


def _as_method(method: Callable[..., Any], original: Callable[..., Any]) -> object:
    return _native.Uncompiled(
        functools.update_wrapper(functools.partial(method, original), original)
    )
