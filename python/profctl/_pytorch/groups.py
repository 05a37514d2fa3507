"""Follows torch.distributed: the rank, each group's name and members, transfers and batches."""

import collections
import contextlib
import enum
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.distributed import distributed_c10d as c10d

from profctl import _library, _native
from profctl._pytorch.callback import Callback, Unseen
from profctl._pytorch.patches import as_method

_WHY_UNSEEN = {
    Unseen.COLLECTIVES: "collectives are missing: their backend cannot be hooked, or keeps no count"
    " and was in use before the native callback was loaded",
    Unseen.TRANSFERS: "some sends and receives are missing: those made from C++, and a group's"
    " receives once one was from any source, cannot be numbered",
    Unseen.WAITS: "waits for collectives are missing: the backend's Work cannot be followed",
}


class _Direction(enum.Enum):
    SEND = enum.auto()
    RECEIVE = enum.auto()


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
        self._transfers: collections.Counter[tuple[str, _Direction, int]] = collections.Counter()
        # Groups whose receives cannot be numbered, because one was from any source.
        self._unordered: set[str] = set()
        # By group and backend. gloo's counter also counts sends and receives, which only two ranks
        # see.
        self._skipped: collections.Counter[tuple[str, str]] = collections.Counter()
        # The groups whose names in c10d are not unique in the job.
        self._renamed: dict[str, str] = {}
        self._too_many = False
        self._hooked = True

        # The job may have imported init_process_group already, so patch what it looks up at each
        # call.
        _follow(c10d, "_update_default_pg", self._follow_default)
        _follow(c10d, "_register_process_group", on_change)
        # A group's members are known only once it has been made. A job may hang in it at once.
        if hasattr(c10d, "_new_group_with_tag"):
            _follow(c10d, "_new_group_with_tag", self.define_quietly)
        self._count("send", _Direction.SEND)
        self._count("recv", _Direction.RECEIVE)
        self._count("recv_anysource", None)
        self._count("monitored_barrier", None)  # It is made of sends and receives.
        self._follow_splits()
        self._follow_batches()
        self._follow_default()
        self.define_quietly()

    def attach(self, callback: Callback) -> None:
        """Gives collectives their groups and numbers from now on."""
        self._callback = callback
        callback.set_group_suffix(self._suffix)
        for in_c10d, name in list(self._renamed.items()):
            callback.rename_group(in_c10d, name)
        for (name, backend), count in list(self._skipped.items()):
            callback.after_transfer(name, backend, count)
        self._hooked = callback.watch_collectives()
        for group in _all_groups():
            callback.mark_older_group(self._name(group))

    def lacks(self) -> list[str]:
        """Says what captures lack, as far as the job's calls have shown it."""
        unseen = self._callback.unseen() if self._callback is not None else Unseen(0)
        lacks = [why for each, why in _WHY_UNSEEN.items() if each in unseen]
        if not self._hooked:
            lacks.append("collectives are missing: c10d cannot be hooked")
        for kind in sorted({type(each).__name__ for each in _all_groups() if _is_custom(each)}):
            lacks.append(f"collectives are missing: {kind} does not use c10d's operators")
        if self._too_many:
            lacks.append("groups past the first 256 are taken to be of all ranks")
        return lacks

    def define(self) -> None:
        """Tells the agent of the groups that are new, unless they are of all ranks."""
        world = c10d._world.default_pg
        for group, ranks in list(c10d._world.pg_group_ranks.items()):
            if not isinstance(group, ProcessGroup) or world is None or len(ranks) == world.size():
                continue
            name = self._name(group)
            if name not in self._defined:
                self._defined.add(name)
                backends = {group._get_backend(each).name() for each in group._device_types}
                for ending in ["", *(f"/{each}" for each in backends if len(backends) > 1)]:
                    self._too_many |= not _library.define_group(name + ending, list(ranks))

    def define_quietly(self) -> None:
        """Like `define`, but ignores errors, since the job's own threads must not fail."""
        with contextlib.suppress(Exception):
            self.define()

    @property
    def _suffix(self) -> str:
        return f"#{self._generation}" if self._generation > 1 else ""

    def _name(self, group: Any) -> str:
        in_c10d: str = group.group_name
        return self._renamed.get(in_c10d, in_c10d) + self._suffix

    def _follow_default(self) -> None:
        group = c10d._world.default_pg
        if isinstance(group, ProcessGroup):
            self._had_default = True
            self._on_process_group(group.rank(), group.size())
        elif self._had_default:
            _native.end_found_step()
            self._generation += 1
            self._renamed.clear()
            if self._callback is not None:
                self._callback.set_group_suffix(self._suffix)

    def _follow_splits(self) -> None:
        """Adds its lowest rank to the name of each group that split_group makes.

        Older versions give all parts of a split one name. Newer ones hash the members' places in
        the parent, which the splits of two disjoint parents have in common.
        """
        original = c10d._process_group_name

        @functools.wraps(original)
        def named(ranks: Any, *args: Any, **kwargs: Any) -> Any:
            in_c10d = original(ranks, *args, **kwargs)
            with contextlib.suppress(Exception):  # This rank may be in no part.
                caller = sys._getframe(1)
                if caller.f_code.co_name == "split_group":
                    members = list(c10d._world.pg_group_ranks[caller.f_locals["parent_pg"]])
                    self._renamed[in_c10d] = f"{in_c10d}@{min(members[each] for each in ranks)}"
                    if self._callback is not None:
                        self._callback.rename_group(in_c10d, self._renamed[in_c10d])
            return in_c10d

        c10d._process_group_name = named

    def _follow_batches(self) -> None:
        start, end = ProcessGroup._start_coalescing, ProcessGroup._end_coalescing

        def started(group: Any, *args: Any, **kwargs: Any) -> None:
            start(group, *args, **kwargs)
            if self._callback is not None:
                with contextlib.suppress(Exception):  # A group of the job's own may have no name.
                    self._callback.start_batch(self._name(group))

        def ended(group: Any, *args: Any, **kwargs: Any) -> Any:
            work = None
            try:
                work = end(group, *args, **kwargs)
            finally:
                if self._callback is not None:
                    with contextlib.suppress(Exception):
                        self._callback.end_batch(self._name(group), work is not None)
                        if work is not None:
                            work = work.unbox(torch.classes.profctl.Batch.track(work.boxed()))
            return work

        ProcessGroup._start_coalescing = as_method(_native.Uncompiled(started), start)
        ProcessGroup._end_coalescing = as_method(_native.Uncompiled(ended), end)

    def _count(self, method: str, direction: _Direction | None) -> None:
        original = getattr(ProcessGroup, method)

        def counted(group: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                name = self._name(group)
                has_tensors = method != "monitored_barrier"
                backend = group._get_backend(
                    args[0][0].device if has_tensors else torch.device("cpu")
                )
                key, before = (name, backend.name()), _counter(backend)
                peer = list(c10d._world.pg_group_ranks[group])[args[1]] if direction else -1
            except Exception:  # A group of the job's own making, or a call that is about to fail.
                return original(group, *args, **kwargs)
            if method == "recv_anysource":
                self._unordered.add(name)
            number = -1
            if direction is _Direction.SEND or (direction and name not in self._unordered):
                number = self._transfers[name, direction, peer]
                self._transfers[name, direction, peer] += 1
            if self._callback is not None:
                self._callback.before_transfer(peer, number)
            try:
                return original(group, *args, **kwargs)
            finally:
                self._skipped[key] += _counter(backend) - before
                if self._callback is not None:
                    self._callback.after_transfer(*key, self._skipped[key])

        setattr(ProcessGroup, method, as_method(_native.Uncompiled(counted), original))


def _all_groups() -> list[ProcessGroup]:
    return [each for each in list(c10d._world.pg_group_ranks) if isinstance(each, ProcessGroup)]


def _is_custom(group: ProcessGroup) -> bool:
    """Whether the group's collectives are written in Python."""
    return inspect.isfunction(type(group).allreduce)


def _counter(backend: Any) -> int:
    """0 for a backend that keeps no count."""
    try:
        return int(backend._get_sequence_number_for_group())
    except RuntimeError:
        return 0


def _follow(module: object, name: str, then: Callable[[], None]) -> None:
    original = getattr(module, name)

    @functools.wraps(original)
    def followed(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        then()
        return result

    setattr(module, name, followed)
