"""Loading the wheels' shared libraries."""

from __future__ import annotations

import ctypes
import functools
import os
import re

from aotc.errors import InputError
from aotc.toolchain.installation import REINSTALL, library_wheel


@functools.cache
def load_library(name: str) -> None:
    """Load the wheel's library before cuda.bindings looks, since it would settle for any."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    pattern = re.compile(rf"lib{name}\.so\.\d+|{name}(64)?_\d+_0\.dll")
    files = [file for file in library_wheel(name).files or () if pattern.fullmatch(file.name)]
    if not files:
        raise InputError(name, "the library is missing from its wheel", REINSTALL)
    own = os.path.abspath(files[0].locate())
    try:
        ctypes.CDLL(own)
        used = load_nvidia_dynamic_lib(name).abs_path or own
    except (OSError, RuntimeError) as error:
        raise InputError(own, f"cannot be loaded: {error}", REINSTALL) from None
    if not os.path.samefile(used, own):
        raise InputError(
            used,
            f"is already loaded, and may not match the headers that come with {own}",
            "Build in a process that has not loaded another CUDA.",
        )
