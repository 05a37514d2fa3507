"""The control calls of libprofctl. Each lets go of the GIL while it runs."""

import ctypes
import enum
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from profctl import _native


class Kind(enum.IntFlag):
    """PROFCTL_KIND_*"""

    PHASE = 1
    SPAN = 2
    MEMORY = 16
    SHAPES = 32
    STACK = 64
    FLOPS = 128
    MODULES = 256
    OPERATORS = 1024  # Not public. Without it, the only spans are the job's own ranges.


class Run(enum.IntFlag):
    """PROFCTL_RUN_*"""

    PRESENT = 1
    STARTED = 2
    WHOLE = 4


class Text(ctypes.Structure):
    _fields_ = (("data", POINTER(ctypes.c_char)), ("size", c_size_t))

    def __str__(self) -> str:
        return ctypes.string_at(self.data, self.size).decode(errors="backslashreplace")


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("listen", Text),
        ("job", Text),
        ("role", Text),
        ("token", Text),
        ("rank", c_int32),
        ("world_size", c_int32),
        ("buffer_mb", c_uint32),
        ("insecure", c_uint32),
        ("flight_recorder", c_uint32),
        ("dump_dir", Text),
    )


class Setting(ctypes.Structure):
    _fields_ = (("key", Text), ("value", Text))


def text(value: str | bytes) -> Text:
    data = value if isinstance(value, bytes) else str.encode(value, errors="backslashreplace")
    return Text(ctypes.create_string_buffer(data), len(data))


# The loader also searches the extension's dependencies, so this finds the libprofctl that it uses.
_library = ctypes.CDLL(_native.__file__)


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    function = _library["profctl_" + name]
    function.restype, function.argtypes = result, parameters
    return function


serve = _declare("serve", c_void_p, POINTER(Options))
server_error = _declare("server_error", c_char_p, c_void_p)
server_port = _declare("server_port", c_int, c_void_p)
server_close = _declare("server_close", None, c_void_p)
set_rank = _declare("set_rank", None, c_int32, c_int32)
set_role = _declare("set_role", None, Text)
_define_group = _declare("define_group", c_int, Text, POINTER(c_int32), c_size_t)

result_error = _declare("result_error", c_char_p, c_void_p)
result_text = _declare("result_text", Text, c_void_p)
result_free = _declare("result_free", None, c_void_p)
set_config = _declare("set_config", c_void_p, POINTER(Setting), c_size_t)
set_state = _declare("set_state", c_void_p, Text)
pause = _declare("pause", c_void_p)
resume = _declare("resume", c_void_p)
dump = _declare("dump", c_void_p, c_int)
dumps = _declare("dumps", c_void_p, c_int, Text, Text, c_int)

follow = _declare("internal_follow", c_int64, c_uint32)
end_following = _declare("internal_end_following", None)
describe_framework = _declare("internal_describe_framework", None, Text, Text, Text, c_uint32)
report_torch_profiler = _declare("internal_report_torch_profiler", None, ctypes.c_bool)
keeps_summaries = _declare("internal_keeps_summaries", ctypes.c_bool)
keep_summaries = _declare("internal_keep_summaries", None, ctypes.c_bool)
run_flags = _declare("internal_run_flags", c_uint32)
run_start = _declare("internal_run_start", None)


def define_group(group: str, ranks: Sequence[int]) -> bool:
    return bool(_define_group(text(group), (c_int32 * len(ranks))(*ranks), len(ranks)))


def name_thread(name: str) -> None:
    """Names the calling thread to the kernel, which is how snapshots know the package's own."""
    set_name = 15  # PR_SET_NAME
    ctypes.CDLL(None).prctl(set_name, name.encode(), 0, 0, 0)


def path() -> str:
    """The file that the library was loaded from."""
    info = (c_char_p * 4)()  # A Dl_info, which begins with the name.
    ctypes.CDLL(None).dladdr(serve, info)
    return os.fsdecode(info[0] or b"")
