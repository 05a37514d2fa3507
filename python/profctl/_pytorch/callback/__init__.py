"""The native RecordFunction callback, once it is built. callback.cc describes each function."""

import contextlib
import ctypes
import enum
import weakref
from collections.abc import Iterator
from ctypes import c_char_p, c_int32, c_int64, c_uint32, c_void_p
from pathlib import Path

from profctl._library import Kind


class Unseen(enum.IntFlag):
    """What could not be recorded. groups.h has the same values."""

    COLLECTIVES = 1
    TRANSFERS = 2
    WAITS = 4


class Awaited:
    """The collectives that a future stands for."""

    def __init__(self, library: ctypes.PyDLL, address: int) -> None:
        self._library = library
        self._address = c_void_p(address)
        weakref.finalize(self, library.profctl_torch_free_awaited, self._address)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        wait = c_void_p(self._library.profctl_torch_begin_wait(self._address))
        try:
            yield
        finally:
            self._library.profctl_torch_end_wait(wait)


class Callback:
    def __init__(self, path: Path) -> None:
        # These calls keep the GIL, so no thread forks while they hold one of PyTorch's locks.
        self._library = ctypes.PyDLL(str(path))
        self._library.profctl_torch_switch.restype = c_uint32
        self._library.profctl_torch_set_path.restype = c_void_p
        self.set_path = ctypes.cast(self._library.profctl_torch_set_path, c_void_p).value or 0

    def attach(self, stack_writer: int, torch_folder: bytes) -> None:
        self._library.profctl_torch_attach(c_void_p(stack_writer), c_char_p(torch_folder))

    def switch(self, kinds: Kind) -> Kind:
        """Returns those of `kinds` that could not be switched on."""
        return Kind(self._library.profctl_torch_switch(c_uint32(kinds)))

    def touch(self) -> None:
        """Spares the calling thread a cost that loading this library has put on it.

        Before glibc 2.39, every access to a thread-local variable in any library takes a slow path
        until the thread has used one of the library that was loaded last. PyTorch makes many.
        """
        set_path = self._library.profctl_torch_set_path
        set_path(c_void_p(set_path(None)))

    def watch_collectives(self) -> bool:
        """Call it before the methods below, and only if PyTorch has torch.distributed."""
        self._library.profctl_torch_take_awaited.restype = c_void_p
        self._library.profctl_torch_begin_wait.restype = c_void_p
        return bool(self._library.profctl_torch_watch_collectives())

    def unseen(self) -> Unseen:
        return Unseen(self._library.profctl_torch_unseen())

    def set_group_suffix(self, suffix: str) -> None:
        self._library.profctl_torch_set_group_suffix(suffix.encode())

    def rename_group(self, in_c10d: str, name: str) -> None:
        self._library.profctl_torch_rename_group(in_c10d.encode(), name.encode())

    def mark_older_group(self, group: str) -> None:
        self._library.profctl_torch_mark_older_group(group.encode())

    def before_transfer(self, peer: int, number: int) -> None:
        self._library.profctl_torch_before_transfer(c_int32(peer), c_int64(number))

    def after_transfer(self, group: str, backend: str, skipped: int) -> None:
        self._library.profctl_torch_after_transfer(
            group.encode(), backend.encode(), c_int64(skipped)
        )

    def start_batch(self, group: str) -> None:
        self._library.profctl_torch_start_batch(group.encode())

    def end_batch(self, group: str, has_work: bool) -> None:
        self._library.profctl_torch_end_batch(group.encode(), int(has_work))

    def take_awaited(self) -> Awaited | None:
        address = self._library.profctl_torch_take_awaited()
        return Awaited(self._library, address) if address else None
