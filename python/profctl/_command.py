"""Finds the `profctl` command that came with the package, and hands this process over to it.

The wheel's launcher loads this file without the package, so it imports none of the package.
"""

import os
import sys


def command_path() -> str:
    package = os.path.dirname(os.path.realpath(__file__))
    tree = os.path.join(package, "_tree")
    if not os.path.isdir(tree):  # Not from a wheel: this is PREFIX/lib/profctl/python/profctl.
        tree = os.path.normpath(os.path.join(package, "../../../.."))
    return os.path.join(tree, "bin/profctl")


def cannot_run(error: OSError) -> str:
    return f"cannot run the package's command, {command_path()}: {error.strerror}"


def _original_environment() -> dict[bytes, bytes]:
    """The environment before Python changed it, as it does to LC_CTYPE in the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def main() -> None:
    import signal

    # Python ignores these, and the program of `profctl run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = command_path()
    try:
        os.execve(path, [path, *sys.argv[1:]], _original_environment())
    except OSError as error:
        sys.exit(f"profctl: error: {cannot_run(error)}")
