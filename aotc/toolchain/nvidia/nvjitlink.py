"""One run of nvJitLink."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aotc.binary.objects import Part
from aotc.toolchain.nvidia.capture import with_stderr
from aotc.toolchain.nvidia.libraries import load_library

_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]\n"
    "from aotc.toolchain.nvidia.nvjitlink import serve; serve()"
)

# After a link has failed, another in the same process may crash.
_has_failed = False


@dataclass(frozen=True)
class Linked:
    image: bytes  # empty if it failed
    log: str


def link(parts: Sequence[Part], options: Sequence[str]) -> Linked:
    global _has_failed
    if _has_failed:
        command = [sys.executable, "-c", _SERVE, *sys.path]
        child = subprocess.run(command, input=pickle.dumps((parts, options)), capture_output=True)
        if child.returncode:
            return Linked(b"", "error: the linker crashed")
        result: Linked = pickle.loads(child.stdout)
        return result
    (image, log), stray = with_stderr(lambda: _link(parts, options))
    # A duplicate symbol is reported only on standard error.
    _has_failed = not image or "error" in stray
    return Linked(b"" if _has_failed else image, log + stray)


def serve() -> None:
    pickle.dump(link(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


def _link(parts: Sequence[Part], options: Sequence[str]) -> tuple[bytes, str]:
    load_library("nvJitLink")
    from cuda.bindings import nvjitlink

    def fetch(get_size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
        data = bytearray(get_size(handle))
        if data:
            get(handle, data)
        return bytes(data)

    try:
        handle = nvjitlink.create(len(options), list(options))
    except nvjitlink.nvJitLinkError as error:
        return b"", f"error: the linker refuses {' '.join(options)}: {error}"
    try:
        for part in parts:
            data = part.data + b"\0" if part.kind == "ptx" else part.data
            kind = getattr(nvjitlink.InputType, part.kind.upper())
            nvjitlink.add_data(handle, kind, data, len(data), part.name)
        nvjitlink.complete(handle)
        if "-ptx" in options:
            image = fetch(nvjitlink.get_linked_ptx_size, nvjitlink.get_linked_ptx).rstrip(b"\0")
        else:
            image = fetch(nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin)
    except nvjitlink.nvJitLinkError:
        image = b""
    errors = fetch(nvjitlink.get_error_log_size, nvjitlink.get_error_log)
    information = fetch(nvjitlink.get_info_log_size, nvjitlink.get_info_log)
    nvjitlink.destroy(handle)
    return image, (errors + information).replace(b"\0", b"").decode(errors="replace")
