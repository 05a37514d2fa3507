"""When this process serves, and what is switched on in it then."""

import atexit
import contextlib
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from profctl import _library, _native, _stacks
from profctl._imports import when_imported
from profctl._library import Run, text

if TYPE_CHECKING:
    from profctl._pytorch.hooks import Hooks

_FLIGHT_MODES = (False, True, "ops")  # Indexed by the values in profctl_options.


class Server:
    """What `serve` gives. It is true while it serves, which it does until `close` or the exit."""

    def __init__(self, options: _library.Options) -> None:
        self._options = options
        self._handle: int | None = None
        self._idle: str | None = "a child of multiprocessing serves only once it trains"

    @property
    def port(self) -> int:
        """0 if it is not serving."""
        return 0 if self._idle else int(_library.server_port(self._handle))

    @property
    def error(self) -> str | None:
        """Why it is not serving, or None if it is."""
        if self._idle:
            return f"profctl: {self._idle}"
        error: bytes | None = _library.server_error(self._handle)
        return None if error is None else error.decode(errors="backslashreplace")

    def __bool__(self) -> bool:
        return self.error is None

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        """Delivers what a running capture has recorded, and stops serving."""
        with _state.lock:
            handle, self._handle, self._idle = self._handle, None, "the server was closed"
            if _state.deferred is self:
                _state.deferred = None
        _library.server_close(handle)

    def _start(self) -> None:
        self._handle, self._idle = _library.serve(ctypes.byref(self._options)), None
        if not self and _state.spare_listen:
            _library.server_close(self._handle)
            self._options.listen = text(_state.spare_listen)
            self._handle = _library.serve(ctypes.byref(self._options))
            if self:
                _warn(
                    f"profctl: the usual ports are taken, so this worker serves on {self.port}, "
                    "where a bare host name does not find it"
                )
        if not self:
            _warn(self.error)
            return
        _state.server = self
        _state.rank_is_given = self._options.rank >= 0
        _start_under_run()
        activate()


def _warn(message: str | None) -> None:
    import logging

    logging.getLogger("profctl").warning("%s", message)


class _State:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.server: Server | None = None
        self.deferred: Server | None = None
        self.hooks: Hooks | None = None
        self.rank_is_given = False
        self.rank_comes_late = False  # RANK is read again at the first step.
        self.spare_listen = ""
        self.active = False  # Something can ask for a recording.
        self.forked = False  # Forked from a process that was active.


_state = _State()


def serve(
    listen: str = "",
    *,
    job: str = "",
    role: str = "",
    token: str = "",
    rank: int | None = None,
    world_size: int | None = None,
    buffer_mb: int | None = None,
    insecure: bool = False,
    flight_recorder: bool | Literal["ops"] = False,
    dump_dir: str | os.PathLike[str] | None = None,
) -> Server:
    """Lets `profctl capture` reach this process. What is left out comes from the environment.

    If it cannot serve, it logs why and the job goes on. If it serves already, it gives that server,
    and takes only `rank`, `world_size` and `role`.
    """
    numbers = [("rank", rank, 0), ("world_size", world_size, 1), ("buffer_mb", buffer_mb, 0)]
    for name, number, least in numbers:
        if number is not None and not least <= number < 2**31:
            raise ValueError(f"{name} cannot be {number}")
    if flight_recorder not in _FLIGHT_MODES:
        raise ValueError(
            f"flight_recorder is {flight_recorder!r}, and must be True, False or 'ops'"
        )
    options = _library.Options(
        ctypes.sizeof(_library.Options),
        *map(text, [listen, job, role, token]),
        -1 if rank is None else rank,
        -1 if world_size is None else world_size,
        buffer_mb or 0,
        insecure,
        _FLIGHT_MODES.index(flight_recorder),
        text(os.fsencode(dump_dir or "")),
    )
    with _state.lock:
        if _state.server:
            _library.set_rank(options.rank, options.world_size)
            _library.set_role(options.role)
            _state.rank_is_given |= rank is not None
            return _state.server
        server = Server(options)
        if _is_helper_process():
            _state.deferred = server
        else:
            _state.deferred = None
            server._start()
        return server


def serve_in_pool(job: str, spare_listen: str) -> Server:
    """Serves in one of many processes with the same settings, whose rank is known only later."""
    with _state.lock:
        _state.spare_listen, _state.rank_comes_late = spare_listen, True
        try:
            return serve(job=job)
        finally:
            _state.spare_listen = ""


def build_pytorch_callback() -> None:
    """Builds the native callback for the installed PyTorch now, unless it is in the cache.

    A worker does that by itself, in the background. This is for an image that will have no
    compiler. It imports torch, and raises `Error` if the build fails.
    """
    from profctl._pytorch import build

    build.Builder().load()


def _is_helper_process() -> bool:
    """Whether this is a DataLoader's worker, or a spawned child that may turn out to be one."""
    process = sys.modules.get("multiprocessing.process")
    if process is not None and getattr(process.current_process(), "_inheriting", False):
        return True
    worker = sys.modules.get("torch.utils.data._utils.worker")
    return getattr(worker, "_worker_info", None) is not None


def _start_under_run() -> None:
    flags = Run(_library.run_flags())
    if Run.PRESENT in flags and Run.STARTED not in flags:
        # A profile of the whole run would lack its first operators otherwise.
        activate(wait=Run.WHOLE in flags)
        _library.run_start()


def on_training() -> bool:
    """Makes this process a worker if it was waiting to be one. Returns whether that is settled."""
    if _is_helper_process():
        return False
    with _state.lock:
        server, _state.deferred = _state.deferred, None
        if server is not None:
            server._start()
        if _state.rank_comes_late and not _state.rank_is_given:
            _library.set_rank(_number_in("RANK"), _number_in("WORLD_SIZE"))
        _start_under_run()
    return True


def _number_in(variable: str) -> int:
    """-1 if there is none."""
    value = os.environ.get(variable, "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else -1


def on_process_group(rank: int, world_size: int) -> None:
    _state.rank_comes_late = False
    if not _state.rank_is_given:
        _library.set_rank(rank, world_size)
    on_training()


def activate(wait: bool = False) -> None:
    """Gets ready for recordings. With `wait`, that includes building PyTorch's callback."""
    with _state.lock:
        if _state.forked:
            return
        if not _state.active:
            _state.active = True
            gc.callbacks.append(_native.on_collection)
            _stacks.enable()
            atexit.register(_shut_down)
        if _state.hooks is not None:
            with _hooking():
                _state.hooks.start(wait)


def _shut_down() -> None:
    if _state.forked:
        return
    if _state.server is not None:
        _state.server.close()
    if _state.hooks is not None:
        _state.hooks.stop()
    _stacks.disable()


@contextlib.contextmanager
def _hooking() -> Iterator[None]:
    """If PyTorch has changed, or no thread can start, the job goes on and captures say why."""
    try:
        yield
    except Exception as error:
        note = f"phases, operators and collectives are missing: cannot hook PyTorch: {error!r}"
        _library.describe_framework(text("pytorch"), text("none"), text(note), sum(_library.Kind))


def _hook_pytorch() -> None:
    with _hooking():
        from profctl._pytorch.hooks import Hooks

        _state.hooks = Hooks(on_training, on_process_group)
    if _state.active:
        activate(wait=_native.is_recording())


def _after_fork() -> None:
    _state.lock = threading.RLock()
    _state.forked |= _state.active
    if _state.forked and _state.hooks is not None:
        _state.hooks.leave_to_parent()


def prepare() -> None:
    """Runs at the package's import. It starts no thread unless the process is a worker already."""
    os.register_at_fork(after_in_child=_after_fork)
    if Run.STARTED in Run(_library.run_flags()):
        activate()
    when_imported("torch", _hook_pytorch)
