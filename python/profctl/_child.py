"""Runs the package's command as a child process, and turns its failures into exceptions."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from typing import IO, TypeVar

from profctl._command import cannot_run, command_path
from profctl._error import Error

_T = TypeVar("_T")
_COMPLETE, _FAILED, _USAGE, _PARTIAL = range(4)


def flag_words(flags: Mapping[str, object]) -> list[str]:
    """Spells `num_steps=3` as `--num-steps=3`, so that no value can be taken for a flag."""
    words = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            raise ValueError(f"{name} takes a value, not {value}")
        if value is not None:
            # After a bare `=` the command would take the next word for the value.
            words += [f"{flag}={value}"] if str(value) else [flag, ""]
    return words


def switch_words(switches: Mapping[str, object]) -> list[str]:
    return ["--" + name.replace("_", "-") for name, on in switches.items() if on]


def run(words: list[str], read: Callable[[IO[bytes]], _T]) -> tuple[_T, list[str]]:
    """Returns what `read` makes of the command's whole output, and the command's warnings."""
    with tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                [command_path(), *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        except OSError as error:
            raise Error(cannot_run(error)) from error
        with child:
            assert child.stdout
            try:
                result = read(child.stdout)
            except BaseException:
                _stop(child)
                raise
        log.seek(0)
        text = log.read().decode(errors="backslashreplace")

    messages = re.sub(r"(?m)^profctl: (error|warning): ", "", text).splitlines()
    if child.returncode in (_COMPLETE, _PARTIAL):
        return result, messages
    if child.returncode == _USAGE:
        raise ValueError("\n".join(messages))
    if child.returncode != _FAILED:
        code = child.returncode
        how = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
        messages.append(f"profctl {words[0]} {how}")
    raise Error("\n".join(messages))


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """Lets a capture finish its file, unless we are interrupted again."""
    try:
        child.terminate()
        child.communicate()
    finally:
        child.kill()
        child.wait()
