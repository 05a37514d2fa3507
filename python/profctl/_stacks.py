"""Python frames for `--sample`, `--stack` and snapshots, which the `_frames` extension reads."""

import contextlib
import os


def _report_obstacle(why: str) -> None:
    """Gives the sample source its note, where there is no extension to do that."""
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        library = ctypes.CDLL("libprofctl.so", mode=os.RTLD_NOLOAD)
        library.profctl_internal_set_frame_obstacle(why.encode(errors="replace"))


def enable() -> None:
    """From now on samples have Python frames, or the sample source's note says why not."""
    try:
        from profctl import _frames
    except ImportError as error:
        _report_obstacle(f"the extension that reads them cannot be loaded ({error})")
    else:
        _frames.enable()


def disable() -> None:
    """Once this returns nothing reads the interpreter, so it may be finalised. It is final."""
    with contextlib.suppress(ImportError):
        from profctl import _frames

        _frames.disable()


def stack_writer() -> int:
    """The address of `size_t write(char* out, size_t room)`, or 0 if frames cannot be read.

    It writes the calling thread's frames as lines of `/path/file.py:LINE function`, innermost
    first and as many as fit. It needs no GIL, and after `disable` it writes nothing.
    """
    try:
        from profctl import _frames
    except ImportError:
        return 0
    return _frames.stack_writer()
