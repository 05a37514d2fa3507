"""Reads the command's CSV export into columns.

The csv module is not used: it refuses long cells unless a limit is raised for the whole process.
"""

import functools
import itertools
import json
import math
import re
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from typing import Any

_CELL = re.compile(rb'("[^"]*(?:""[^"]*)*"|[^,]*),')
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")
_ROWS_AT_ONCE = 256
# Equal cells share one object, as long as fewer than this many others come between them.
_REMEMBERED_CELLS = 1 << 16


def _rows(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Gives each whole row's cells, still quoted."""
    pieces: list[bytes] = []
    quotes = 0
    for line in lines:
        if not line.endswith(b"\n"):
            return  # The command died, and its exit code will say so.
        quotes += line.count(b'"')
        if not quotes:
            yield line[:-2].split(b",")
            continue
        pieces.append(line)
        if quotes % 2 == 0:
            yield _CELL.findall(b"".join(pieces)[:-2] + b",")
            pieces, quotes = [], 0


def _text(cell: bytes) -> str:
    if cell.startswith(b'"'):
        cell = cell[1:-1].replace(b'""', b'"')
    if not cell.startswith(b"'"):
        return cell.decode()
    # The export has guarded this cell against spreadsheets and terminals.
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell[1:].decode())


def _arguments(cell: bytes) -> dict[str, Any]:
    return {sys.intern(key): value for key, value in json.loads(_text(cell) or "{}").items()}


def _rank(cell: bytes) -> int:
    return int(cell) if cell else -1


def _time_if_known(cell: bytes) -> float:
    return float(cell) if cell else math.nan  # Exact up to 104 days.


def read_columns(lines: Iterable[bytes]) -> dict[str, MutableSequence[Any]]:
    shared = functools.lru_cache(_REMEMBERED_CELLS)
    text = shared(_text)
    layout: dict[str, tuple[MutableSequence[Any], Callable[[bytes], Any]]] = {
        "rank": (array("i"), _rank),
        "worker": ([], text),
        "thread": ([], text),
        "kind": ([], text),
        "name": ([], text),
        "start_ns": (array("q"), int),
        "duration_ns": (array("q"), int),
        "self_ns": (array("q"), int),
        "depth": (array("i"), int),
        "cut": ([], text),
        "args": ([], shared(_arguments)),
        "parent": ([], text),
        "running_ns": (array("d"), _time_if_known),
        "preempted_ns": (array("d"), _time_if_known),
        "blocked_ns": (array("d"), _time_if_known),
    }
    rows = _rows(lines)
    header = [cell.decode() for cell in next(rows, [])]
    while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        cells = dict(zip(header, zip(*batch, strict=True), strict=True))
        for name, (column, convert) in layout.items():
            column.extend(map(convert, cells[name]))
    return {name: column for name, (column, _) in layout.items()}
