"""Two users who share a node. Only root can act as them."""

import codecs
import contextlib
import os
import subprocess
from collections.abc import Iterator

import pytest

OWNER, STRANGER = 54321, 54322


def as_user(user: int) -> list[str]:
    """Begins a command that runs as `user`, yet reaches the build and the test's folder."""
    words = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    words += ["--securebits=+no_setuid_fixup"]
    words += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    if os.geteuid() != 0 or subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("needs root, and setpriv")
    return words


@contextlib.contextmanager
def acting_as(user: int) -> Iterator[None]:
    """The sockets that this process makes meanwhile are `user`'s."""
    as_user(user)
    codecs.lookup("idna")  # Connecting imports it, from a folder that `user` may not read.
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
