"""Capturing what NVIDIA's libraries write to streams and files, and not to their logs."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

T = TypeVar("T")

_DESCRIPTORS = "/proc/self/fd"
_FIRST_DESCRIPTOR = 190
_TOKEN = os.urandom(8).hex()


def with_stderr(call: Callable[[], T]) -> tuple[T, str]:
    with _scratch_file() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            result = call()
        finally:
            os.dup2(original, 2)
            os.close(original)
        file.seek(0)
        return result, os.fsdecode(file.read())


def with_output_file(call: Callable[[str], T]) -> tuple[T, bytes]:
    """Call with the path of a file to write. Returns its contents too.

    The path is the same each time, since a precompiled header serves only the same flags.
    """
    if not os.path.isdir(_DESCRIPTORS):
        path = Path(tempfile.gettempdir(), f"aotc-{os.getpid()}-{_TOKEN}")
        try:
            return call(str(path)), path.read_bytes() if path.exists() else b""
        finally:
            path.unlink(missing_ok=True)
    import fcntl

    with _scratch_file() as file:
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        try:
            return call(f"{_DESCRIPTORS}/{descriptor}"), file.read()
        finally:
            os.close(descriptor)


def _scratch_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        # In memory, so a full disk cannot truncate it.
        return open(os.memfd_create("aotc"), "w+b")
    return tempfile.TemporaryFile()
