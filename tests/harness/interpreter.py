"""A Python process that runs whatever code it is sent."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any

from harness.processes import Lab, Worker

_PROGRAM = """
import json, sys, traceback
scope = {"__name__": "job"}
print("ready", flush=True)
for line in sys.stdin:
    try:
        exec(compile(json.loads(line), "job.py", "exec"), scope)
        reply = {"result": scope.pop("result", None)}
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
"""


class Interpreter(Worker):
    def __init__(
        self, lab: Lab, python: object, env: dict[str, str], under: Sequence[str] = ()
    ) -> None:
        super().__init__(lab.spawn([*under, python, "-c", _PROGRAM], env), "127.0.0.1")

    def send(self, command: str) -> None:
        super().send(json.dumps(textwrap.dedent(command)))

    def result(self) -> Any:
        """What the code that was sent left in the variable `result`."""
        reply = json.loads(self.answer())
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def run(self, code: str) -> Any:
        self.send(code)
        return self.result()

    def do(self, command: str) -> str:
        """The value of `profctl.COMMAND()`, as the native workers give theirs."""
        return str(self.run(f"result = int(profctl.{command}())"))

    def serve(self, arguments: str = "") -> "Interpreter":
        self.port = self.run(
            f"import profctl; result = profctl.serve('127.0.0.1:0', {arguments}).port"
        )
        self.address = f"127.0.0.1:{self.port}"
        return self
