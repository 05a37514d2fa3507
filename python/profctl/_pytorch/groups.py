"""Follows torch.distributed: the rank, each group's members, and sends and receives."""

import collections
import functools
from collections.abc import Callable
from typing import Any

from torch.distributed import ProcessGroup
from torch.distributed import distributed_c10d as c10d

from profctl import _library
from profctl._pytorch.callback import Callback, Direction


class Groups:
    def __init__(self, on_process_group: Callable[[int, int], None]) -> None:
        self._on_process_group = on_process_group
        self._callback: Callback | None = None
        self._defined = 0
        self._transfers: collections.Counter[tuple[str, Direction, int]] = collections.Counter()
        # gloo's counter also counts sends and receives, which only two ranks see.
        self._skipped: collections.Counter[str] = collections.Counter()

        update = c10d._update_default_pg

        # Callers may hold init_process_group itself already, but it looks this one up each time.
        @functools.wraps(update)
        def update_default(group: Any) -> None:
            update(group)
            self._follow_default()

        c10d._update_default_pg = update_default
        self._count("send", Direction.SEND)
        self._count("recv", Direction.RECEIVE)
        self._count("recv_anysource", None)
        self._follow_default()

    def attach(self, callback: Callback) -> bool:
        """Returns whether collectives get their groups and numbers from now on."""
        self._callback = callback
        for name, count in list(self._skipped.items()):
            callback.after_transfer(name, count)
        return callback.watch_collectives()

    def define(self) -> None:
        """Tells the agent of the groups, if there are new ones."""
        members = c10d._world.pg_group_ranks
        if len(members) != self._defined:
            self._defined = len(members)
            for group, ranks in list(members.items()):
                if isinstance(group, ProcessGroup) and len(ranks) < c10d._world.default_pg.size():
                    _library.define_group(group.group_name, list(ranks))

    def _follow_default(self) -> None:
        self._defined = 0
        group = c10d._world.default_pg
        if isinstance(group, ProcessGroup):
            self._on_process_group(group.rank(), group.size())
            return
        # The next groups will have the same names.
        self._transfers.clear()
        for name in list(self._skipped):
            del self._skipped[name]
            if self._callback is not None:
                self._callback.after_transfer(name, 0)

    def _count(self, method: str, direction: Direction | None) -> None:
        original = getattr(ProcessGroup, method)

        @functools.wraps(original)
        def counted(group: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                name, before = group.group_name, group._get_sequence_number_for_group()
                peer = list(c10d._world.pg_group_ranks[group])[args[1]] if direction else -1
            except (LookupError, RuntimeError, TypeError):  # A group of the job's own making.
                return original(group, *args, **kwargs)
            callback = self._callback
            if direction is not None:
                if callback is not None:
                    number = self._transfers[name, direction, peer]
                    callback.before_transfer(name, group.size(), direction, peer, number)
                self._transfers[name, direction, peer] += 1
            try:
                return original(group, *args, **kwargs)
            finally:
                self._skipped[name] += group._get_sequence_number_for_group() - before
                if self._callback is not None:
                    self._callback.after_transfer(name, self._skipped[name])

        setattr(ProcessGroup, method, counted)
