"""NVRTC's log, as diagnostics and as ptxas's count of spills."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

from aotc.binary.calls import CallGraph

Severity = Literal["error", "warning", "remark"]

PTX_FILE = "<ptx>"

_LEVEL = (
    r"(?P<level>(?:catastrophic |internal )?error|fatal|warning|remark|note)"
    r"(?: (?P<number>#\d+)(?:-D)?)?"
)
_HEADINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"ptxas .*, line (?P<ptx_line>\d+); {_LEVEL}\s*: (?P<message>.*)",
        rf"(?P<file>\S.*?)\((?P<line>\d+)\): {_LEVEL}: (?P<message>.*)",
        rf"(?: ?ptxas|nvrtc:|command-line|(?P<at_end>at end of source):)? ?"
        rf"{_LEVEL}\s*: (?P<message>.*)",
    )
]
_NOISE = re.compile(
    r"\d+ (catastrophic )?errors? (and .* )?detected in|Compilation terminated|Error limit reached"
    r"|Remark: The warnings can be suppressed|ptxas (info|\s+\.)|\s*\d+ bytes stack frame"
    r"|ptxas fatal\s*: Ptx assembly aborted|\s*$"
)
_SPILLS = re.compile(
    r"Compiling entry function '(?P<entry>[^']+)'"
    r"|Function properties for (?P<function>\S+)\s.*?"
    r"(?P<stores>\d+) bytes spill stores, (?P<loads>\d+) bytes spill loads"
)


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    file: str = ""
    line: int | None = None
    detail: tuple[str, ...] = ()  # the compiler's own lines: source, caret, instantiations
    remedy: str = ""
    entries: tuple[int, ...] = ()  # which of the unit's entries it concerns; all, if empty
    is_exact: bool = True  # false if it may concern fewer or more than those


@dataclass(frozen=True)
class Spills:
    stores: int = 0
    loads: int = 0


def read_diagnostics(log: str) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = []
    for line in log.split("\n"):
        if _NOISE.match(line):
            continue
        heading = next(filter(None, (pattern.match(line) for pattern in _HEADINGS)), None)
        if heading and heading["level"].lower() != "note":
            diagnostics.append(_diagnostic(heading.groupdict()))
        elif diagnostics:
            diagnostics[-1] = replace(
                diagnostics[-1], detail=(*diagnostics[-1].detail, line.rstrip())
            )
        else:
            diagnostics.append(Diagnostic("remark", line.strip()))
    return diagnostics


def _diagnostic(parts: dict[str, str]) -> Diagnostic:
    level, message = parts["level"].lower(), parts["message"].strip()
    severity: Severity = (
        "warning" if level == "warning" else "remark" if level == "remark" else "error"
    )
    if parts["number"] and severity != "error":
        message += f" [{parts['number']}]"
    if parts.get("at_end"):
        message += " before the end of the source"
    if parts.get("ptx_line"):
        return Diagnostic(severity, message, PTX_FILE, int(parts["ptx_line"]))
    line = parts.get("line")
    return Diagnostic(severity, message, parts.get("file") or "", int(line) if line else None)


def read_spills(log: str, ptx: str) -> dict[str, Spills]:
    """By kernel, with those of the functions that it calls.

    ptxas compiles a function anew for each kernel, and lists it after that kernel. For debug and
    relocatable code it compiles each function once; only then should the PTX be given.
    """
    listed: dict[str, Spills] = {}
    by_kernel: dict[str, list[Spills]] = {}
    kernel = ""
    for match in _SPILLS.finditer(log):
        if match["entry"]:
            kernel = match["entry"]
        else:
            listed[match["function"]] = Spills(int(match["stores"]), int(match["loads"]))
            by_kernel.setdefault(kernel, []).append(listed[match["function"]])
    calls = CallGraph(ptx)
    for kernel in calls.kernels:
        by_kernel[kernel] = [listed[name] for name in calls.reached_from(kernel) if name in listed]
    return {
        kernel: Spills(sum(part.stores for part in parts), sum(part.loads for part in parts))
        for kernel, parts in by_kernel.items()
    }
