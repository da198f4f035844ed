"""Replacing a user's file atomically, and checking that the old file is safe to replace."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from typing import TYPE_CHECKING

from . import platforms

if TYPE_CHECKING:
    from collections.abc import Collection, Iterator


def save(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a temporary file and rename it, so an OSError leaves the old file and no debris."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as file:
            file.write(data)
        return
    real = os.path.realpath(path)
    unfinished = os.path.join(os.path.dirname(real), f".{os.urandom(8).hex()}.aotc-unfinished")
    try:
        with open(unfinished, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name with no contents
        with contextlib.suppress(OSError):  # there may be no old file
            shutil.copymode(real, unfinished)
        platforms.replace(unfinished, real)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(unfinished)


@contextlib.contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[bool]:
    """Lock the folder that holds `path`, which leaves no lock file in the user's tree.

    Yields False, and locks nothing, where a folder cannot be locked, as on NFS.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.callback(platforms.lock_folder(os.path.dirname(os.path.realpath(path))))
            is_locked = True
        except OSError:
            is_locked = False
        yield is_locked


def is_vacant(path: str | os.PathLike[str]) -> bool:
    """Whether `path` has no data to lose: it is missing, empty, a pipe or a device."""
    return not (os.path.isfile(path) and os.path.getsize(path))


def may_replace(path: str | os.PathLike[str], keys: Collection[str]) -> bool:
    """Whether the path is vacant, or holds a JSON object with these keys."""
    if is_vacant(path):
        return True
    try:
        with open(path, "rb") as file:
            document = json.load(file)
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(document, dict) and all(key in document for key in keys)
