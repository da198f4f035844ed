"""Packing cubins and PTX into a fatbin.

This uses ctypes, since another package may pin a cuda-bindings that predates its nvFatbin module.
"""

from __future__ import annotations

from ctypes import byref, c_char_p, c_size_t, c_void_p, create_string_buffer

from aotc.errors import BuildError
from aotc.manifest.files import encode
from aotc.runtime.targets import architecture, is_ptx
from aotc.toolchain.job import Pack
from aotc.toolchain.nvidia.libraries import open_library


def pack(task: Pack) -> bytes:
    targets, images, compress, identifier = task
    # Without -compress-all, cubins under 10 MB are left as they are.
    options = [b"-compress-all", f"-compress-mode={compress}".encode()]
    if compress == "none":
        options = [b"-compress=false"]
    handle, size = c_void_p(), c_size_t()
    _call("Create", byref(handle), (c_char_p * len(options))(*options), c_size_t(len(options)))
    try:
        for target, image in zip(targets, images, strict=True):
            names = architecture(target).encode(), encode(identifier)
            if is_ptx(target):
                if not image.startswith(b"//"):  # nvFatbin 12.9 takes the first line for a comment
                    image = b"//\n" + image
                _call("AddPTX", handle, image + b"\0", c_size_t(len(image) + 1), *names, b"")
            else:
                _call("AddCubin", handle, image, c_size_t(len(image)), *names)
        _call("Size", handle, byref(size))
        fatbin = create_string_buffer(size.value)
        _call("Get", handle, fatbin)
        return fatbin.raw
    finally:
        _call("Destroy", byref(handle))


def _call(function: str, *arguments: object) -> None:
    library = open_library("nvfatbin")
    if status := getattr(library, f"nvFatbin{function}")(*arguments):
        library.nvFatbinGetErrorString.restype = c_char_p
        reason = (library.nvFatbinGetErrorString(status) or b"no reason").decode()
        raise BuildError("nvFatbin", f"{function} failed: {reason}", "Check the free memory.")
