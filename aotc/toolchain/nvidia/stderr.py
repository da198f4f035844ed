"""What NVIDIA's libraries write past their logs, straight to standard error."""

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
        return open(os.memfd_create("stderr"), "w+b")  # which a full disk cannot cut short
    return tempfile.TemporaryFile()
