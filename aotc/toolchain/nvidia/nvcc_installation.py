"""The nvcc that `compiler = "nvcc"` runs."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from aotc.toolchain.nvidia.wheels import find_program
from aotc.toolchain.platforms import HOST_COMPILER_OF_NVCC

MISSING = 'Install the extra with `pip install "aotc[nvcc]"`, or put nvcc on PATH or in CUDACXX.'

_ENVIRONMENT = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH")


def find_nvcc() -> str | None:
    named = os.environ.get("CUDACXX")
    found = filter(None, map(shutil.which, [named] if named else _places()))
    return next(map(os.path.abspath, found), None)


def describe(nvcc: str) -> str:
    """nvcc's name and version, as in `nvcc 13.0.88`."""
    version = re.search(r"\bV(\d[\d.]+)", _output_of(nvcc, "--version"))
    return f"nvcc {version[1] if version else 'of an unknown version'}"


def supported_capabilities(nvcc: str) -> tuple[int, ...]:
    listed = re.findall(r"sm_(\d+)", _output_of(nvcc, "--list-gpu-code"))
    return tuple(sorted(set(map(int, listed))))


def identity(host_compiler: str) -> str | None:
    """A hash of nvcc's path, both compilers' versions and their environment. None without nvcc."""
    nvcc = find_nvcc()
    if nvcc is None:
        return None
    host = host_compiler or os.environ.get("NVCC_CCBIN", "")
    if not host or os.path.isdir(host):
        host = os.path.join(host, HOST_COMPILER_OF_NVCC)
    versions = [_output_of(program, "--version") for program in (nvcc, host)]
    settings = [os.environ.get(name) for name in _ENVIRONMENT]
    return hashlib.sha256(ascii([nvcc, versions, settings]).encode()).hexdigest()


def _places() -> Iterator[str]:
    """Where to look for nvcc. The `aotc[nvcc]` wheel is first, since it matches our libraries."""
    if from_wheel := find_program("nvidia-cuda-nvcc", "nvcc"):
        yield from_wheel
    yield "nvcc"
    for home in (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"):
        if home:
            yield os.path.join(home, "bin", "nvcc")


def _output_of(*command: str) -> str:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return ""
    return (result.stdout + result.stderr).decode(errors="replace")
