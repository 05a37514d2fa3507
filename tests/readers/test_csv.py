"""The CSV export, as Python's strict reader sees it."""

import csv
import gzip
import json
import re

from readers.captures import Event, Track, Worker


def test_every_byte_comes_back_and_no_cell_is_a_formula(write_capture, export):
    names = [bytes([byte]) + b',"\r\n=1' for byte in range(256)]
    events = [Event(name, i, i + 1, args=[("text", name)]) for i, name in enumerate(names)]
    path = export(write_capture([Worker(0, [Track(events, "=main")])]), "csv", suffix=".gz")
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, strict=True))

    assert [int(row["start_ns"]) for row in rows] == list(range(256))
    for name, row in zip(names, rows, strict=True):
        text = name.decode(errors="backslashreplace")
        spelled = row["name"].removeprefix("'")
        restored = re.sub(r"\\u(....)", lambda escape: chr(int(escape[1], 16)), spelled)
        assert restored == text.replace("\0", "\\x00")
        assert json.loads(row["args"]) == {"text": text}
        assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in row.values())
        assert not re.search(r"[\0-\10\13\14\16-\37\177]", "".join(row.values()))
