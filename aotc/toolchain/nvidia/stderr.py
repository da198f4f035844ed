"""Capturing what NVIDIA's libraries write to standard error instead of to their logs."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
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


def _scratch_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        # In memory, so a full disk cannot truncate it.
        return open(os.memfd_create("stderr"), "w+b")
    return tempfile.TemporaryFile()
