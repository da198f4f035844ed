"""Capturing what NVIDIA's libraries write to streams and files, and not to their logs."""

from __future__ import annotations

import ctypes
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

T = TypeVar("T")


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


def with_output_file(call: Callable[[str | None], T]) -> tuple[T, bytes]:
    """Call with the path of a file to write, or None for standard output. Returns the bytes too.

    The path is the same each time, since a precompiled header serves only the same flags.
    """
    if platform.libc_ver()[0] == "glibc":
        return _with_stdout_in_memory(lambda: call(None))
    path = Path(tempfile.gettempdir(), f"aotc-{os.getpid()}.out")
    path.touch(exist_ok=False)
    try:
        return call(str(path)), path.read_bytes()
    finally:
        path.unlink(missing_ok=True)


def _with_stdout_in_memory(call: Callable[[], T]) -> tuple[T, bytes]:
    """NVRTC flushes each line that it writes, and to a file that adds a tenth to a compile.

    glibc lets a program assign another stream to `stdout`.
    """
    libc = ctypes.CDLL(None)
    libc.open_memstream.restype = ctypes.c_void_p
    data, size = ctypes.c_void_p(), ctypes.c_size_t()
    stream = libc.open_memstream(ctypes.byref(data), ctypes.byref(size))
    if not stream:
        raise MemoryError
    stdout = ctypes.c_void_p.in_dll(libc, "stdout")
    original, stdout.value = stdout.value, stream
    try:
        result = call()
    finally:
        stdout.value = original
        libc.fclose(ctypes.c_void_p(stream))
        written = ctypes.string_at(data, size.value)
        libc.free(data)
    return result, written


def _scratch_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        # In memory, so a full disk cannot truncate it.
        return open(os.memfd_create("aotc"), "w+b")
    return tempfile.TemporaryFile()
