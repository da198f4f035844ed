"""One link by the driver: a CUlinkState, with its options and its logs. Numbers follow cuda.h."""

from __future__ import annotations

import ctypes
import os
from ctypes import addressof, byref, c_int, c_size_t, c_void_p, create_string_buffer

from .. import driver
from ..errors import LinkError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# CUjitInputType
KINDS = ("cubin", "ptx", "fatbin", "object", "library")

# CUjit_option
MAX_REGISTERS, THREADS_PER_BLOCK, OPTIMIZATION_LEVEL, TARGET = 0, 1, 7, 9
DEBUG_INFO, VERBOSE, LINE_INFO = 11, 12, 13
_INFO_LOG, _INFO_LOG_SIZE, _ERROR_LOG, _ERROR_LOG_SIZE = 3, 4, 5, 6

_LOG_SIZE = 1 << 16

_UNFIT = (200, 209)  # invalid image, no binary for GPU
_WHAT_FITS = (
    "An input needs device code for the link's architecture, compiled with -rdc=true by a CUDA "
    "that is no newer than the driver's."
)


class LinkState:
    """A CUlinkState. The context that it was created in must be current for every call."""

    def __init__(self, options: Mapping[int, int]) -> None:
        self._info, self._errors = create_string_buffer(_LOG_SIZE), create_string_buffer(_LOG_SIZE)
        settings = {**options, _INFO_LOG: addressof(self._info), _INFO_LOG_SIZE: _LOG_SIZE}
        settings |= {_ERROR_LOG: addressof(self._errors), _ERROR_LOG_SIZE: _LOG_SIZE}
        self._options = _arrays(settings)  # kept, since the driver writes into them
        self._handle = c_void_p()
        self._call("starting a link", "cuLinkCreate_v2", *self._options, byref(self._handle))

    @property
    def info_log(self) -> str:
        return self._info.value.decode(errors="replace").strip()

    def add(self, kind: str, name: str, data: bytes) -> None:
        if kind == "ptx" and not data.endswith(b"\0"):
            data += b"\0"
        arguments = self._handle, KINDS.index(kind), data, len(data), os.fsencode(name)
        self._call(f"adding {name}", "cuLinkAddData_v2", *arguments, 0, None, None)

    def complete(self, owner: str) -> bytes:
        """Link, and return a copy of the cubin: the driver frees its own with the link state."""
        cubin, size = c_void_p(), c_size_t()
        self._call(f"linking {owner}", "cuLinkComplete", self._handle, byref(cubin), byref(size))
        return ctypes.string_at(cubin, size.value)

    def destroy(self) -> None:
        driver.call("cuLinkDestroy", self._handle)

    def _call(self, action: str, function: str, *arguments: object) -> None:
        status = driver.attempt(function, *arguments)
        if status:
            errors = self._errors.value.decode(errors="replace").strip()
            lines = [str(driver.failure(action, status)), errors, self.info_log]
            if status in _UNFIT:
                lines.append(_WHAT_FITS)
            error = LinkError("\n".join(filter(None, lines)))
            error.code, error.error_log, error.info_log = status, errors, self.info_log
            raise error


def _arrays(options: Mapping[int, int]) -> tuple[int, Any, Any]:
    count = len(options)
    return count, (c_int * count)(*options), (c_void_p * count)(*options.values())
