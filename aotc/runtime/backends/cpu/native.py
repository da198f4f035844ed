"""Loading the cpu runtime, which runs the libraries of the cpu target and makes its tensor maps."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import c_int, c_uint, c_void_p

from ...errors import NoImageError
from ...files import read_beside
from ...platforms import library_suffix, load_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_runtimes: dict[str, ctypes.CDLL] = {}  # this package's cpu runtime, once it is loaded


def opened(data: bytes, owner: str) -> ctypes.CDLL:
    try:
        return load_library(data, owner)
    except OSError as error:
        raise NoImageError(
            f"{owner} cannot run on this cpu: {error}. Build the package on this machine."
        ) from None


def cpu_runtime() -> ctypes.CDLL:
    """Raises PackageError if the package has none for this platform."""
    name = f"runtime{library_suffix()}"
    if name not in _runtimes:
        data = read_beside(sys.modules[__name__], os.path.join(os.path.dirname(__file__), name))
        _runtimes.setdefault(name, opened(data, "the cpu runtime"))
    return _runtimes[name]


def tiled_encoder() -> Any:
    """The cpu target's cuTensorMapEncodeTiled, as a ctypes function that returns a CUresult.

    Raises PackageError if the package has no cpu target for this platform.
    """
    arguments = c_void_p, c_uint, c_uint, *[c_void_p] * 5, *[c_uint] * 4
    return ctypes.CFUNCTYPE(c_int, *arguments)(("aotc_encode_tiled", cpu_runtime()))
