"""What the `profctl` that pip puts on PATH runs.

It stands beside the package, because importing anything inside would load the agent.
"""

import os
import types
from importlib.machinery import SourceFileLoader


def main() -> None:
    command = types.ModuleType("profctl._command")
    command.__file__ = os.path.join(os.path.dirname(__file__), "profctl/_command.py")
    SourceFileLoader(command.__name__, command.__file__).exec_module(command)
    command.main()
