"""The front end for CUDA C++, through NVRTC or nvcc: a unit's code, and its kernels' signatures."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from aotc.binary.cubin import read_cubin
from aotc.ptx.parser import unescaped
from aotc.toolchain.constants import first_fault
from aotc.toolchain.deps.includes import find_inputs
from aotc.toolchain.deps.inputs import LOCATION, Files
from aotc.toolchain.deps.path_map import name_in_line_info
from aotc.toolchain.deps.staleness import Start
from aotc.toolchain.diagnostics.locate import explain_failure, place_warnings
from aotc.toolchain.flags import include_dirs_of
from aotc.toolchain.headers import power
from aotc.toolchain.invoke import invoke
from aotc.toolchain.invoke_nvcc import identity_input
from aotc.toolchain.job import (
    Compiled,
    CompileFailure,
    Diagnostic,
    Entry,
    Invoke,
    Job,
    Makes,
    Output,
    Unit,
)
from aotc.toolchain.nvidia.installation import find_toolkit
from aotc.toolchain.nvidia.log import (
    NAME_MAP,
    read_function_spills,
    read_spills,
    verbose_remark,
    with_callees,
)
from aotc.toolchain.platforms import with_slashes
from aotc.toolchain.precompiled import precompiler_for
from aotc.toolchain.reflect.signatures import Signatures
from aotc.toolchain.retry import best_attempt, warnings_about
from aotc.toolchain.setup_library import compile_setups


class CppFrontEnd:
    def __init__(self, job: Job, announce: Callable[[str], None]) -> None:
        self._job, self._announce = job, announce
        folders = [os.path.dirname(unit.source) for unit in job.units]
        self._started = Start([*folders, *include_dirs_of(job.unit.options)])
        self._files = Files(Path.cwd())
        self._listings: dict[str, list[str]] = {unit.source: [] for unit in job.units}
        tools = [identity_input(job.unit)] if job.unit.options.compiler == "nvcc" else []
        self._tools = {name: self._files.state(name) for name in tools}
        self._precompiler = precompiler_for(job.shared_opening) if job.shared_opening else None

    def compile(self, job: Job) -> Compiled:
        return _compile(job, self._invoke)

    def inputs(self, compiled: Compiled) -> dict[str, str | None]:
        inputs = dict(self._tools)
        for unit in self._job.units:
            inputs |= find_inputs(unit, self._listings[unit.source], self._started)
        if _holds_location(compiled):
            inputs[LOCATION] = self._files.state(LOCATION)
        return inputs

    def _invoke(
        self, unit: Unit, target: str, *extra: str, names: Sequence[str] | None = None
    ) -> Output:
        is_debug_pass = unit.options.debug and target.startswith("compute_")
        phase = "compiling host code" if target.startswith("host_") else "compiling"
        self._announce("reading signatures" if is_debug_pass else phase)
        if unit.is_twin:
            return invoke(unit, target, *extra, names=names)
        known, precompiler = "\n".join(self._listings[unit.source]), self._precompiler
        output = invoke(unit, target, *extra, names=names, known=known, precompiler=precompiler)
        if unit.makes == "text":  # it read what an earlier compile did, and may have stopped early
            return output
        if output.succeeded and not output.headers.rstrip().endswith(NAME_MAP):
            # Without it, a header that must be changed first would have been compiled as it is.
            cause = "the compiler's list of the headers that it read was lost"
            remedy = "Check the free space in the temporary folder."
            raise CompileFailure(Diagnostic("error", cause, unit.source, remedy=remedy))
        # A failed attempt's headers count too: its errors chose the next attempt.
        self._listings[unit.source].append(output.headers)
        return _with_portable_files(output) if self._job.host else output


def _with_portable_files(output: Output) -> Output:
    """Rewrite the paths in the PTX's `.file` directives as input names (deps/inputs.py)."""
    from aotc.ptx.c.text import c_string

    def portable(match: re.Match[str]) -> str:
        return match[1] + c_string(name_in_line_info(unescaped(match[2]), output.portable))

    return replace(output, ptx=re.sub(r'(?m)^(\s*\.file\s+\d+\s+)"(.*)"', portable, output.ptx))


def _holds_location(compiled: Compiled) -> bool:
    """Whether the result embeds absolute paths, as a debug build does.

    Such a result is valid only for the folder that it was built in.
    """
    folders = [os.getcwd(), *map(with_slashes, find_toolkit().include_dirs)]
    return ".debug_info" in compiled.ptx or any(
        os.fsencode(folder) in compiled.cubin for folder in folders if len(folder) > 3
    )


def _compile(job: Job, compile: Invoke) -> Compiled:
    try:
        return _compile_unit(job, compile)
    except CompileFailure:
        if not job.unit.constants:
            raise
        # If a constant is to blame, return its error in the result. The pipeline reports it, since
        # only the manifest knows the constant's line.
        without = _compile_unit(replace(job, unit=replace(job.unit, constants=())), compile)
        if fault := first_fault(job, compile):
            return replace(without, constants=fault)
        raise


def _compile_unit(job: Job, compile: Invoke) -> Compiled:
    target = f"sm_{job.architecture}"
    makes: Makes = "code and text" if job.wants_interface or job.unit.is_module else "code"
    unit, output = best_attempt(job.unit, lambda unit: compile(replace(unit, makes=makes), target))
    job = replace(job, unit=unit)
    if not output.succeeded:
        raise CompileFailure(*explain_failure(job, output))
    if not output.cubin:
        message = "the compiler made no machine code"
        raise CompileFailure(Diagnostic("error", message, unit.source, remedy="Check the `flags`."))
    cubin = read_cubin(output.cubin)
    functions, variables = cubin.functions, cubin.variables
    if find_toolkit().version < (13, 0):  # CUDA 12 gives a recursive kernel a stack size of 0
        recursive = {k.name for k in output.program.kernels if output.program.is_recursive(k)}
        functions = {
            symbol: replace(function, stack=None) if symbol in recursive else function
            for symbol, function in functions.items()
        }
    by_function = read_function_spills(output.log)
    is_relocatable = unit.options.is_linked
    compiles_each_once = unit.options.debug or is_relocatable
    spills = (
        with_callees(by_function, output.program) if compiles_each_once else read_spills(output.log)
    )

    signatures = Signatures(job, output, functions, compile)
    of_entries = () if unit.is_module else signatures.symbols
    diagnostics = [*warnings_about(unit), *place_warnings(job, output, of_entries)]
    if unit.options.verbose:
        diagnostics.append(verbose_remark(f"the compiler's log for {target}", output.log))
    compiled = Compiled(
        cubin=output.cubin,
        ptx=output.ptx,
        entries=tuple(
            Entry(functions[symbol], spills[symbol], prototype)
            for symbol, prototype in zip(signatures.symbols, signatures.prototypes, strict=True)
        ),
        variable_sizes=variables,
        interface=signatures.interface(variables),
        diagnostics=tuple(diagnostics),
        constants=signatures.constants(),
        is_relocatable=is_relocatable,
        ir=_ir(job, compile) if job.wants_ir else b"",
        function_spills=by_function if is_relocatable else {},
    )
    if job.wants_setups:
        library, headers = compile_setups(job, signatures.parameter_sizes, compile)
        compiled = replace(compiled, setup_library=library, setup_headers=headers)
    power.require_own_names(unit, compiled)
    return compiled


def _ir(job: Job, compile: Invoke) -> bytes:
    output = compile(job.unit, f"lto_{job.architecture}")
    if not output.succeeded:
        raise CompileFailure(*explain_failure(job, output))
    return output.ir
