"""The code in README.md and docs/.

A block's name is its page's file name and the heading above it, as in `cluster.md#slurm`. The
second one under a heading has ` 2` after that. A block that states no language has no name.
"""

import collections
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]

_PART = re.compile(
    r"^#+ (?P<heading>[^\n]*)|^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```$", re.M | re.S
)
_COMMENT = re.compile(r"(^| +)# .*", re.M)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    name: str | None
    language: str
    text: str

    def commands(self) -> Iterator[str]:
        """A shell block's commands, without their comments."""
        command = ""
        for line in self.text.splitlines():
            command += _COMMENT.sub("", line) + "\n"
            if not command.endswith("\\\n") and _is_whole(command):
                if command.strip():
                    yield command.strip()
                command = ""
        assert not command, f"{self.page}:{self.line}: bash cannot read {command}"


def _is_whole(command: str) -> bool:
    return subprocess.run(["bash", "-nc", command], stderr=subprocess.DEVNULL).returncode == 0


def blocks_of(page: Path) -> Iterator[Block]:
    text = page.read_text()
    anchor = ""
    counts: collections.Counter[str] = collections.Counter()
    for part in _PART.finditer(text):
        if part["heading"]:
            anchor = re.sub(r"[^\w -]", "", part["heading"]).lower().replace(" ", "-")
            continue
        name = None
        if part["language"]:
            counts[anchor] += 1
            name = f"{page.name}#{anchor}" + (f" {counts[anchor]}" if counts[anchor] > 1 else "")
        line = text.count("\n", 0, part.start("text")) + 1
        yield Block(page, line, name, part["language"], part["text"])


def code_of(page: Path) -> list[str]:
    """The whole lines of its blocks, without comments, and the code inside its sentences."""
    text = "".join(each.text for each in blocks_of(page))
    lines = _COMMENT.sub("", text).replace("\\\n", " ").splitlines()
    return lines + re.findall(r"`([^`]+)`", _PART.sub("", page.read_text()))


BLOCKS = {each.name: each for page in PAGES for each in blocks_of(page) if each.name}


def block(name: str) -> Block:
    assert name in BLOCKS, f"the docs have no block {name}; was its heading changed?"
    return BLOCKS[name]
