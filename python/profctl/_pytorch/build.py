"""Builds the native callback against the job's own PyTorch, once for all who share a cache."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import torch

from profctl import _library
from profctl._error import Error
from profctl._pytorch import cache
from profctl._pytorch.callback import Callback

_SOURCES = Path(__file__).with_name("callback")
TORCH = Path(torch.__file__).parent

# A shell holds the lock and the log, since the job may close and reuse any descriptor of its own
# while the compiler runs. Without locks each rank builds for itself, and the results replace each
# other whole.
_BUILD_SCRIPT = """
library=$1 partial=$2 log=$3 lock=$4 PATH=$PATH:/usr/bin:/bin
shift 4
umask 022
exec 9>>"$lock"
flock 9
[ -e "$library" ] && exit
"$@" >"$log" 2>&1 9>&- || exit
chmod go-w "$partial"
sync "$partial"
mv -f "$partial" "$library" && rm -f "$log"
"""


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


def _load_private(library: Path) -> Callback | None:
    try:
        return Callback(library) if cache.is_private(library) else None
    except OSError:
        return None


class Builder:
    """Reads the environment when it is made. Any thread may then load, and another cancel."""

    def __init__(self) -> None:
        self._compiling: subprocess.Popen[bytes] | None = None
        self._cancelled = False
        # The compiler is not to become a worker of `profctl run`.
        self._environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}

    def load_cached(self) -> Callback | None:
        try:
            return _load_private(cache.cached_path(f"{_key()}.so"))
        except (OSError, Error):
            return None

    def load(self) -> Callback:
        try:
            library = cache.cached_path(f"{_key()}.so")
            if os.path.lexists(library):
                if callback := _load_private(library):
                    return callback
                library.unlink(missing_ok=True)
            self._build(_compiler(), library)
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
            *("/bin/sh", "-c", _BUILD_SCRIPT, "profctl-build"),
            *(library, partial, log, library.with_suffix(".lock")),
            *compiler,
            *_options(),
            *_work_methods(),
            *("-I", _SOURCES, "-isystem", _include_folder(), _SOURCES / "callback.cc"),
            *("-L", TORCH / "lib", "-lc10", "-ltorch_cpu", _library.path(), "-o", partial),
        ]
        try:
            if self._cancelled:
                raise Error("the process is exiting")
            self._compiling = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,
            )
            self._compiling.wait()
            if not cache.is_private(library):
                raise Error(f"{compiler[0]} could not build it, and {log} says why")
        finally:
            partial.unlink(missing_ok=True)
