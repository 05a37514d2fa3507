"""Builds the native callback against the job's own PyTorch, once for all who share a cache."""

import contextlib
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from profctl import _library
from profctl._error import Error
from profctl._pytorch.callback import Callback

_SOURCES = Path(__file__).with_name("callback")
TORCH = Path(torch.__file__).parent


def _cache() -> Path:
    """A folder that only this user can write to, since its files are loaded into the job."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folders = [
        Path(home, "profctl/pytorch"),
        Path(tempfile.gettempdir(), f"profctl-{os.geteuid()}"),
    ]
    with contextlib.suppress(OSError):
        folders[0].mkdir(parents=True, exist_ok=True)
        # An image may bring the callback in a folder that is read-only.
        if os.access(folders[0], os.W_OK) or any(folders[0].glob(f"{_key()}.so")):
            return folders[0]
    with contextlib.suppress(OSError):
        folders[1].mkdir(mode=0o700, exist_ok=True)
        status = folders[1].lstat()
        if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
            return folders[1]
    raise Error(f"neither {folders[0]} nor {folders[1]} can hold it; set XDG_CACHE_HOME")


def _options() -> list[str]:
    major, minor = (int(part) for part in torch.__version__.split(".")[:2])
    return [
        "-std=c++20" if (major, minor) >= (2, 10) else "-std=c++17",
        # Without NDEBUG, RecordFunction has a member that the released libraries lack.
        *("-O2", "-DNDEBUG", "-fPIC", "-shared", "-w", "-fvisibility=hidden"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}",
        f"-DPROFCTL_DISTRIBUTED={int(torch.distributed.is_available())}",
        f"-DPROFCTL_WORK_REGISTRY={int((major, minor) >= (2, 6))}",
    ]


def _key() -> str:
    size = (TORCH / "lib/libtorch_cpu.so").stat().st_size
    digest = hashlib.sha256(
        f"{torch.__version__} {torch.version.git_version} {size} {_options()}".encode()
    )
    for source in sorted([*_SOURCES.rglob("*.h"), *_SOURCES.glob("*.cc")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _compiler() -> list[str]:
    if given := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(given[0]):
            raise Error(f"the compiler that CXX names, {given[0]}, is not there")
        return given
    for name in ["c++", "g++", "clang++"]:
        if found := shutil.which(name):
            return [found]
    raise Error("there is no C++ compiler; install g++ or set CXX")


def _include_folder() -> Path:
    # conda keeps the headers in the prefix, where the libraries really are.
    folders = [TORCH / "include", (TORCH / "lib/libc10.so").resolve().parent.with_name("include")]
    for folder in folders:
        if (folder / "ATen/record_function.h").exists():
            return folder
    raise Error(f"PyTorch's headers are not in {folders[0]}")


def _work_methods() -> list[str]:
    """The option that tells work.h which methods of c10d's Work to forward.

    There is none if one has parameters. The job then keeps its own Work, and captures say so.
    """
    header = _include_folder() / "torch/csrc/distributed/c10d/Work.hpp"
    if not header.exists():
        return []
    source = re.sub(r"//.*|/\*(?s:.*?)\*/", "", header.read_text())
    found = re.findall(r"\bvirtual\s[^;(~]*?(\w+)\(([^)]*)\)\s*(const)?", source)
    own = ("wait", "isCompleted", "synchronize", "getFuture")
    others = [each for each in found if each[0] not in own]
    if any(parameters for _, parameters, _ in others):
        return []
    methods = " ".join(f"PROFCTL_FORWARD({name},{const})" for name, _, const in others)
    return [f"-DPROFCTL_WORK_METHODS={methods}"]


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        # Unlike flock's, this lock does not pass to a forked child. On a file system without
        # locks each rank builds for itself, and the results replace each other whole.
        with contextlib.suppress(OSError):
            fcntl.lockf(file, fcntl.LOCK_EX)
        yield


class Builder:
    """Reads the environment when it is made. Any thread may then load, and another cancel."""

    def __init__(self) -> None:
        self._compiling: subprocess.Popen[bytes] | None = None
        self._cancelled = False
        # The compiler is not to become a worker of `profctl run`.
        self._environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}

    def load_cached(self) -> Callback | None:
        try:
            return Callback(_cache() / f"{_key()}.so")
        except (OSError, Error):
            return None

    def load(self) -> Callback:
        if callback := self.load_cached():
            return callback
        try:
            compiler, library = _compiler(), _cache() / f"{_key()}.so"
            with _locked(library.with_suffix(".lock")):
                if callback := self.load_cached():
                    return callback
                self._build(compiler, library)
            return Callback(library)
        except (OSError, ValueError) as error:
            raise Error(str(error)) from None

    def cancel(self) -> None:
        self._cancelled = True
        if (process := self._compiling) is not None and process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGTERM)

    def _build(self, compiler: list[str], library: Path) -> None:
        log = library.with_suffix(".log")
        partial = library.with_suffix(f".{os.uname().nodename}.{os.getpid()}")
        command: list[str | Path] = [
            *compiler,
            *_options(),
            *_work_methods(),
            *("-I", _SOURCES, "-isystem", _include_folder(), _SOURCES / "callback.cc"),
            *("-L", TORCH / "lib", "-lc10", "-ltorch_cpu", _library.path(), "-o", partial),
        ]
        try:
            with log.open("wb") as output:
                if self._cancelled:
                    raise Error("the process is exiting")
                self._compiling = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=self._environment,
                    start_new_session=True,
                )
            if self._compiling.wait() != 0 or not partial.exists():
                raise Error(f"{compiler[0]} could not build it, and {log} says why")
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(library)
            log.unlink(missing_ok=True)
        finally:
            partial.unlink(missing_ok=True)
