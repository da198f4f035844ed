"""One run of NVRTC."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aotc.errors import BuildError
from aotc.manifest.files import encode
from aotc.toolchain.job import Output
from aotc.toolchain.nvidia.libraries import load_library


def supported_capabilities() -> tuple[int, ...]:
    return tuple(_checked(_bindings().nvrtcGetSupportedArchs()))


def compile_program(
    name: str, text: str, flags: Sequence[str], names: Sequence[str], headers: Mapping[str, str]
) -> Output:
    """`names` are C++ name expressions, which NVRTC instantiates and mangles."""
    nvrtc = _bindings()
    program = _checked(
        nvrtc.nvrtcCreateProgram(
            encode(text),
            encode(name),
            len(headers),
            [encode(header) for header in headers.values()],
            [encode(header) for header in headers],
        )
    )

    def fetch(get_size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
        data = bytearray(_checked(get_size(program)))
        if data:
            _checked(get(program, data))
        return bytes(data)

    try:
        for expression in names:
            _checked(nvrtc.nvrtcAddNameExpression(program, encode(expression)))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [encode(f) for f in flags])
        log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
        if status and not log.strip():
            log = f"nvrtc: error: {status.name}".encode()
        return Output(
            succeeded=not status,
            log=log.decode(errors="replace"),
            ptx=fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
            .rstrip(b"\0")
            .decode(errors="surrogateescape"),
            cubin=b"" if status else fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            ir=b"" if status else fetch(nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR),
            lowered_names=tuple(
                _checked(nvrtc.nvrtcGetLoweredName(program, encode(expression))).decode()
                for expression in ([] if status else names)
            ),
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _bindings() -> Any:
    load_library("nvrtc")
    from cuda.bindings import nvrtc

    return nvrtc


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status:
        raise BuildError("NVRTC", f"a call failed with {status.name}", "Check the free memory.")
    return values[0] if values else None
