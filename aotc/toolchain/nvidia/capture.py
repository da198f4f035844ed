"""Capturing what NVIDIA's libraries write to streams and files, and not to their logs."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from aotc.toolchain.platforms import HAS_PROC, IS_WINDOWS

T = TypeVar("T")

_STD_ERROR_HANDLE = -12
_FIRST_DESCRIPTOR = 190
_TOKEN = os.urandom(8).hex()


def loading(load: Callable[[], T]) -> T:
    """Load a library so that `with_stderr` can capture it.

    A DLL keeps the handle for standard error that it saw as it loaded, so it gets a lasting file.
    """
    if sys.platform != "win32":
        return load()
    import ctypes
    import msvcrt

    kernel32 = ctypes.WinDLL("kernel32")
    kernel32.GetStdHandle.restype = ctypes.c_void_p
    kernel32.SetStdHandle.argtypes = ctypes.c_int, ctypes.c_void_p
    original = kernel32.GetStdHandle(_STD_ERROR_HANDLE)
    kernel32.SetStdHandle(_STD_ERROR_HANDLE, msvcrt.get_osfhandle(_lasting_file().fileno()))
    try:
        return load()
    finally:
        kernel32.SetStdHandle(_STD_ERROR_HANDLE, original)


def with_stderr(call: Callable[[], T]) -> tuple[T, str]:
    if IS_WINDOWS:
        lasting = _lasting_file()
        lasting.seek(0)
        lasting.truncate()
        result = call()
        lasting.seek(0)
        return result, lasting.read().decode(errors="surrogateescape")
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
    if not HAS_PROC:
        path = Path(tempfile.gettempdir(), f"aotc-{os.getpid()}-{_TOKEN}")
        try:
            return call(str(path)), path.read_bytes() if path.exists() else b""
        finally:
            path.unlink(missing_ok=True)
    import fcntl

    with _scratch_file() as file:
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        try:
            return call(f"/proc/self/fd/{descriptor}"), file.read()
        finally:
            os.close(descriptor)


@functools.cache
def _lasting_file() -> IO[bytes]:
    return tempfile.TemporaryFile(buffering=0)


def _scratch_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        # In memory, so a full disk cannot truncate it.
        return open(os.memfd_create("aotc"), "w+b")
    return tempfile.TemporaryFile()
