"""The real pprof, as Go ships it."""

import os
import re
import subprocess
from pathlib import Path


class Pprof:
    def __init__(self, prefix: Path) -> None:
        self._go = prefix / "bin/go"
        offline = {"GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
        self._env = os.environ | offline | {"GOCACHE": str(prefix / "go-cache")}

    def run(self, *args: str | Path) -> str:
        """Fails if pprof has anything to complain of."""
        done = subprocess.run(
            [self._go, "tool", "pprof", *args],
            env=self._env,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def top(self, *args: str | Path) -> dict[str, tuple[int, int]]:
        """Each function's self and total value, in nanoseconds for a time."""
        text = self.run("-top", "-unit=ns", "-nodefraction=0", "-nodecount=0", *args)
        rows = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+%  (.*)$", text, re.MULTILINE)
        return {name: (int(flat), int(total)) for flat, total, name in rows}
