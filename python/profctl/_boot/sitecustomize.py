"""What `profctl run` puts first on PYTHONPATH. Any Python from 2.7 on may run it."""

import os
import sys


def _main():  # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    # Python 2 empties a module that nothing refers to.
    this = sys.modules.pop(__name__)
    boot = None
    try:
        if sys.version_info >= (3, 10):  # noqa: UP036
            boot = __import__("_profctl_boot").Boot(os.path.dirname(folder))
    except Exception as error:
        _report(error)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    try:
        # Run the job's own sitecustomize. If there is none, `site` handles the ImportError as
        # usual.
        __import__("sitecustomize")
    finally:
        # Start after the job's sitecustomize, which may be what puts torch on the path.
        if boot:
            boot.start()
        del this


def _report(error):  # type: (Exception) -> None
    import time

    message = "python cannot load profctl's start-up code: " + ascii(error)
    try:
        name = "error-" + str(time.time_ns()) + "-" + str(os.getpid())
        path = os.path.join(os.environ["PROFCTL_RUN_FOLDER"], name)
        try:
            os.symlink(message[:1023], path)
        except OSError:
            os.mkdir(path)
    except (KeyError, OSError):
        pass  # The command has ended.


_main()
