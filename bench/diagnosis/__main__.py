"""Runs this benchmark on a command that is already built."""

import contextlib
import sys
import tempfile
from pathlib import Path

from bench.diagnosis.measure import measure, option_parser
from harness import Lab


def main() -> None:
    parser = option_parser()
    parser.add_argument(
        "profctl", type=Path, help="PREFIX/bin/profctl, or any build of it for --rescore"
    )
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Lab(Path(), Path(folder), options.profctl.absolute())) as lab,
    ):
        rows = list(measure(lab, options))
    print(*rows, sep="\n")
    sys.exit(any(row.missed for row in rows))


if __name__ == "__main__":
    main()
