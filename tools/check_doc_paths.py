"""Usage: check_doc_paths.py FILE.md...

Run from the top of the checkout. Reports links that lead nowhere, and paths and Bazel labels,
written as code, that name nothing. A word is taken for a path if it starts with a top-level folder.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_LINK = re.compile(r"\]\((?![a-z]+:)([^)\s#]*)(?:#([^)\s]*))?\)")
_PATH = re.compile(r"(?<![\w./<$*}-])(?:\./)?([\w.-]+)/[\w./*-]*")
_LABEL = re.compile(r"(?:(?<![\w:/])|(?<=@profctl))//(\w[\w/]*?)(?:/\.\.\.|:([\w.-]*\w))")


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(text: str, page: Path) -> Iterator[str]:
    for name, anchor in _LINK.findall(text):
        target = page.parent / name if name else page
        if not target.exists():
            yield name
        elif anchor and target.suffix == ".md" and anchor not in anchors(target):
            yield f"{name}#{anchor}"


def broken_paths(code: str, root: Path) -> Iterator[str]:
    for match in _PATH.finditer(code):
        path, top = match[0].rstrip("."), match[1]
        # What the build and the demo leave behind is not always there.
        is_source = (root / top).is_dir() and not top.startswith(("bazel-", "profctl-demo"))
        if is_source and top.strip(".") and not any(root.glob(path)):
            yield path
    for match in _LABEL.finditer(code):
        folder, target = root / match[1], match[2]
        build = folder / "BUILD.bazel"
        if target in (None, "all"):
            exists = folder.is_dir()
        else:
            exists = build.exists() and f'"{target}"' in build.read_text()
        if not exists:
            yield match[0]


def faults(page: Path, root: Path) -> Iterator[str]:
    fenced = False
    for number, line in enumerate(page.read_text().splitlines(), start=1):
        if line.lstrip().startswith("```"):
            fenced = not fenced
            continue
        pieces = ["", line] if fenced else line.split("`")
        prose, code = " ".join(pieces[0::2]), " ".join(pieces[1::2])
        for name in [*broken_links(prose, page), *broken_paths(code, root)]:
            yield f"{page}:{number}: {name} does not exist"


if __name__ == "__main__":
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name), Path.cwd())]
    sys.exit("\n".join(found) or 0)
