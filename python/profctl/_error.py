"""The package's one exception."""


class Error(RuntimeError):
    """Something that profctl was asked to do failed. The message says why."""

    __module__ = "profctl"  # Tracebacks and pickles give its public name.
