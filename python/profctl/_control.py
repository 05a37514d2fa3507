"""The profile that a process keeps of itself, with MXNet's controls."""

import os
import warnings
from typing import Literal

from profctl import _library, _worker
from profctl._error import Error
from profctl._library import text


def _take(result: int) -> str:
    try:
        if (error := _library.result_error(result)) is not None:
            raise Error(error.decode(errors="backslashreplace").removeprefix("profctl: "))
        return str(_library.result_text(result))
    finally:
        _library.result_free(result)


def set_config(**keys: str | float | bool | os.PathLike[str]) -> None:
    """Sets what the profile records, and its `filename`. A key that is left out has its default."""
    settings = [
        _library.Setting(
            text(key), text(os.fsencode(value if isinstance(value, os.PathLike) else str(value)))
        )
        for key, value in keys.items()
    ]
    _take(_library.set_config((_library.Setting * len(settings))(*settings), len(settings)))


def set_state(state: Literal["run", "stop"]) -> None:
    """Starts or stops recording. To run, it waits for PyTorch's callback if that is being built."""
    if state == "run":
        _worker.activate(wait=True)
    _take(_library.set_state(text(state)))


def pause() -> None:
    """Nothing that begins from now until `resume` is kept."""
    _take(_library.pause())


def resume() -> None:
    """Ends a pause."""
    _take(_library.resume())


def dump(finished: bool = True) -> None:
    """Writes all that is recorded, and with `finished` stops. Warns if anything is missing."""
    if losses := _take(_library.dump(finished)).strip():
        warnings.warn(f"profctl: the profile is partial: {losses}", RuntimeWarning, stacklevel=2)


def dumps(
    reset: bool = False,
    format: Literal["table", "json"] = "table",
    sort_by: Literal["total", "avg", "min", "max", "count"] = "total",
    ascending: bool = False,
) -> str:
    """The totals for each name. They are kept only with `aggregate_stats=True`."""
    return _take(_library.dumps(reset, text(format), text(sort_by), ascending))
