"""The CUDA toolkit that pip installed. A system CUDA is never used, not even for one header."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import os
import re
from dataclasses import dataclass

from aotc.errors import InputError

_REINSTALL = "Reinstall aotc with pip, in an environment of its own if another package interferes."

# For each component, its wheel and the header folder inside that.
_CUDA_12_HEADERS = {
    "nvidia-cuda-runtime-cu12": "nvidia/cuda_runtime/include",
    "nvidia-cuda-cccl-cu12": "nvidia/cuda_cccl/include",
    "nvidia-cuda-nvcc-cu12": "nvidia/cuda_nvcc/include",
}
_LATER_HEADERS = {
    "nvidia-cuda-runtime": "nvidia/cu{major}/include",
    "nvidia-cuda-cccl": "nvidia/cu{major}/include/cccl",
    "nvidia-cuda-crt": "nvidia/cu{major}/include",
}
_LIBRARY_WHEELS = {"nvrtc": "nvidia-cuda-nvrtc", "nvfatbin": "nvidia-nvfatbin"}


@dataclass(frozen=True)
class Toolkit:
    version: tuple[int, int]
    compiler: str  # "NVRTC 13.5.79"
    include_dirs: tuple[str, ...]


@functools.cache
def find_toolkit() -> Toolkit:
    """Loads no library."""
    version = _library_wheel("nvrtc").version
    major, minor = map(int, version.split(".")[:2])
    folders = [
        str(_wheel(name).locate_file(folder.format(major=major)))
        for name, folder in (_CUDA_12_HEADERS if major == 12 else _LATER_HEADERS).items()
    ]
    return Toolkit((major, minor), f"NVRTC {version}", tuple(dict.fromkeys(folders)))


@functools.cache
def load_library(name: str) -> None:
    """Load the wheel's library before cuda.bindings looks, since it would settle for any."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    pattern = re.compile(rf"lib{name}\.so\.\d+|{name}(64)?_\d+_0\.dll")
    files = [file for file in _library_wheel(name).files or () if pattern.fullmatch(file.name)]
    if not files:
        raise InputError(name, "the library is missing from its wheel", _REINSTALL)
    own = os.path.abspath(files[0].locate())
    try:
        ctypes.CDLL(own)
        used = load_nvidia_dynamic_lib(name).abs_path or own
    except (OSError, RuntimeError) as error:
        raise InputError(own, f"cannot be loaded: {error}", _REINSTALL) from None
    if not os.path.samefile(used, own):
        raise InputError(
            used,
            f"is already loaded, and may not match the headers that come with {own}",
            "Build in a process that has not loaded another CUDA.",
        )


def _library_wheel(library: str) -> importlib.metadata.Distribution:
    # Wheels for CUDA 12 and 13 can lie side by side. The bindings serve only one of the two.
    is_cuda_12 = _wheel("cuda-bindings").version.startswith("12.")
    return _wheel(_LIBRARY_WHEELS[library] + ("-cu12" if is_cuda_12 else ""))


def _wheel(name: str) -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        raise InputError(name, "this wheel is not installed", _REINSTALL) from None
