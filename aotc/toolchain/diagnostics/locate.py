"""Tracing each diagnostic to a line that the user wrote, and to the entries that it concerns.

NVRTC says neither which name expression caused an error, nor which source line a ptxas error came
from. After a failure, extra compiles find that out.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from aotc.binary.mangling import demangle
from aotc.manifest.model import Options
from aotc.toolchain.deps.includes import include_chain
from aotc.toolchain.deps.inputs import is_toolkits, with_real_paths
from aotc.toolchain.deps.path_map import name_in_line_info
from aotc.toolchain.diagnostics import pytorch
from aotc.toolchain.diagnostics.hints import missing_kernel, with_remedy
from aotc.toolchain.diagnostics.host_code import as_nvccs_header, as_one_error
from aotc.toolchain.diagnostics.performance import place_losses
from aotc.toolchain.flags import DEFINES
from aotc.toolchain.invoke import invoke
from aotc.toolchain.job import Diagnostic, Job, Output, Unit
from aotc.toolchain.nvidia.log import NAME_MAP, PERFORMANCE_LOSS, PTX_FILE, read_diagnostics
from aotc.toolchain.nvidia.nvrtc import supported_capabilities
from aotc.toolchain.reflect import setups
from aotc.toolchain.reflect.probe import expression_for

# A virtual file appended to the source. Its line N instantiates entry N.
_ENTRIES = "__aotc_entries"
_INSTANTIATED_BY = re.compile(rf"\s*at line (\d+) of {_ENTRIES}")
_NAMED_BY = re.compile(rf"\s*at line \d+ of {NAME_MAP}")
# A source written for NVRTC often defines INFINITY and the like, as our headers do.
_REDEFINES_OURS = re.compile(r"incompatible redefinition of macro .* of <toolkit:1>")
_GCC_PRAGMA = re.compile(r"\s*#\s*pragma\s+GCC\s+(diagnostic|system_header|visibility)")
_INCLUDE = re.compile(r'\s*#\s*include\s*[<"](.*?)[>"]')
_MISSING = re.compile(r'cannot open source file "(.*?)"')
_VISIBILITY = re.compile(r'unknown attribute "_*visibility')
_CONTEXT = re.compile(r"at line (\d+)(?: of (.+))?$")


def explain_failure(job: Job, output: Output) -> list[Diagnostic]:
    diagnostics = _diagnostics_of(output)
    if job.unit.options.compiler == "nvrtc":
        first = next((found for found in diagnostics if found.severity == "error"), None)
        located = first and (
            _locate_in_pytorch(job, output, first) or _locate_in_header(job, output, first)
        )
        diagnostics = located or as_one_error(diagnostics)
    if output.ptx and not any(diagnostic.remedy for diagnostic in diagnostics):
        diagnostics = _locate_ptxas_errors(job) or diagnostics
    else:
        diagnostics = _locate_front_end_errors(job, diagnostics)
    if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
        diagnostics.append(Diagnostic("error", "the compiler failed, and gave no reason"))
    return [
        with_remedy(_placed(_at_first_include(d, output, job.unit), job.unit), job.unit.options)
        for d in diagnostics
    ]


def place_warnings(job: Job, output: Output, symbols: Sequence[str]) -> list[Diagnostic]:
    """`symbols` are those of the unit's entries."""
    warnings = [warning for warning in _diagnostics_of(output) if warning.file != NAME_MAP]
    losses = [warning for warning in warnings if warning.message.startswith(PERFORMANCE_LOSS)]
    others = [_with_named_entries(each, symbols) for each in warnings if each not in losses]
    losses = place_losses(job, output, symbols, losses)
    return [_placed(each, job.unit) for each in (*others, *losses)]


def _diagnostics_of(output: Output) -> list[Diagnostic]:
    return [each for each in read_diagnostics(output.log) if not _is_silent_under_nvcc(each)]


def _is_silent_under_nvcc(warning: Diagnostic) -> bool:
    if warning.severity == "error":
        return False
    if pytorch.is_installed_header(warning.file) and not any(map(_CONTEXT.search, warning.detail)):
        return True
    is_pragma = warning.message.startswith("unrecognized #pragma")
    if is_pragma and any(map(_GCC_PRAGMA.match, warning.detail)):
        return True
    return bool(_REDEFINES_OURS.match(warning.message) or _VISIBILITY.match(warning.message))


def _locate_in_pytorch(job: Job, output: Output, first: Diagnostic) -> list[Diagnostic]:
    """Explain a first error that comes from including a PyTorch header. Otherwise empty."""
    missing = _MISSING.match(first.message)
    chain = include_chain(output.headers, job.unit.source, first.file)
    included = ""
    for includer, header in itertools.pairwise(chain):
        if included := pytorch.header_name(header):
            file, line = place_of_include(header, includer, job.unit)
            first = replace(first, file=file, line=line)
            break
    if not included and missing and (included := pytorch.header_name(missing[1])):
        if pytorch.is_for_devices(included):
            return [replace(first, remedy=pytorch.INCLUDE_DIRS)]
    elif not included or pytorch.is_for_devices(included):
        return []
    alone = Unit(job.unit.source, f"#include <{included}>\n", job.unit.options, ())
    if invoke(alone, f"compute_{job.architecture}").succeeded:
        return []
    return [pytorch.as_host_header(first, included)]


def _locate_in_header(job: Job, output: Output, first: Diagnostic) -> list[Diagnostic]:
    """Explain a first error in an NVIDIA header that also fails on its own. Otherwise empty."""
    if not is_toolkits(first.file) or with_remedy(first, job.unit.options).remedy.startswith(
        "Install"
    ):
        return []
    chain = include_chain(output.headers, job.unit.source, first.file)
    included = next(filter(is_toolkits, chain), "").partition(">/")[2]
    if not included:
        return []
    alone = Unit(
        job.unit.source, f"#include <{included}>\n", Options(std="c++20"), (), standard="c++"
    )
    if invoke(alone, f"compute_{max(supported_capabilities())}").succeeded:
        return []
    return [as_nvccs_header(replace(first, detail=()), included)]


def _locate_front_end_errors(job: Job, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    unit, target = job.unit, f"compute_{job.architecture}"
    diagnostics = setups.explained(unit, diagnostics)
    in_source = [d for d in diagnostics if d.file != NAME_MAP]
    if not any(d.severity == "error" for d in in_source):
        return in_source + _missing_kernels(job, diagnostics)
    if len(unit.entries) <= 1 or not any("detected during" in "".join(d.detail) for d in in_source):
        return in_source
    uses = "".join(
        f"template <int> __global__ void __aotc_use_{index}(void** p) {{ *p = (void*)({entry}); }}"
        f"template __global__ void __aotc_use_{index}<0>(void**);\n"
        for index, entry in enumerate(unit.entries)
    )
    text = f'{unit.text}\n#line 1 "{_ENTRIES}"\n{uses}'
    traced = [
        _with_instantiating_entry(diagnostic)
        for diagnostic in _diagnostics_of(invoke(replace(unit, text=text), target, names=()))
        if diagnostic.file != _ENTRIES
    ]
    return traced if any(d.severity == "error" for d in traced) else in_source


def _missing_kernels(job: Job, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """An error for each entry that names no kernel.

    NVRTC quotes the failing name expression below its error. Under nvcc, the error's line number
    identifies the entry.
    """
    if job.unit.options.compiler == "nvcc":
        reasons = {
            d.line - 1: d.message for d in reversed(diagnostics) if d.file == NAME_MAP and d.line
        }
        return [
            replace(missing_kernel(job.unit.entries[index], reason, job.unit), entries=(index,))
            for index, reason in sorted(reasons.items())
        ]
    complaints = [
        (d.detail[0].strip().removeprefix("#pragma nv_mangled_name").strip(), d.message)
        for d in diagnostics
        if d.file == NAME_MAP and d.severity == "error" and d.detail
    ]
    missing = []
    for index, entry in enumerate(job.unit.entries):
        direct = [message for quoted, message in complaints if quoted == entry]
        probed = [message for quoted, message in complaints if quoted == expression_for(entry)]
        if direct or probed:
            # An undefined name is reported once, in whichever expression NVRTC reads first.
            undefined = [message for message in probed if re.search("undefined|no member", message)]
            reason = (undefined or direct or probed)[0]
            missing.append(replace(missing_kernel(entry, reason, job.unit), entries=(index,)))
    return missing or [
        Diagnostic("error", f"an entry is not a kernel: {message}", remedy="Check `entry`.")
        for _, message in complaints[:1]
    ]


def _with_instantiating_entry(diagnostic: Diagnostic) -> Diagnostic:
    lines = set(_INSTANTIATED_BY.findall("\n".join(diagnostic.detail)))
    detail = [
        _INSTANTIATED_BY.sub("", line) for line in diagnostic.detail if "__aotc_use" not in line
    ]
    # A template that several kernels use is reported only for the first of them.
    is_in_kernel = sum("instantiation of" in line for line in detail) <= 1
    entries = tuple(int(number) - 1 for number in lines)
    return replace(diagnostic, detail=tuple(detail), entries=entries, is_exact=is_in_kernel)


def _locate_ptxas_errors(job: Job) -> list[Diagnostic]:
    unit = replace(job.unit, options=replace(job.unit.options, lineinfo=True))
    output = invoke(unit, f"sm_{job.architecture}")
    if output.succeeded:
        return []
    symbols = invoke(unit, f"compute_{job.architecture}", names=unit.entries).lowered_names
    diagnostics, program = [], output.program
    for diagnostic in _diagnostics_of(output):
        if diagnostic.file == PTX_FILE and diagnostic.line:
            function, origin = program.at_line(diagnostic.line)
            positions = [(name_in_line_info(file, output.portable), line) for file, line in origin]
            in_user_code = [position for position in positions if not _is_compilers(position[0])]
            file, line = in_user_code[0] if in_user_code else (PTX_FILE, None)
            kernels = [k.name for k in program.kernels if function in program.used_by(k)]
            entries = tuple(index for index, symbol in enumerate(symbols) if symbol in kernels)
            diagnostic = replace(diagnostic, file=file, line=line, entries=entries)
            if kernels and not entries and symbols:
                remedy = (
                    f"It is in `{demangle(kernels[0])}`, which is compiled with the rest of its "
                    "file. Guard it with __CUDA_ARCH__, or move it to a file of its own."
                )
                diagnostic = replace(diagnostic, remedy=remedy)
        diagnostics.append(_with_named_entries(diagnostic, symbols))
    return diagnostics


def _with_named_entries(diagnostic: Diagnostic, symbols: Sequence[str]) -> Diagnostic:
    words = set(re.findall(r"[\w$]+", diagnostic.message)) if diagnostic.line is None else set()
    named = tuple(index for index, symbol in enumerate(symbols) if symbol in words)
    return replace(diagnostic, entries=diagnostic.entries or named)


def _at_first_include(diagnostic: Diagnostic, output: Output, unit: Unit) -> Diagnostic:
    """Move an error in parsing a toolkit header to the user's #include that led to it."""
    if not is_toolkits(diagnostic.file) or any(map(_CONTEXT.search, diagnostic.detail)):
        return diagnostic
    chain = include_chain(output.headers, unit.source, diagnostic.file)
    for includer, header in reversed(list(itertools.pairwise(chain))):
        if not is_toolkits(includer):
            file, line = place_of_include(header, includer, unit)
            detail = (f"  in {diagnostic.file}:{diagnostic.line}", *diagnostic.detail)
            return replace(diagnostic, file=file, line=line, detail=detail)
    return diagnostic


def place_of_include(header: str, file: str, unit: Unit) -> tuple[str, int | None]:
    text, number = unit.text if file == unit.source else _read(file), 0
    for line in text.split("\n"):
        number += 1
        if moved := re.fullmatch(r'#line (\d+) "(.*)"', line):
            file, number = moved[2], int(moved[1]) - 1
        elif (named := _INCLUDE.match(line)) and header.endswith(f"/{named[1]}"):
            return file, number
    return file, None


def _read(file: str) -> str:
    path = Path(with_real_paths(file))
    return path.read_text(errors="replace") if path.is_file() else ""


def _placed(diagnostic: Diagnostic, unit: Unit) -> Diagnostic:
    detail = tuple(_NAMED_BY.sub("", line) for line in diagnostic.detail)
    diagnostic = replace(diagnostic, detail=detail)
    if diagnostic.severity != "error" and not diagnostic.entries and len(unit.entries) > 1:
        diagnostic = replace(diagnostic, is_exact=False)
    if diagnostic.file == DEFINES:
        return replace(diagnostic, file=unit.source, line=None, remedy="Check `defines`.")
    if diagnostic.file in ("", PTX_FILE):
        return replace(diagnostic, file=unit.source, line=None)
    if _is_compilers(diagnostic.file):
        # The user misused a library template, so report the user's line first.
        for context in filter(None, map(_CONTEXT.search, diagnostic.detail)):
            file = context[2] or diagnostic.file
            if not _is_compilers(file):
                detail = (f"  in {diagnostic.file}:{diagnostic.line}", *diagnostic.detail)
                return replace(diagnostic, file=file, line=int(context[1]), detail=detail)
    return diagnostic


def _is_compilers(file: str) -> bool:
    return is_toolkits(file) or "__nv_nvrtc_builtin" in file
