"""The front end for PTX. nvJitLink assembles it, and the manifest gives its signatures."""

from __future__ import annotations

import re
from dataclasses import replace

from aotc.binary.ctype import Argument, Interface, Scalar
from aotc.binary.cubin import Cubin, read_cubin
from aotc.binary.mangling import bare_name, demangle
from aotc.binary.objects import Part
from aotc.errors import suggest
from aotc.manifest.files import TEMPLATE_SUFFIXES, encode
from aotc.manifest.model import Options
from aotc.ptx.tokens import without_comments
from aotc.toolchain.const_writes import writes_to_const
from aotc.toolchain.job import Compiled, CompileFailure, Diagnostic, Entry, Job, Spills, Unit
from aotc.toolchain.nvidia import nvjitlink
from aotc.toolchain.nvidia.log import PTX_FILE, read_diagnostics, read_spills, verbose_remark

_PARAMETER = re.compile(r"\.param\b[^,]*?\.([bfsu]\d+)\b")


class PtxFrontEnd:
    def compile(self, job: Job) -> Compiled:
        unit = job.unit
        part = Part(unit.source, "ptx", encode(unit.text))
        linked = nvjitlink.link([part], _flags(unit.options, job.architecture))
        diagnostics = [_located(found, unit) for found in read_diagnostics(linked.log)]
        if not linked.image:
            raise CompileFailure(*_errors(diagnostics, linked.log))
        diagnostics = [found for found in diagnostics if found.severity == "warning"]
        if unit.options.verbose:
            title = f"the assembler's log for sm_{job.architecture}"
            diagnostics.append(verbose_remark(title, linked.log))
        cubin, spills = read_cubin(linked.image), read_spills(linked.log)
        symbols = [_checked_symbol(unit, index, cubin) for index in range(len(unit.entries))]
        signatures = tuple(declaration.arguments for declaration in unit.declarations)
        entries = tuple(Entry(cubin.functions[s], spills.get(s, Spills()), "") for s in symbols)
        for index, (entry, arguments) in enumerate(zip(entries, signatures, strict=True)):
            warnings = writes_to_const(unit.text, entry, arguments, unit.source)
            diagnostics += (replace(warning, entries=(index,)) for warning in warnings)
        return Compiled(
            cubin=linked.image,
            ptx=unit.text,
            entries=entries,
            variable_sizes=cubin.variables,
            interface=Interface(signatures, ()),
            diagnostics=tuple(diagnostics),
        )

    def inputs(self, compiled: Compiled) -> dict[str, str | None]:
        return {}  # PTX includes nothing


def _flags(options: Options, architecture: str) -> list[str]:
    settings = {
        "-maxrregcount=": options.max_registers,
        "-Xptxas=-maxntid=": options.threads_per_block,
        "-Xptxas=-O": options.opt_level,
    }
    return [
        *(f"-arch=sm_{architecture}", "-no-cache", "-Xptxas=-v"),
        *(["-lineinfo"] if options.lineinfo else []),
        *(f"{flag}{value}" for flag, value in settings.items() if value is not None),
    ]


def _located(found: Diagnostic, unit: Unit) -> Diagnostic:
    lines = unit.text.split("\n")
    if found.file != PTX_FILE or not found.line or found.line > len(lines):
        return replace(found, file=unit.source, line=None, detail=())
    # A template's lines are not those of its result, which `aotc render` shows.
    line = None if unit.source.endswith(TEMPLATE_SUFFIXES) else found.line
    return replace(
        found, file=unit.source, line=line, detail=(f"  {lines[found.line - 1].strip()}",)
    )


def _errors(diagnostics: list[Diagnostic], log: str) -> list[Diagnostic]:
    errors = [found for found in diagnostics if found.severity == "error"]
    # After ptxas's errors, nvJitLink adds its own, which only say that it failed.
    errors = [found for found in errors if "NVJITLINK_ERROR" not in found.message] or [
        Diagnostic("error", f"the PTX cannot be assembled: {log.strip()}")
    ]
    remedy = "Give the kernel `targets` that its `.target` and `.version` allow."
    is_about_targets = re.compile(r"\.target|\.version|SM version|sm_\d").search
    return [replace(e, remedy=remedy) if is_about_targets(e.message) else e for e in errors]


def _checked_symbol(unit: Unit, index: int, cubin: Cubin) -> str:
    """An entry is named by its symbol, or by its C++ name if just one kernel has that."""
    entry, arguments = unit.entries[index], unit.declarations[index].arguments
    named = [symbol for symbol in cubin.functions if bare_name(demangle(symbol)) == entry]
    named = [entry] if entry in cubin.functions else named
    if len(named) != 1:
        message = f"there is {'more than one' if named else 'no'} kernel `{entry}`"
        remedy = f"Set `entry`. {suggest(entry, named or cubin.functions, 'kernels')}"
        raise CompileFailure(Diagnostic("error", message, remedy=remedy, entries=(index,)))
    sizes = cubin.functions[named[0]].parameter_sizes
    faults = [
        f"`{argument.name}` ({argument.spelling}) has {argument.type.size} bytes, but parameter "
        f"{position} of `{entry}` has {size}"
        for position, (argument, size) in enumerate(zip(arguments, sizes, strict=False))
        if argument.type.size != size
    ]
    types = _parameter_types(unit.text, named[0])
    faults += (
        f"`{argument.name}` is {argument.spelling}, but parameter {position} of `{entry}` "
        f"is .{word}"
        for position, (argument, word) in enumerate(zip(arguments, types, strict=False))
        if not _suits(argument, word)
    )
    if len(arguments) != len(sizes):
        faults = [f"`{entry}` has {len(sizes)} parameters, but its signature has {len(arguments)}"]
    if faults:
        remedy = "List each parameter's type in `signature`, in order."
        raise CompileFailure(Diagnostic("error", faults[0], remedy=remedy, entries=(index,)))
    return named[0]


def _parameter_types(ptx: str, symbol: str) -> list[str]:
    """Such as "f32". The cubin has only their sizes."""
    head = re.search(rf"\.entry\s+{re.escape(symbol)}\s*\(([^)]*)", without_comments(ptx))
    return _PARAMETER.findall(head[1]) if head else []


def _suits(argument: Argument, word: str) -> bool:
    """A `.b` type may hold anything. Compilers also pass the narrower floats as integers."""
    dtype = argument.type.dtype if isinstance(argument.type, Scalar) else ""
    if word.startswith("f"):
        return dtype.startswith("float")
    return word.startswith("b") or dtype not in ("float32", "float64")
