"""Follows torch.distributed: the rank, each group's members, and sends and receives."""

import collections
import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.distributed import distributed_c10d as c10d

from profctl import _library, _native
from profctl._pytorch.callback import Callback, Direction


class Groups:
    def __init__(
        self, on_process_group: Callable[[int, int], None], on_change: Callable[[], None]
    ) -> None:
        """`on_change` is called when a group is about to be made."""
        self._on_process_group = on_process_group
        self._callback: Callback | None = None
        # c10d gives the same names again after the default group is destroyed.
        self._generation = 1
        self._had_default = False
        self._defined: set[str] = set()
        self._transfers: collections.Counter[tuple[str, Direction, int]] = collections.Counter()
        # Groups whose receives cannot be numbered, because one was from any source.
        self._unordered: set[str] = set()
        # By group and backend. gloo's counter also counts sends and receives, which only two ranks
        # see.
        self._skipped: collections.Counter[tuple[str, str]] = collections.Counter()
        self.too_many = False

        # The job may have imported init_process_group already, so patch what it looks up at each
        # call.
        _follow(c10d, "_update_default_pg", self._follow_default)
        _follow(c10d, "_register_process_group", on_change)
        # A group's members are known only once it has been made. A job may hang in it at once.
        if hasattr(c10d, "_new_group_with_tag"):
            _follow(c10d, "_new_group_with_tag", self.define_quietly)
        self._count("send", Direction.SEND)
        self._count("recv", Direction.RECEIVE)
        self._count("recv_anysource", None)
        self._count("monitored_barrier", None)  # It is made of sends and receives.
        self._follow_default()
        self.define_quietly()

    def attach(self, callback: Callback) -> bool:
        """Returns whether collectives get their groups and numbers from now on."""
        self._callback = callback
        callback.set_group_suffix(self._suffix)
        for (name, backend), count in list(self._skipped.items()):
            callback.after_transfer(name, backend, count)
        return callback.watch_collectives()

    def define(self) -> None:
        """Tells the agent of the groups that are new, unless they are of all ranks."""
        world = c10d._world.default_pg
        for group, ranks in list(c10d._world.pg_group_ranks.items()):
            if not isinstance(group, ProcessGroup) or world is None or len(ranks) == world.size():
                continue
            name = group.group_name + self._suffix
            if name not in self._defined:
                self._defined.add(name)
                backends = {group._get_backend(each).name() for each in group._device_types}
                for ending in ["", *(f"/{each}" for each in backends if len(backends) > 1)]:
                    self.too_many |= not _library.define_group(name + ending, list(ranks))

    def define_quietly(self) -> None:
        """Like `define`, but ignores errors, since the job's own threads must not fail."""
        with contextlib.suppress(Exception):
            self.define()

    @property
    def _suffix(self) -> str:
        return f"#{self._generation}" if self._generation > 1 else ""

    def _follow_default(self) -> None:
        group = c10d._world.default_pg
        if isinstance(group, ProcessGroup):
            self._had_default = True
            self._on_process_group(group.rank(), group.size())
        elif self._had_default:
            _native.end_found_step()
            self._generation += 1
            if self._callback is not None:
                self._callback.set_group_suffix(self._suffix)

    def _count(self, method: str, direction: Direction | None) -> None:
        original = getattr(ProcessGroup, method)

        @functools.wraps(original)
        def counted(group: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                name = group.group_name + self._suffix
                has_tensors = method != "monitored_barrier"
                backend = group._get_backend(
                    args[0][0].device if has_tensors else torch.device("cpu")
                )
                key, before = (name, backend.name()), backend._get_sequence_number_for_group()
                peer = list(c10d._world.pg_group_ranks[group])[args[1]] if direction else -1
            except Exception:  # A group of the job's own making, or a call that is about to fail.
                return original(group, *args, **kwargs)
            if method == "recv_anysource":
                self._unordered.add(name)
            if direction is Direction.SEND or (direction and name not in self._unordered):
                if self._callback is not None:
                    number = self._transfers[name, direction, peer]
                    self._callback.before_transfer(name, group.size(), direction, peer, number)
                self._transfers[name, direction, peer] += 1
            try:
                return original(group, *args, **kwargs)
            finally:
                self._skipped[key] += backend._get_sequence_number_for_group() - before
                if self._callback is not None:
                    self._callback.after_transfer(*key, self._skipped[key])

        setattr(ProcessGroup, method, _native.Uncompiled(counted))


def _follow(module: object, name: str, then: Callable[[], None]) -> None:
    original = getattr(module, name)

    @functools.wraps(original)
    def followed(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        then()
        return result

    setattr(module, name, followed)
