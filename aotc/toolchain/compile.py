"""Running a job: the code for one architecture, and the kernels' signatures."""

from __future__ import annotations

import os
import time
from dataclasses import replace
from pathlib import Path

from aotc.binary.ctype import Argument, Interface, Scalar
from aotc.binary.cubin import read_cubin
from aotc.binary.dwarf import DebugInfo
from aotc.toolchain import probe
from aotc.toolchain.blame import explain_failure, place_warnings
from aotc.toolchain.includes import find_inputs
from aotc.toolchain.inputs import LOCATION, Files
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.invoke import invoke
from aotc.toolchain.job import Compiled, Entry, Failed, Finished, Job
from aotc.toolchain.log import Diagnostic, read_diagnostics, read_spills
from aotc.toolchain.settled import Unsettled


class _Refusal(Exception):
    def __init__(self, *diagnostics: Diagnostic) -> None:
        self.diagnostics = diagnostics


def run_job(job: Job) -> Finished:
    """The working directory must be the manifest's folder."""
    started_ns, start = time.time_ns(), time.monotonic()
    listings: list[str] = []
    try:
        compiled = _compile(job, listings)
        inputs = find_inputs(job.unit, listings, started_ns)
    except _Refusal as refusal:
        return Finished(Failed(refusal.diagnostics), time.monotonic() - start)
    except Unsettled as unsettled:
        return Finished(compiled, time.monotonic() - start, unsettled=str(unsettled))
    if _holds_location(compiled):
        inputs[LOCATION] = Files(Path.cwd()).state(LOCATION)
    return Finished(compiled, time.monotonic() - start, inputs)


def _holds_location(compiled: Compiled) -> bool:
    """As a debug build does. Such a result must serve only the folder that it was made in."""
    folders = [os.getcwd(), *find_toolkit().include_dirs]
    return ".debug_info" in compiled.ptx or any(
        os.fsencode(folder) in compiled.cubin for folder in folders if len(folder) > 3
    )


def _compile(job: Job, listings: list[str]) -> Compiled:
    """Adds to `listings` the headers that each run of the compiler read."""
    unit = job.unit
    output = invoke(unit, f"sm_{job.architecture}")
    listings.append(output.headers)
    if not output.succeeded:
        raise _Refusal(*explain_failure(job, output))
    if not output.cubin:
        message = "the compiler made no machine code"
        raise _Refusal(Diagnostic("error", message, unit.source, remedy="Check the `flags`."))
    cubin = read_cubin(output.cubin)
    spills = read_spills(output.log, output.ptx if unit.options.debug else "")
    count = len(unit.entries)
    symbols, prototypes = output.lowered_names[:count], output.lowered_names[count:]
    for index, symbol in enumerate(symbols):
        if symbol not in cubin.functions:
            raise _refusal(job, index, "is declared, but never defined", "Define it in this file.")
    entries = tuple(
        Entry(cubin.functions[symbol], spills[symbol], prototype)
        for symbol, prototype in zip(symbols, prototypes, strict=True)
    )
    diagnostics = place_warnings(job, output)
    if unit.options.verbose:
        lines = [
            line for line in output.log.split("\n") if line.strip() and "Compile time" not in line
        ]
        title = f"the compiler's log for sm_{job.architecture}"
        diagnostics.append(Diagnostic("remark", title, unit.source, detail=tuple(lines)))
    # The prototype shows any other type, but `__CUDA_ARCH__` can change a struct under its name.
    has_members = any(f.has_members for prototype in prototypes for f in probe.facts_in(prototype))
    interface = None
    if job.wants_interface or has_members:
        interface = _interface(job, entries, cubin.variables, output.ptx, listings)
    return Compiled(
        output.cubin, output.ptx, entries, cubin.variables, interface, tuple(diagnostics)
    )


def _interface(
    job: Job, entries: tuple[Entry, ...], variables: dict[str, int], ptx: str, listings: list[str]
) -> Interface:
    """Names and layouts come from DWARF, which costs a second compile unless the first had -G."""
    symbols = [entry.function.symbol for entry in entries]
    if not job.unit.options.debug:
        # Stopping at PTX spares ptxas, which under -G rejects dead code that the real build drops.
        unit = replace(job.unit, options=replace(job.unit.options, debug=True))
        output = invoke(unit, f"compute_{job.architecture}", "--undefine-macro=__CUDACC_DEBUG__")
        if not output.succeeded:
            remedy = "This came from the -G pass that reads the signatures."
            errors = [d for d in read_diagnostics(output.log) if d.severity == "error"]
            raise _Refusal(*(replace(error, remedy=remedy) for error in errors))
        listings.append(output.headers)
        ptx, symbols = output.ptx, list(output.lowered_names[: len(entries)])
    debug_info = DebugInfo(ptx)
    signatures = [
        _checked(job, index, debug_info.arguments(symbols[index]), entry)
        for index, entry in enumerate(entries)
    ]
    return Interface(tuple(signatures), tuple(debug_info.variables(variables)))


def _checked(
    job: Job, index: int, arguments: tuple[Argument, ...] | None, entry: Entry
) -> tuple[Argument, ...]:
    """Hold the debug information to the machine code's own table of parameters."""
    expected = entry.function.parameter_sizes
    found = None if arguments is None else tuple(argument.type.size for argument in arguments)
    if found != expected and any(a.type == Scalar("float128", 16) for a in arguments or ()):
        raise _refusal(job, index, "takes a long double, which GPUs lack", "Use double.")
    if arguments is None or found != expected:
        raise _refusal(
            job,
            index,
            f"has parameters of {expected} bytes, but its debug information gives {found}",
            "Make sure that -G does not change its parameters; otherwise, report this to aotc.",
        )
    return tuple(map(probe.complete, arguments, probe.facts_in(entry.prototype)))


def _refusal(job: Job, index: int, cause: str, remedy: str) -> _Refusal:
    message = f"the kernel `{job.unit.entries[index]}` {cause}"
    return _Refusal(Diagnostic("error", message, job.unit.source, remedy=remedy, entries=(index,)))
