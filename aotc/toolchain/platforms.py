"""How the compilers differ by the machine that runs them, and what makes them agree.

Device code takes its data model from the host. On Arm `char` is unsigned, though DWARF calls it
signed, so aotc makes it signed. On Windows `long` has 32 bits, which aotc's headers allow for. No
flag can change that: with `--force-lp64`, NVRTC's own `min(long, long)` still takes 32.
"""

from __future__ import annotations

import os
import sys

IS_WINDOWS = sys.platform == "win32"
HAS_PROC = sys.platform == "linux" and os.path.isdir("/proc/self/fd")  # Wine may show one too

NVRTC_SIGNED_CHAR = ("-Xcudafe=--signed_chars",)
NVCC_SIGNED_CHAR = (
    () if IS_WINDOWS else ("--compiler-options=-fsigned-char", "-Xcicc=--signed_chars")
)


def with_slashes(paths: str) -> str:
    """A path, or one on each line, as aotc spells them on every system."""
    return paths.replace("\r\n", "\n").replace("\\", "/") if IS_WINDOWS else paths
