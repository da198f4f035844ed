"""Running NVRTC or nvcc on a unit. The working directory must be the manifest's folder."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from aotc.manifest.paths import is_in_package
from aotc.toolchain.deps.inputs import toolkit_name
from aotc.toolchain.deps.path_map import HERE, PathMap
from aotc.toolchain.flags import DEFINES, flags_for, split_defines
from aotc.toolchain.headers import nvcc_macros, preludes
from aotc.toolchain.headers.mirror import with_changed_headers
from aotc.toolchain.invoke_nvcc import run_nvcc
from aotc.toolchain.job import Output, Unit
from aotc.toolchain.nvidia import dead_variables
from aotc.toolchain.nvidia.installation import OWN_HEADERS, find_toolkit
from aotc.toolchain.nvidia.nvrtc import Compilation, compile_and_trace, compile_program
from aotc.toolchain.platforms import HAS_PROC, NVRTC_SIGNED_CHAR
from aotc.toolchain.precompiled import Precompiler
from aotc.toolchain.reflect import probe

_RELATIVE_LINE_DIRECTIVE = re.compile(r'^(#line \d+ ")(?!/)', re.MULTILINE)
_ABSOLUTE_PRE_INCLUDE = re.compile(r"(--pre-include=)(/.*)")


def invoke(
    unit: Unit,
    target: str,
    *extra: str,
    names: Sequence[str] | None = None,
    known: str = "",
    precompiler: Precompiler | None = None,
) -> Output:
    """Compile a unit for `target`: `sm_90`, `compute_90` to stop at PTX, or `lto_90` for LTO-IR.

    `host_90` has nvcc link the host code into a shared library. `names` are the name expressions
    to mangle: by default `probe.expressions_for` the unit. nvcc gives lowered names only when it
    stops at PTX. `known` lists the headers of an earlier compile.
    """
    wanted = probe.expressions_for(unit) if names is None else names
    flags = [
        f"--gpu-architecture={re.sub('^(lto|host)_', 'sm_', target)}",
        *(["--dlink-time-opt"] if target.startswith("lto_") else []),
        "--ptxas-options=--verbose",  # the only source of spill counts
        "--frandom-seed=aotc",  # or symbols in unnamed namespaces depend on the time
    ]

    def run(paths: PathMap) -> Output:
        if unit.options.compiler == "nvcc":
            return run_nvcc(unit, target, [*flags, *extra], wanted, paths)
        return _run_nvrtc(unit, target, [*flags, *extra], wanted, paths, precompiler)

    return with_changed_headers(unit, run, known)


def _run_nvrtc(
    unit: Unit,
    target: str,
    flags: Sequence[str],
    names: Sequence[str],
    paths: PathMap,
    precompiler: Precompiler | None,
) -> Output:
    compilation = _compilation_for(unit, flags, names, paths)
    if unit.is_twin:
        return compile_program(compilation)
    compile: Callable[[Compilation], Output] = compile_and_trace
    # A mirror lasts for only one compile.
    if precompiler and not paths.mirror and unit.makes != "text":
        compile = functools.partial(precompiler.compile, unit, paths)
    if target.startswith("sm_") and dead_variables.is_worth_dropping(unit):
        output = dead_variables.compile_without_them(compilation, compile)
    else:
        output = compile(compilation)
    return replace(output, uses_host_macros=nvcc_macros.uses_host_macros(compilation.text))


def _compilation_for(
    unit: Unit, flags: Sequence[str], names: Sequence[str], paths: PathMap
) -> Compilation:
    (options, defines), source = split_defines(unit.options), unit.source
    text = unit.text if unit.is_twin else nvcc_macros.renamed(unit.text)
    count = len(find_toolkit().include_dirs)
    toolkit = [f"--include-path={paths.spell(toolkit_name(index))}" for index in range(count)]
    here = HERE if options.lineinfo and not options.debug and HAS_PROC else ""

    def spelled(folder: str) -> str:
        if is_in_package(folder) or (paths.mirror and os.path.isabs(folder)):
            return paths.spell(folder)
        return posixpath.join(here, folder)

    def spelled_flag(flag: str) -> str:
        if not (match := _ABSOLUTE_PRE_INCLUDE.fullmatch(flag)):
            return flag
        folder, name = posixpath.split(match[2])
        return match[1] + posixpath.join(spelled(folder), name)

    folders, user_flags = map(spelled, options.include_dirs), map(spelled_flag, options.flags)
    options = replace(options, include_dirs=tuple(folders), flags=tuple(user_flags))
    source = posixpath.join(spelled(posixpath.dirname(source)), os.path.basename(source))
    text = _RELATIVE_LINE_DIRECTIVE.sub(rf"\1{here}", text) if here else text
    prelude = "" if unit.has_host_macros else nvcc_macros.WITHOUT_HOST_MACROS
    prelude += probe.header_text() + nvcc_macros.DEFINITIONS + preludes.includes(unit, paths)
    headers = {} if unit.is_twin else {probe.HEADER: prelude, DEFINES: defines}
    if unit.standard == "none":
        searched = [*flags_for(options), *toolkit[len(OWN_HEADERS) :]]
    else:
        # As under nvcc's --expt-relaxed-constexpr, a constexpr function needs no __device__.
        default = ["-default-device"] if unit.defaults_to_device else []
        searched = [*default, toolkit[0], *flags_for(options), *toolkit[1:]]
    flags = [
        *(f"--pre-include={header}" for header in headers),
        "--no-cache",  # the driver's cache would start CUDA, and a hit there has no ptxas log
        "--device-int128",
        *NVRTC_SIGNED_CHAR,
        *searched,
        *flags,
    ]
    return Compilation(source, text, flags, names, headers, unit.makes)
