"""Standing between NVRTC's DLL and the files that it opens, on Windows.

The DLL reads names in the system's code page, though sources and aotc spell them in UTF-8. And it
must sometimes read a copy in place of a header, for which Linux has a mirror of symbolic links; an
ordinary Windows account cannot make those.

No flag helps with either. So a few of its imports from kernel32.dll are pointed at the functions
here, in this process only, as LD_PRELOAD would do. It then works as it does on a Windows that is
set to UTF-8.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p, c_wchar_p
from typing import Any

assert sys.platform == "win32"

_PAGE_READWRITE = 4
_LOCALE = {0x1001: b"English", 0x7: b"USA", 0x1004: b"65001"}  # by GetLocaleInfo's numbers
_PE_HEADER_POINTER, _IMPORT_ADDRESS_DIRECTORY = 0x3C, 232  # offsets in a PE32+ image

# The functions that take a path first, with the number of their other parameters.
_TAKE_A_PATH = {
    "CreateFile": 6,
    "GetFileAttributes": 0,
    "DeleteFile": 0,
    "CreateDirectory": 1,
    "RemoveDirectory": 0,
}

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_callbacks: dict[str, object] = {}  # the DLL is never unloaded, so these must last
_copies: dict[str, str] = {}


def intercept(library: ctypes.CDLL) -> None:
    """Make a loaded DLL take names as UTF-8, and obey `redirected`."""
    replace = functools.partial(_replace_import, library)
    for name, count in _TAKE_A_PATH.items():
        rest = [c_size_t] * count
        wide, narrow = (_prototype(c_size_t, path, *rest) for path in (c_wchar_p, c_char_p))
        call = _with_real_path(wide((f"{name}W", _kernel32)))
        replace(f"{name}W", wide, call)
        replace(f"{name}A", narrow, call)
    prototype = _prototype(c_int, c_uint, c_uint, c_void_p, c_int)
    original = prototype(("GetLocaleInfoA", _kernel32))

    def locale_info(locale: int, kind: int, buffer: int, size: int) -> int:
        answer = _LOCALE.get(kind, b"") + b"\0"
        if kind not in _LOCALE or size < len(answer):
            return int(original(locale, kind, buffer, size))
        ctypes.memmove(buffer, answer, len(answer))
        return len(answer)

    replace("GetLocaleInfoA", prototype, locale_info)


@contextlib.contextmanager
def redirected(copies: Mapping[str, str]) -> Iterator[None]:
    """Meanwhile, the DLL opens each of these files' copy instead."""
    assert "CreateFileW" in _callbacks, "this NVRTC does not open its files as aotc expects"
    _copies.update({_identity(path): copy for path, copy in copies.items()})
    try:
        yield
    finally:
        _copies.clear()


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _with_real_path(call: Callable[..., int]) -> Callable[..., int]:
    def with_real_path(path: str | bytes | None, *rest: int) -> int:
        if isinstance(path, bytes):
            path = path.decode(errors="replace")
        if path and _copies:
            path = _copies.get(_identity(path), path)
        return call(path, *rest)

    return with_real_path


def _prototype(*types: Any) -> Any:
    return ctypes.WINFUNCTYPE(*types, use_last_error=True)


def _replace_import(library: ctypes.CDLL, name: str, prototype: Any, function: Any) -> None:
    """Change the entry of the DLL's import address table that holds a function of kernel32's."""
    base = library._handle
    header = base + c_uint.from_address(base + _PE_HEADER_POINTER).value
    start, size = (c_uint * 2).from_address(header + _IMPORT_ADDRESS_DIRECTORY)
    table = (c_void_p * (size // 8)).from_address(base + start)
    original = ctypes.cast(_kernel32[name], c_void_p).value
    callback = prototype(function)
    protection = c_uint()
    _kernel32.VirtualProtect(table, c_size_t(size), _PAGE_READWRITE, ctypes.byref(protection))
    for index, address in enumerate(table):
        if address == original:
            table[index] = ctypes.cast(callback, c_void_p).value
            _callbacks[name] = callback
    _kernel32.VirtualProtect(table, c_size_t(size), protection, ctypes.byref(protection))
