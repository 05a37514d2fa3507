"""A RunMetadata file as TensorFlow's own message classes and its Timeline see it."""

import json
import os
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
    def __init__(self, prefix: Path, path: Path) -> None:
        script = Path(__file__).with_name("read_run_metadata.py")
        output = subprocess.run(
            [*without_network(), prefix / "bin/python", "-I", script, path],
            env={**os.environ, "NO_GCE_CHECK": "true"},
            stdout=subprocess.PIPE,
            check=True,
            timeout=300,
        ).stdout
        seen = json.loads(output)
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
