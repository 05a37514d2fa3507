"""A RunMetadata file as TensorFlow's own message classes and its Timeline see it."""

import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any, NamedTuple


class Op(NamedTuple):
    """A span as Timeline draws it. Times are microseconds since the Unix epoch."""

    title: str
    start: int
    duration: int
    device: str
    inputs: list[str]


def without_network() -> list[str]:
    """Put before a command, gives it a network namespace with no way out."""
    return ["unshare", "-n" if os.geteuid() == 0 else "-rn"]


class TensorFlowView:
    def __init__(self, seen: dict[str, Any]) -> None:
        # In protobuf's JSON form: 64-bit integers are strings, and zeros are left out.
        self.message: dict[str, Any] = seen["message"]
        self.devices: list[dict[str, Any]] = self.message["step_stats"].get("dev_stats", [])
        rows = {e["pid"]: e["args"]["name"] for e in seen["events"] if e["ph"] == "M"}
        # The allocators' bytes, which Timeline works out from the outputs.
        self.memory = [(e["ts"], e["args"]) for e in seen["events"] if e["ph"] == "C"]
        self.ops = [
            Op(
                event["name"],
                event["ts"],
                event["dur"],
                rows[event["pid"]].removesuffix(" Compute"),
                [value for key, value in event["args"].items() if key.startswith("input")],
            )
            for event in seen["events"]
            if event["ph"] == "X"
        ]


class TensorFlow:
    """One process for all files, since the import takes seconds."""

    def __init__(self, prefix: Path) -> None:
        script = Path(__file__).with_name("read_run_metadata.py")
        self._python = subprocess.Popen(
            [*without_network(), prefix / "bin/python", "-I", script],
            env={**os.environ, "NO_GCE_CHECK": "true"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def close(self) -> None:
        self._python.kill()
        self._python.communicate()

    def read(self, path: Path) -> TensorFlowView:
        print(path, file=self._python.stdin, flush=True)
        assert select.select([self._python.stdout], [], [], 300)[0], "TensorFlow is silent"
        line = self._python.stdout.readline()
        assert line, "TensorFlow stopped: see its standard error"
        seen = json.loads(line)
        assert "error" not in seen, seen["error"]
        return TensorFlowView(seen)
