"""Finds a folder for the native callback in which no other user can plant a library."""

import contextlib
import os
import stat
from pathlib import Path

from profctl._error import Error

_SHARED_FOLDERS = ["/tmp", "/var/tmp"]
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH
# A user namespace shows this owner for the files of every user that it does not map.
_UNMAPPED = 65534


def is_private(path: Path) -> bool:
    """Whether `path` exists, is no link, and can be written only by this user and root."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & _OTHERS_WRITE


def _guards_entries(folder: Path) -> bool:
    """Whether no other user can rename what this user or root has in `folder`."""
    status = folder.lstat()
    # Only root makes folders at the top, such as /tmp and /home, even where it is not mapped.
    owners = [0, os.geteuid(), *([_UNMAPPED] if len(folder.parts) <= 2 else [])]
    return (
        stat.S_ISDIR(status.st_mode)
        and status.st_uid in owners
        and bool(status.st_mode & stat.S_ISVTX or not status.st_mode & _OTHERS_WRITE)
    )


def _make_private(folder: Path, mode: int) -> bool:
    """Goes from the top down, so that nothing can be swapped after it was checked."""
    for each in [*reversed(folder.parents), folder]:
        with contextlib.suppress(OSError):
            each.mkdir(mode)
        if not _guards_entries(each):
            return False
    return is_private(folder)


def cached_path(name: str) -> Path:
    """Where the file `name` is kept. It need not exist yet."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # Others may read this one, since an image that root builds may run as any user.
    folders = {Path(os.path.realpath(os.path.join(home, "profctl/pytorch"))): 0o755}
    for shared in filter(None, [os.environ.get("TMPDIR"), *_SHARED_FOLDERS]):
        folders[Path(os.path.realpath(shared), f"profctl-{os.geteuid()}")] = 0o700
    for folder, mode in folders.items():
        with contextlib.suppress(OSError):
            # An image may bring the file in a folder that is read-only.
            if _make_private(folder, mode) and (
                os.access(folder, os.W_OK) or is_private(folder / name)
            ):
                return folder / name
    raise Error(
        f"none of {', '.join(map(str, folders))} is writable by this user alone; set XDG_CACHE_HOME"
        " to a folder that no other user can write to or rename"
    )
