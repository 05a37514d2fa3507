"""Capture files, for scripts. What is slow to import is imported on first use."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, MutableSequence
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pathlib import Path

GroupBy = Literal["op", "shape", "module", "rank"]
Sort = Literal["total", "self", "mean", "min", "max", "count"]


class Capture:
    """A capture file, as `profctl.capture` and `profctl.load` return it.

    `path` is its absolute path, and `summary` the document that `profctl summary --json` prints.
    """

    def __init__(self, path: Path, summary: dict[str, Any]) -> None:
        self.path = path
        self.summary = summary

    @property
    def complete(self) -> bool:
        """False if anything is missing. `summary["losses"]` says what."""
        return bool(self.summary["complete"])

    def events(
        self,
        *,
        ranks: int | str | Iterable[int] | None = None,
        start: float | str | None = None,
        end: float | str | None = None,
    ) -> dict[str, MutableSequence[Any]]:
        """Reads the events from the file, as columns of equal length for `pandas.DataFrame`.

        `ranks` is a rank, several, or text such as "0,2-3". `start` and `end` count from the
        capture's start, in seconds or as text such as "500ms". Rows with equal arguments share
        one dict, so copy it before changing it.
        """
        from profctl import _child, _columns

        flags = {"format": "csv", "ranks": with_commas(ranks), "from": start, "to": end}
        words = ["export", str(self.path), "--output=-", *_child.flag_words(flags)]
        columns, losses = _child.run(words, _columns.read_columns)
        if losses and self.complete:  # The file has changed since it was loaded.
            warn_partial(f"the capture {self.path}", losses, own_frames=1)
        return columns

    def __repr__(self) -> str:
        state = "complete" if self.complete else "partial"
        return f"<profctl.Capture {str(self.path)!r}, {state}>"


def load(
    path: str | os.PathLike[str],
    *,
    group_by: GroupBy | None = None,
    sort: Sort | None = None,
    allow_partial: bool = False,
) -> Capture:
    """Summarises a capture file.

    A partial capture is returned too, with a RuntimeWarning unless `allow_partial` is set. Raises
    `profctl.Error` if the file cannot be read, and ValueError for a bad argument.
    """
    from profctl import _child

    file = absolute(path)
    words = ["summary", str(file), *_child.flag_words({"group_by": group_by, "sort": sort})]
    return summarise(words, file, allow_partial)


def absolute(path: str | os.PathLike[str]) -> Path:
    """A path that outlasts a change of directory, and does not begin with a dash."""
    from pathlib import Path

    name = os.fsdecode(path)
    if not name:
        raise ValueError("the path is empty")
    return Path(name).absolute()


def with_commas(items: object) -> object:
    """A list as the command takes one. Anything else stays as it is."""
    if isinstance(items, bytes):
        raise ValueError(f"{items!r} is bytes, where text or a list is needed")
    if isinstance(items, str) or not isinstance(items, Iterable):
        return items
    return ",".join(map(str, items))


def summarise(words: list[str], path: Path | None, allow_partial: bool) -> Capture:
    """Runs a subcommand that ends with a summary. Without `path`, the command names the file."""
    import json

    from profctl import _child

    place = path or absolute(".")
    document, _ = _child.run([*words, "--json"], lambda output: output.read())
    summary = json.loads(document)
    result = Capture(path or place / summary["file"], summary)
    if not result.complete and not allow_partial:
        warn_partial(f"the capture {result.path}", summary["losses"], own_frames=2)
    return result


def warn_partial(what: str, losses: list[str], own_frames: int) -> None:
    caller = sys._getframe(1)
    for _ in range(own_frames):
        caller = caller.f_back or caller
    # Unlike `warn`, this warns every time, even if a loop loses the same thing again.
    warnings.warn_explicit(
        f"{what} is partial: {'; '.join(losses)}",
        RuntimeWarning,
        caller.f_code.co_filename,
        caller.f_lineno,
        caller.f_globals.get("__name__", "<unknown>"),
    )
