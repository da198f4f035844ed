"""`pow(float, int)`, which nvcc computes as a double and NVRTC as a float. See __aotc_math.h.

NVRTC's overload can be hidden only by a macro that renames every `pow`, so the macro is defined
only for sources that call that overload.
"""

from __future__ import annotations

import re
from dataclasses import replace

from aotc.toolchain.headers.nvcc_macros import PREFIX
from aotc.toolchain.job import Compiled, CompileFailure, Diagnostic, Output, Unit

_MACRO = "__AOTC_RENAME_POW"
_AMBIGUOUS_OR_DEFINED = re.compile(
    r'error: (?:more than one instance of overloaded )?function "pow\b'
)


def needs_renaming(output: Output) -> bool:
    is_marked = _MACRO in output.ptx or _MACRO in output.log
    return is_marked or bool(_AMBIGUOUS_OR_DEFINED.search(output.log))


def with_renaming(unit: Unit) -> Unit:
    return replace(
        unit, options=replace(unit.options, defines=(*unit.options.defines, (_MACRO, "1")))
    )


def require_own_names(unit: Unit, compiled: Compiled) -> None:
    """Fail if the renamed `pow` would reach Python as a kernel, argument or field name."""
    symbols = [entry.function.symbol for entry in compiled.entries] if unit.is_module else []
    if f"{PREFIX}pow" in repr((symbols, compiled.interface)):
        message = (
            "NVRTC cannot compute pow(float, int) in double, as nvcc does, in a file where a "
            "kernel, an argument, a type or a variable is named `pow` too"
        )
        remedy = "Call std::pow for a double or powf for a float, or choose another name."
        raise CompileFailure(Diagnostic("error", message, unit.source, remedy=remedy))
