"""One run of NVRTC."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from aotc.errors import BuildError
from aotc.manifest.files import encode
from aotc.toolchain.job import Makes, Output
from aotc.toolchain.nvidia.capture import with_output_file, with_stderr
from aotc.toolchain.nvidia.libraries import load_library
from aotc.toolchain.platforms import with_slashes


@dataclass(frozen=True)
class Compilation:
    name: str  # of the source
    text: str
    flags: Sequence[str]
    names: Sequence[str]  # C++ name expressions, which NVRTC instantiates and mangles
    headers: Mapping[str, str]  # those in memory, by name
    makes: Makes = "code"

    def with_flags(self, *more: str) -> Compilation:
        return replace(self, flags=[*self.flags, *more])

    def stopping_at_ptx(self) -> Compilation:
        flags = [flag.replace("-architecture=sm_", "-architecture=compute_") for flag in self.flags]
        return replace(self, flags=flags)


def supported_capabilities() -> tuple[int, ...]:
    return tuple(_checked(_bindings().nvrtcGetSupportedArchs()))


def reserve_for_precompiled_headers(size: int) -> None:
    """Set the size of NVRTC's heap for them. Any that was made before becomes useless."""
    _bindings().nvrtcSetPCHHeapSize(size)  # if it fails, so does precompiling


def compile_and_trace(compilation: Compilation) -> Output:
    """`compile_program`, with the headers that it read, and the text that they came to if wanted.

    The text is empty if there was no room to write it.
    """

    def listing_headers(*options: str) -> Output:
        # These go to the front end, whose `-H` lists each header on standard error.
        traced = compilation.with_flags(*(f"-Xcudafe={option}" for option in ("-H", *options)))
        output, listing = with_stderr(lambda: compile_program(traced))
        return replace(output, headers=with_slashes(listing))

    if compilation.makes == "code":
        return listing_headers()
    go_on = ["--no_preproc_only"] if compilation.makes == "code and text" else []
    output, text = with_output_file(
        lambda path: listing_headers("--preprocess", *go_on, f"--output={path}")
    )
    if not output.succeeded and "preprocessing output file" in output.log:
        return listing_headers() if go_on else output
    return replace(output, preprocessed=text)


def compile_program(compilation: Compilation) -> Output:
    name, text, flags = compilation.name, compilation.text, compilation.flags
    names, headers = compilation.names, compilation.headers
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
