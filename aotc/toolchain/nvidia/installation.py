"""The CUDA toolkit that pip installed. NVRTC never gets a header from a system CUDA."""

from __future__ import annotations

import functools
import os
import re
from typing import NamedTuple

from aotc.errors import InputError
from aotc.toolchain.nvidia.wheels import Wheel, find_wheel

REINSTALL = "Reinstall aotc with pip, in an environment of its own if another package interferes."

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
_LIBRARY_WHEELS = {
    "nvrtc": "nvidia-cuda-nvrtc",
    "nvfatbin": "nvidia-nvfatbin",
    "nvJitLink": "nvidia-nvjitlink",
    "cudadevrt": "nvidia-cuda-runtime",
}

_HEADERS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "headers")
# aotc's stand-in headers, which come first in `Toolkit.include_dirs`. See headers/README.md.
OWN_HEADERS = tuple(os.path.join(_HEADERS, name) for name in ("fixes", "device", "host", "include"))


class Toolkit(NamedTuple):
    version: tuple[int, int]
    compiler: str  # "NVRTC 13.5.79"
    include_dirs: tuple[str, ...]
    identity: str  # tells any two builds of the libraries apart, wherever they are installed

    @property
    def default_compression(self) -> str:
        """The best mode that its oldest driver can read: zstd needs R550; CUDA 12 runs on R525."""
        return "speed" if self.version < (13, 0) else "size"


@functools.cache
def find_toolkit() -> Toolkit:
    """Describe the installed toolkit from its wheels' metadata, without loading a library."""
    version = library_wheel("nvrtc").version
    major, minor = map(int, version.split(".")[:2])
    folders = [
        _wheel(name).locate(folder.format(major=major))
        for name, folder in (_CUDA_12_HEADERS if major == 12 else _LATER_HEADERS).items()
    ]
    if major == 12:  # cuRAND's optional headers; later versions put them with the rest
        folders.append(library_wheel("cudadevrt").locate("nvidia/curand/include"))
    # A wheel's RECORD has the hash of each of its libraries.
    records = "".join(library_wheel(name).record() for name in _LIBRARY_WHEELS)
    identity = " ".join([version, *sorted(re.findall(r"\.(?:so[.\d]*|dll|a|lib),(\S+)", records))])
    include_dirs = (*OWN_HEADERS, *dict.fromkeys(folders))
    return Toolkit((major, minor), f"NVRTC {version}", include_dirs, identity)


@functools.cache
def library_wheel(library: str) -> Wheel:
    return _wheel(_LIBRARY_WHEELS[library] + _wheel_suffix())


@functools.cache
def _wheel_suffix() -> str:
    """The suffix of the wheels that match cuda-bindings. CUDA 12 and 13 may both be installed."""
    return "-cu12" if _wheel("cuda-bindings").version.startswith("12.") else ""


@functools.cache
def _wheel(name: str) -> Wheel:
    wheel = find_wheel(name)
    if wheel is None:
        cause, remedy = "this wheel is not installed", REINSTALL
        if name.endswith("-cu12"):
            cause += ", and cuda-bindings is for CUDA 12, as a PyTorch for CUDA 12 may require"
            remedy = 'Install "aotc[cu12]". If that conflicts, give aotc an environment of its own.'
        raise InputError(name, cause, remedy)
    return wheel
