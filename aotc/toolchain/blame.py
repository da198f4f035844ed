"""Pinning each diagnostic on a line that the user wrote, and on the entries that it concerns.

NVRTC says neither which name expression led to an error, nor where ptxas's lines came from. After
a failure, further compiles find that out.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace

from aotc.binary import ptx
from aotc.toolchain.inputs import is_nvidias
from aotc.toolchain.invoke import invoke, portable
from aotc.toolchain.job import Job, Unit
from aotc.toolchain.log import PTX_FILE, Diagnostic, read_diagnostics
from aotc.toolchain.nvrtc import Output
from aotc.toolchain.probe import expression_for
from aotc.toolchain.remedies import missing_kernel, with_remedy

# NVRTC's name for the file of name expressions.
_NAME_MAP = "__nv_name_map"

# A file of ours, whose line N instantiates entry N.
_ENTRIES = "__aotc_entries"
_INSTANTIATED_BY = re.compile(rf"\s*at line (\d+) of {_ENTRIES}")
_CONTEXT = re.compile(r"at line (\d+)(?: of (.+))?$")


def explain_failure(job: Job, output: Output) -> list[Diagnostic]:
    diagnostics = read_diagnostics(output.log)
    if output.ptx:
        diagnostics = _blame_ptxas(job) or diagnostics
    else:
        diagnostics = _blame_front_end(job, diagnostics)
    if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
        diagnostics.append(Diagnostic("error", "the compiler failed, and gave no reason"))
    return [with_remedy(_placed(diagnostic, job.unit)) for diagnostic in diagnostics]


def place_warnings(job: Job, output: Output) -> list[Diagnostic]:
    symbols = output.lowered_names[: len(job.unit.entries)]
    return [
        _placed(_with_named_entries(diagnostic, symbols), job.unit)
        for diagnostic in read_diagnostics(output.log)
        if diagnostic.file != _NAME_MAP
    ]


def _blame_front_end(job: Job, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    unit, target = job.unit, f"compute_{job.architecture}"
    in_source = [d for d in diagnostics if d.file != _NAME_MAP]
    if not any(d.severity == "error" for d in in_source):
        return in_source + _missing_kernels(job, diagnostics)
    if len(unit.entries) == 1 or not any("detected during" in "".join(d.detail) for d in in_source):
        return in_source
    uses = "".join(
        f"template <int> __global__ void __aotc_use_{index}(void** p) {{ *p = (void*)({entry}); }}"
        f"template __global__ void __aotc_use_{index}<0>(void**);\n"
        for index, entry in enumerate(unit.entries)
    )
    text = f'{unit.text}\n#line 1 "{_ENTRIES}"\n{uses}'
    traced = [
        _with_instantiating_entry(diagnostic)
        for diagnostic in read_diagnostics(invoke(replace(unit, text=text), target, names=()).log)
        if diagnostic.file != _ENTRIES
    ]
    return traced if any(d.severity == "error" for d in traced) else in_source


def _missing_kernels(job: Job, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """An error in a name expression quotes it on the next line."""
    complaints = [
        (d.detail[0].strip().removeprefix("#pragma nv_mangled_name").strip(), d.message)
        for d in diagnostics
        if d.file == _NAME_MAP and d.severity == "error" and d.detail
    ]
    missing = []
    for index, entry in enumerate(job.unit.entries):
        own = [message for quoted, message in complaints if quoted == entry]
        probed = [message for quoted, message in complaints if quoted == expression_for(entry)]
        if own or probed:
            # An undefined name is reported once, in whichever expression NVRTC reads first.
            undefined = [message for message in probed if re.search("undefined|no member", message)]
            reason = (undefined or own or probed)[0]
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
    return replace(diagnostic, detail=tuple(detail), entries=tuple(int(n) - 1 for n in lines))


def _blame_ptxas(job: Job) -> list[Diagnostic]:
    unit = replace(job.unit, options=replace(job.unit.options, lineinfo=True))
    output = invoke(unit, f"sm_{job.architecture}")
    if output.succeeded:
        return []
    symbols = invoke(unit, f"compute_{job.architecture}", names=unit.entries).lowered_names
    diagnostics = []
    for diagnostic in read_diagnostics(output.log):
        if diagnostic.file == PTX_FILE and diagnostic.line:
            origin = ptx.origin(output.ptx, diagnostic.line)
            own = [(portable(f), n) for f, n in origin.positions if not _is_nvidias(portable(f))]
            file, line = own[0] if own else (PTX_FILE, None)
            file = file.removeprefix(os.getcwd() + os.sep)  # line info makes paths absolute
            entries = tuple(at for at, symbol in enumerate(symbols) if symbol == origin.entry)
            diagnostic = replace(diagnostic, file=file, line=line, entries=entries)
        diagnostics.append(_with_named_entries(diagnostic, symbols))
    return diagnostics


def _with_named_entries(diagnostic: Diagnostic, symbols: tuple[str, ...]) -> Diagnostic:
    words = set(re.findall(r"[\w$]+", diagnostic.message)) if diagnostic.line is None else set()
    named = tuple(at for at, symbol in enumerate(symbols) if symbol in words)
    return replace(diagnostic, entries=diagnostic.entries or named)


def _placed(diagnostic: Diagnostic, unit: Unit) -> Diagnostic:
    if diagnostic.file in ("", PTX_FILE):
        return replace(diagnostic, file=unit.source, line=None)
    if _is_nvidias(diagnostic.file):
        # The fault is in how a library template was used, so lead with the use.
        for context in filter(None, map(_CONTEXT.search, diagnostic.detail)):
            file = context[2] or diagnostic.file
            if not _is_nvidias(file):
                detail = (f"  in {diagnostic.file}:{diagnostic.line}", *diagnostic.detail)
                return replace(diagnostic, file=file, line=int(context[1]), detail=detail)
    return diagnostic


def _is_nvidias(file: str) -> bool:
    return is_nvidias(file) or "__nv_nvrtc_builtin" in file
