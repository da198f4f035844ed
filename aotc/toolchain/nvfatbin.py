"""Packing cubins and PTX into a fatbin."""

from __future__ import annotations

from collections.abc import Mapping

from aotc.runtime.compatibility import architecture, is_ptx
from aotc.toolchain.installation import Toolkit
from aotc.toolchain.libraries import load_library


def default_compression(toolkit: Toolkit) -> str:
    """The best that the toolkit's oldest driver reads: zstd needs R550; CUDA 12 runs on R525."""
    return "speed" if toolkit.version < (13, 0) else "size"


def pack(images: Mapping[str, bytes], compress: str, identifier: str) -> bytes:
    """`images` holds a cubin or PTX for each target."""
    load_library("nvfatbin")
    from cuda.bindings import nvfatbin

    # Without -compress-all, cubins under 10 MB are left as they are.
    options = ["-compress-all", f"-compress-mode={compress}"]
    if compress == "none":
        options = ["-compress=false"]
    handle = nvfatbin.create(options, len(options))
    try:
        for target, image in images.items():
            if is_ptx(target):
                text = image + b"\0"
                nvfatbin.add_ptx(handle, text, len(text), architecture(target), identifier, "")
            else:
                nvfatbin.add_cubin(handle, image, len(image), architecture(target), identifier)
        fatbin = bytearray(nvfatbin.size(handle))
        nvfatbin.get(handle, fatbin)
        return bytes(fatbin)
    finally:
        nvfatbin.destroy(handle)
