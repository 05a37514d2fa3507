"""The native RecordFunction callback, once it is built. callback.cc describes each function."""

import ctypes
import enum
from ctypes import c_char_p, c_int, c_int32, c_int64, c_uint32, c_void_p
from pathlib import Path

from profctl._library import Kind


class Direction(enum.IntEnum):
    SEND = 1
    RECEIVE = 2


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
        return bool(self._library.profctl_torch_watch_collectives())

    def set_group_suffix(self, suffix: str) -> None:
        self._library.profctl_torch_set_group_suffix(suffix.encode())

    def before_transfer(
        self, group: str, size: int, direction: Direction, peer: int, number: int
    ) -> None:
        self._library.profctl_torch_before_transfer(
            group.encode(), c_int(size), c_int(direction), c_int32(peer), c_int64(number)
        )

    def after_transfer(self, group: str, backend: str, skipped: int) -> None:
        self._library.profctl_torch_after_transfer(
            group.encode(), backend.encode(), c_int64(skipped)
        )
