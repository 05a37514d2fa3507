"""Builds the benchmarks and an installed tree, and hands over to bench/run.py."""

import os
import subprocess
import sys

from tools.checkout import ROOT, SCRATCH, bazel, bazel_bin


def main() -> None:
    prefix = SCRATCH / "bench-prefix"
    # Standard output is left to the results.
    failure = bazel("build", "--show_result=0", "//bench/...") or subprocess.call(
        [ROOT / "dev", "install", prefix], stdout=sys.stderr
    )
    if failure:
        sys.exit(failure)
    arguments = ["--bin", str(bazel_bin()), "--prefix", str(prefix), *sys.argv[1:]]
    os.environ["PYTHONPATH"] += os.pathsep + str(ROOT / "tests")  # For the harness.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "bench.run", *arguments])


if __name__ == "__main__":
    main()
