"""The job for the `cpu` target.

Each source is compiled for a GPU, which also gives the signatures and the limits. The PTX of them
all is then translated as one program.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from aotc.binary.ctype import Argument
from aotc.manifest.paths import is_in_package
from aotc.ptx.c.translate import EntryPoint, Settings, Translation
from aotc.ptx.origins import pointer_arguments
from aotc.ptx.parser import ParseError, parse
from aotc.ptx.program import Program
from aotc.runtime.config import MAX_THREADS
from aotc.runtime.targets import architecture, capability_of
from aotc.toolchain.deps.inputs import is_toolkits, with_real_paths
from aotc.toolchain.host_compiler import compile_library
from aotc.toolchain.job import Compiled, CompileFailure, Diagnostic, Entry, Job, Unit

_MACRO = "__AOTC_CPU__"


def compile_for_cpu(
    job: Job, for_gpu: Callable[[Job], Compiled], announce: Callable[[str], None]
) -> Compiled:
    assert job.host is not None
    emulated, is_debug = job.host.emulated, job.unit.options.debug
    jobs = [Job(_marked(unit), architecture(emulated), wants_interface=True) for unit in job.units]
    jobs[0] = replace(jobs[0], wants_setups=job.wants_setups)
    results = list(map(for_gpu, jobs))
    merged = _merged(results)
    assert merged.interface is not None
    announce("translating the PTX")
    try:
        program = Program([parse(result.ptx) for result in results])
    except ParseError as error:
        message = f"the cpu target cannot read {error}"
        raise CompileFailure(
            Diagnostic("error", message, job.unit.source, remedy=_remedy(job.unit))
        ) from None
    kernels = list(map(_entry_point, merged.entries, merged.interface.signatures))
    variables = [variable.symbol for variable in merged.interface.variables]
    settings = Settings(capability_of(emulated), is_debug, _distance, _path_of)
    translation = Translation(program, kernels, variables, settings)
    if translation.unsupported:
        raise CompileFailure(*_unsupported(translation, kernels, job.unit))
    announce("compiling C")
    return replace(merged, cubin=compile_library(translation.text, is_debug))


def _entry_point(entry: Entry, arguments: tuple[Argument, ...]) -> EntryPoint:
    function, pointers = entry.function, pointer_arguments(entry.takes(arguments))
    return EntryPoint(
        function.symbol, pointers, function.max_threads or MAX_THREADS, function.shared
    )


def _remedy(unit: Unit) -> str:
    first = "Have the CPU `emulate` an older GPU."
    if unit.options.is_cpp:
        first = (
            f"Give the CPU other code under `#ifdef {_MACRO}`, or have it `emulate` an older GPU."
        )
    return (
        f"{first} Or give the kernel `targets` without cpu; runtime.register can then put a Python "
        "function in its place."
    )


def _marked(unit: Unit) -> Unit:
    """Define `__AOTC_CPU__`, and turn on line info so that errors can name a source line."""
    defines = (*unit.options.defines, (_MACRO, "1"))
    return replace(unit, options=replace(unit.options, defines=defines, lineinfo=True))


def _merged(results: Sequence[Compiled]) -> Compiled:
    assert results[0].interface is not None
    variables = [v for result in results if result.interface for v in result.interface.variables]
    return Compiled(
        cubin=b"",
        ptx="\n".join(result.ptx for result in results),  # hashed to identify the code in tuning
        entries=results[0].entries,
        variable_sizes={k: v for result in results for k, v in result.variable_sizes.items()},
        interface=replace(results[0].interface, variables=tuple(variables)),
        diagnostics=tuple(found for result in results for found in result.diagnostics),
        constants=results[0].constants,
        setup_library=results[0].setup_library,
        setup_headers=results[0].setup_headers,
    )


def _distance(file: str) -> int:
    """How far a file is from the user: 0 for their own, 1 for a library's, 2 for the compiler's."""
    is_nvccs = "/bin/../" in file or file.startswith("/usr/include/")
    if is_toolkits(file) or is_nvccs or not file or os.path.basename(file).startswith("__"):
        return 2
    return int(is_in_package(file) or bool(re.search(r"\b(cute|cutlass)/", file)))


def _path_of(file: str) -> str:
    return os.path.abspath(with_real_paths(file))


def _unsupported(
    translation: Translation, kernels: Sequence[EntryPoint], unit: Unit
) -> Iterator[Diagnostic]:
    """One error for each unsupported feature on each of the user's source lines."""
    entries: dict[tuple[str, str, int | None], dict[int, None]] = {}
    for index, kernel in enumerate(kernels):
        for what, location in translation.unsupported.get(kernel.symbol, ()):
            users_lines = (line for line in location if not _distance(line.file))
            file, line = next(users_lines, (unit.source, None))
            entries.setdefault((what, file, line), {})[index] = None
    for (what, file, line), concerned in entries.items():
        numbers = () if unit.is_module else tuple(concerned)
        message = f"the cpu target cannot run {what}"
        yield Diagnostic("error", message, file, line, remedy=_remedy(unit), entries=numbers)
