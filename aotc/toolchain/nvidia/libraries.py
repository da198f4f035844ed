"""Loading the wheels' libraries."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from pathlib import Path

from aotc.binary.objects import Part
from aotc.errors import InputError
from aotc.toolchain.nvidia.capture import loading
from aotc.toolchain.nvidia.installation import REINSTALL, library_wheel


@functools.cache
def load_library(name: str) -> None:
    """Load the wheel's library first, since cuda.bindings would accept any copy that it finds."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    if name == "nvrtc":  # NVRTC opens its builtins by name, and some releases fail to find them
        _open(_library_file(name, r"libnvrtc-builtins\.so\.[\d.]+|nvrtc-builtins64_\d+\.dll"))
    library = open_library(name)
    if sys.platform == "win32" and name == "nvrtc":
        from aotc.toolchain.nvidia.windows_files import intercept

        intercept(library)
    expected = library._name
    try:
        used = load_nvidia_dynamic_lib(name).abs_path or expected
    except (OSError, RuntimeError) as error:
        raise InputError(expected, f"cannot be loaded: {error}", REINSTALL) from None
    if not os.path.samefile(used, expected):
        raise InputError(
            used,
            f"is already loaded, and may not match the headers that come with {expected}",
            "Build in a process that has not loaded another CUDA.",
        )


@functools.cache
def open_library(name: str) -> ctypes.CDLL:
    return _open(_library_file(name, rf"lib{name}\.so\.\d+|{name}(64)?_\d+_0\.dll"))


def _open(path: str) -> ctypes.CDLL:
    try:
        return loading(lambda: ctypes.CDLL(path))
    except OSError as error:
        raise InputError(path, f"cannot be loaded: {error}", REINSTALL) from None


def device_runtime() -> Part:
    """libcudadevrt, which dynamic parallelism needs."""
    path = Path(_library_file("cudadevrt", r"libcudadevrt\.a|cudadevrt\.lib"))
    return Part(path.name, "library", path.read_bytes())


def _library_file(name: str, pattern: str) -> str:
    for file in library_wheel(name).files():
        if re.fullmatch(pattern, os.path.basename(file)):
            return file
    raise InputError(name, "the library is missing from its wheel", REINSTALL)
