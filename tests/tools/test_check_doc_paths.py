"""The check that what the docs name exists."""

import pytest

from tools.check_doc_paths import faults


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("`trace/event.h`, `trace/*.h`, `trace/` and `./trace/event.h`.", []),
        ("`trace/gone.h` and `trace/*.py`", ["trace/gone.h", "trace/*.py"]),
        ("```\ncat trace/event.h trace/gone.h\n```", ["trace/gone.h"]),
        ("`lib/libprofctl.so`, `PREFIX/trace/x`, `../x` and trace/capture in prose", []),
        ("`//trace:event` `//trace/...` `@other//a:b` `http://host:80`", []),
        ("`//trace:gone` `@profctl//gone/...`", ["//trace:gone", "//gone/..."]),
        ("[a](../trace/event.h) [b](#the-title) [c](https://example.com/x)", []),
        ("[a](gone.md) [b](page.md#gone)", ["gone.md", "page.md#gone"]),
    ],
)
def test_reports_what_is_missing(tmp_path, text, missing):
    (tmp_path / "trace").mkdir()
    (tmp_path / "trace/event.h").touch()
    (tmp_path / "trace/BUILD.bazel").write_text('cc_library(name = "event")')
    (tmp_path / "docs").mkdir()
    page = tmp_path / "docs/page.md"
    page.write_text(f"# The `title`\n{text}\n")
    assert [fault.split()[1] for fault in faults(page, tmp_path)] == missing
