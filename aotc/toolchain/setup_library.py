"""Building the host library of a unit's setups. See __aotc_setup_library.h.

It links to neither CUDA's runtime nor the driver, and has its own copy of the C++ library.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aotc.toolchain.deps.includes import inclusions
from aotc.toolchain.deps.inputs import Files, digest, is_toolkits
from aotc.toolchain.job import SETUP_KEY, CompileFailure, Diagnostic, Invoke, Job, Output, Unit
from aotc.toolchain.nvidia.log import read_diagnostics
from aotc.toolchain.reflect import setups

_FILE = "__aotc_exports"  # a virtual file that follows the source. Its line N exports setup N

# Each function of the header, and the symbols that it stands in for.
_STAND_INS = {
    "aotc_assert_fail": "__assert_fail",
    "aotc_encode": "cuTensorMapEncodeTiled",
    "aotc_entry_point": "cudaGetDriverEntryPoint cudaGetDriverEntryPoint_ptsz",
    "aotc_entry_point_by_version": (
        "cudaGetDriverEntryPointByVersion cudaGetDriverEntryPointByVersion_ptsz"
    ),
    "aotc_get_device": "cudaGetDevice",
    "aotc_get_attribute": "cudaDeviceGetAttribute",
    "aotc_driver_version": "cudaDriverGetVersion",
    "aotc_error_string": "cudaGetErrorString",
    "aotc_refuse_launch": (
        "__cudaPopCallConfiguration __cudaGetKernel __cudaLaunchKernel __cudaLaunchKernel_ptsz "
        "cudaLaunchKernel cudaLaunchKernel_ptsz"
    ),
    "aotc_register_nothing": (
        "__cudaRegisterFatBinary __cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary "
        "__cudaRegisterFunction __cudaRegisterVar __cudaRegisterManagedVar __cudaInitModule"
    ),
}
# Each function has a section, so that the linker drops the host code that no setup reaches.
_FOR_COMPILER = (
    "-fPIC -fexceptions -fvisibility=hidden -ffunction-sections -fdata-sections "
    "-static-libstdc++ -static-libgcc"
)
# Symbols bind within the library, though the process may have a CUDA runtime of its own.
_FOR_LINKER = "--gc-sections --no-undefined -Bsymbolic --exclude-libs=ALL --build-id=none"


def compile_setups(
    job: Job, sizes: Mapping[str, Sequence[int]], compile: Invoke
) -> tuple[bytes, str]:
    """The library, which exports setup N as `aotc_setup_N`, and a hash of the project's headers.

    `sizes` has those of each entry's parameters on the GPU.
    """
    unit = job.unit
    options = replace(unit.options, link=(), lto=False, relocatable=False)
    text = "\n".join([unit.text, *setups.declarations(unit), *_exports(unit, sizes)])
    aliases = [f"--defsym={s}={ours}" for ours, each in _STAND_INS.items() for s in each.split()]
    for_linker = [*_FOR_LINKER.split(), *aliases, *([] if options.debug else ["--strip-all"])]
    output = compile(
        replace(unit, text=text, options=options, entries=()),
        f"host_{job.architecture}",
        *("-fdevice-syntax-only", "--no-device-link", "--cudart=none", "--cudadevrt=none"),
        f"--compiler-options={','.join(_FOR_COMPILER.split())}",
        f"--linker-options={','.join(for_linker)}",
        "--debug" if options.debug else "--optimize=2",
        names=(),
    )
    if not output.succeeded:
        raise CompileFailure(*_errors(unit, output))
    return output.cubin, _hash_of_headers(unit, output)


def _hash_of_headers(unit: Unit, output: Output) -> str:
    """It is the same on every machine, so it has no paths and none of the toolchain's headers."""
    read = {header for _, header in inclusions(output.headers, unit.source)}
    files = Files(Path.cwd())
    hashes = sorted(files.state(header) or "" for header in read if not is_toolkits(header))
    return digest("".join(hashes).encode())


def _exports(unit: Unit, sizes: Mapping[str, Sequence[int]]) -> Iterator[str]:
    yield "#ifndef __CUDA_ARCH__"
    yield f'#line 1 "{_FILE}"'
    for index, (entry, function) in enumerate(unit.setups):
        setup = setups.type_of(index)
        on_gpu = f"__aotc::__aotc_Sizes<{', '.join(map(str, sizes[entry]))}>"
        yield (
            f'static_assert(__aotc::__aotc_HasSizes<{setup}, {on_gpu}>(), "");'
            f"__AOTC_EXPORT const char* aotc_setup_{index}(__aotc::__aotc_SetupCall* __aotc_call) "
            f"{{ return __aotc::__aotc_run<{setup}>(&{function}, __aotc_call); }}"
        )
    yield "#endif"


def _errors(unit: Unit, output: Output) -> Iterator[Diagnostic]:
    if missing := dict.fromkeys(re.findall(r"undefined reference to [`'](.*)'", output.log)):
        message = f"a setup needs `{'`, `'.join(missing)}`, which its library cannot have"
        remedy = (
            "A setup may not allocate device memory or launch: use `scratch`, and a second kernel. "
            "Define any other function in this source."
        )
        yield Diagnostic("error", message, SETUP_KEY, remedy=remedy)
        return
    errors = [each for each in read_diagnostics(output.log) if each.severity == "error"]
    for error in errors:
        if error.file == _FILE and error.line and "static assertion" in error.message:
            cause = "would make parameters of other sizes than the kernel takes"
            remedy = "No member of theirs may depend on __CUDA_ARCH__."
            yield setups.failure(unit, unit.setups[error.line - 1], cause, remedy)
        else:
            yield replace(error, remedy="This came from compiling the source's host code.")
    if not errors:
        detail = tuple(line[:200] for line in output.log.splitlines()[-10:])
        remedy = "The host compiler must have a static libstdc++, which is often a package apart."
        yield Diagnostic(
            "error", "the library of setups cannot be linked", SETUP_KEY, None, detail, remedy
        )
