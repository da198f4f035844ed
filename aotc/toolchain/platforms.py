"""What a build does differently by the machine that runs it. See nvidia/windows_files.py too.

Device code takes its data model from the host. On Arm `char` is unsigned, though DWARF calls it
signed, so aotc makes it signed. On Windows `long` has 32 bits, which aotc's headers allow for. No
flag can change that: with `--force-lp64`, NVRTC's own `min(long, long)` still takes 32.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path

from aotc.runtime.platforms import IS_WINDOWS as IS_WINDOWS

# With `char` signed everywhere, this is all that differs between the data models.
DATA_MODEL = "LLP64" if IS_WINDOWS else "LP64"
HAS_PROC = sys.platform == "linux" and os.path.isdir("/proc/self/fd")  # Wine may show one too

HOST_COMPILER_OF_NVCC = "cl" if IS_WINDOWS else "gcc"

NVRTC_SIGNED_CHAR = ("-Xcudafe=--signed_chars",)
NVCC_SIGNED_CHAR = (
    () if IS_WINDOWS else ("--compiler-options=-fsigned-char", "-Xcicc=--signed_chars")
)

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def with_slashes(paths: str) -> str:
    """A path, or one on each line, as aotc spells them on every system."""
    return paths.replace("\r\n", "\n").replace("\\", "/") if IS_WINDOWS else paths


def change_time_ns(status: os.stat_result) -> int:
    """When a file last changed. On Windows, `st_ctime` is when it was made."""
    return status.st_mtime_ns if IS_WINDOWS else status.st_ctime_ns


def mark_as_changed(path: Path) -> None:
    """Advance a file's `change_time_ns`. On Linux, editors and make see no change."""
    status = path.stat()
    if IS_WINDOWS:
        os.utime(path)
    else:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def exchange_folders(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Returns False where the system cannot."""
    import ctypes

    renameat2 = None if IS_WINDOWS else getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE
    return renameat2 is not None and renameat2(*arguments) == 0


def run_with_a_deep_stack(function: Callable[[], object]) -> None:
    """NVRTC recurses deeply. Linux's main thread has 8 MiB, but Python's on Windows has only 2."""
    if not IS_WINDOWS:
        function()
        return
    import threading

    threading.stack_size(64 << 20)
    thread = threading.Thread(target=function)
    thread.start()
    threading.stack_size(0)
    thread.join()
