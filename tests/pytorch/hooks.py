"""Captures that are sure to have PyTorch's hooks on.

A worker waits only a moment for the thread that switches them, and a paused machine can outlast
that. A test that counts operators must not begin until they are on.
"""

from harness import wait_until


def hooks_are_on(python):
    return python.run("""
        with profctl._worker._state.hooks._lock:
            result = bool(profctl._worker._state.hooks._kinds)
        """)


def recording_with_hooks(lab, python, *flags):
    """As `Lab.recording`, for one interpreter that nothing else records."""
    wait_until(lambda: not hooks_are_on(python), "the last capture's hooks are off")
    capture = lab.recording([python], *flags)
    wait_until(lambda: hooks_are_on(python), "the hooks are on")
    return capture
