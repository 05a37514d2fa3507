"""Switches PyTorch's hooks as captures ask, from a thread of its own, and says what is missing."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from profctl import _library, _native, _stacks
from profctl._library import Kind, text
from profctl._pytorch import profiler, steps

if TYPE_CHECKING:
    from profctl._pytorch.build import Builder
    from profctl._pytorch.callback import Callback
    from profctl._pytorch.phases import Phases
    from profctl._pytorch.waits import Waits

_ALL = Kind(sum(Kind))
_BUILDING = "the native callback is still being built; capture again in a minute"
_LATE = "operators and collectives begin late, because the native callback was still being built"
_NO_MODULES = "modules are missing: torch.compile leaves none to see"


class Hooks:
    def __init__(
        self, on_training: Callable[[], bool], on_process_group: Callable[[int, int], None]
    ) -> None:
        """Installs what is always on. It costs little, and starts no thread."""
        self._lock = threading.RLock()
        self._kinds = Kind(0)
        self._phases: Phases | None = None
        self._waits: Waits | None = None
        self._builder: Builder | None = None
        self._building: threading.Thread | None = None
        self._following: threading.Thread | None = None
        self._callback: Callback | None = None
        self._no_callback = _BUILDING
        self._late = False
        self._groups = None
        self._on_training: Callable[[], bool] | None = on_training
        profiler.report_runs()
        _native.set_compiler_switch(torch._C._dynamo.eval_frame.set_eval_frame)
        steps.install()
        steps.call_at_steps(self._on_step)
        if torch.distributed.is_available():
            from profctl._pytorch.groups import Groups

            self._groups = Groups(on_process_group, self._on_groups)

    def start(self, wait: bool) -> None:
        """Follows captures from now on. With `wait`, it returns once any build is over."""
        if self._following is None:
            from profctl._pytorch.build import Builder
            from profctl._pytorch.phases import Phases
            from profctl._pytorch.waits import Waits

            self._phases = Phases(self._apply)
            self._waits = Waits()
            self._builder = Builder()
            if callback := self._builder.load_cached():
                self._attach(callback)
            else:
                self._building = _start_thread("profctl-build", self._build)
            self._apply()
            self._following = _start_thread("profctl-follow", self._follow)
        if wait and self._building is not None:
            self._building.join()

    def stop(self) -> None:
        """Switches the hooks off when the interpreter exits."""
        if self._following is None or self._builder is None:
            return
        self._builder.cancel()
        _library.end_following()
        self._following.join(timeout=1)
        self._apply(Kind(0))

    def leave_to_parent(self) -> None:
        """Switches the hooks off in a forked child, which records nothing."""
        self._lock = threading.RLock()
        if self._kinds:
            self._apply(Kind(0))

    def _build(self) -> None:
        assert self._builder is not None
        try:
            callback = self._builder.load()
        except Exception as error:
            self._no_callback = f"the native callback cannot be built: {error}"
        else:
            with self._lock:
                self._late = bool(self._kinds)
                self._attach(callback)
        self._apply()

    def _attach(self, callback: "Callback") -> None:
        folder = os.fsencode(os.path.dirname(torch.__file__)) + b"/"
        callback.attach(_stacks.stack_writer(), folder)
        if self._groups is not None:
            self._groups.attach(callback)
        self._callback = callback
        steps.call_at_steps(self._on_step)

    def _follow(self) -> None:
        wanted = 0
        while (wanted := _library.follow(wanted)) >= 0:
            self._apply(Kind(wanted & _ALL))

    def _apply(self, kinds: Kind | None = None) -> None:
        with self._lock:
            if kinds is not None:
                self._late &= kinds == self._kinds
                self._kinds = kinds
            try:
                lacks = self._switch(self._kinds)
            except Exception as error:  # Such as a PyTorch that has changed.
                lacks = [(_ALL, f"the hooks could not be switched: {error!r}")]
            _library.describe_framework(
                text("pytorch"),
                text(self._method()),
                text("; ".join(why for _, why in lacks)),
                sum(kind for kind in Kind if any(kind & missing for missing, _ in lacks)),
            )

    def _method(self) -> str:
        """`profctl check` trusts no times from a recording whose method is `building`."""
        if self._callback is None:
            return "building" if self._no_callback == _BUILDING else "python_hooks"
        return "building" if self._late else "record_function"

    def _switch(self, kinds: Kind) -> list[tuple[Kind, str]]:
        """Returns what is missing, and why."""
        assert self._phases is not None and self._waits is not None
        callback = self._callback
        set_path = callback.set_path if callback is not None and Kind.MODULES in kinds else 0
        phased = bool(kinds & (Kind.PHASE | Kind.MODULES))
        self._phases.switch(phased, _library.keeps_summaries(), set_path)
        self._waits.switch(Kind.PHASE in kinds, callback)
        if Kind.MEMORY in kinds:
            steps.call_at_steps(self._on_step)
        if kinds and self._groups is not None:
            self._groups.define()
        if callback is None:
            return [
                (_ALL, f"operators, their detail and collectives are missing: {self._no_callback}")
            ]

        failed = callback.switch(kinds)
        lacks = [
            (_ALL * self._late, _LATE),
            (failed & Kind.PHASE, "waits for reads of a device are missing: they cannot be hooked"),
            (failed & Kind.MEMORY, "allocations are missing: the job has its own CPU allocator"),
            (failed & Kind.STACK, "stacks are missing: this Python's frames cannot be read"),
            (kinds & Kind.MODULES * self._phases.compiles, _NO_MODULES),
            *((Kind.PHASE, why) for why in (self._groups.lacks() if self._groups else [])),
        ]
        return [(Kind(missing), why) for missing, why in lacks if missing]

    def _on_groups(self) -> None:
        # A group's members are known only once it has been made.
        steps.call_at_steps(self._on_step)

    def _on_step(self) -> bool:
        """Returns whether later steps need no such call."""
        if self._on_training is not None and self._on_training():
            self._on_training = None
        if self._callback is not None:
            self._callback.touch()
        if self._groups is not None:
            self._groups.define_quietly()
        # The job's step must not fail.
        with contextlib.suppress(Exception):
            if Kind.MEMORY in self._kinds and torch.cuda.is_initialized():
                _count_cuda_memory()
        return self._on_training is None and Kind.MEMORY not in self._kinds


def _count_cuda_memory() -> None:
    device = torch.cuda.current_device()
    counts = torch.cuda.memory_stats_as_nested_dict(device)
    for name in ["allocated_bytes", "reserved_bytes"]:
        _native.counter(f"cuda:{device} {name}", counts[name]["all"]["current"])


def _start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        _library.name_thread(name)
        work()

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
