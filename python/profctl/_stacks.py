"""Python frames for `--sample` and `--stack`, which the `_frames` extension reads."""

import contextlib


def enable() -> None:
    """From now on samples have Python frames, or the sample source's note says why not."""
    # Without the extension there is nothing that could tell the agent.
    with contextlib.suppress(ImportError):
        from profctl import _frames

        _frames.enable()


def disable() -> None:
    """Once this returns nothing reads the interpreter, so it may be finalised."""
    with contextlib.suppress(ImportError):
        from profctl import _frames

        _frames.disable()


def stack_writer() -> int:
    """The address of `size_t write(char* out, size_t room)`, or 0 if frames cannot be read.

    It writes the calling thread's frames as lines of `/path/file.py:LINE function`, innermost
    first and as many as fit. It needs no GIL.
    """
    try:
        from profctl import _frames
    except ImportError:
        return 0
    return _frames.stack_writer()
