"""Holding a kernel to the `const` of its `signature`, as a C++ compiler would.

Autograd and ops rely on it to know which arrays a call changes.
"""

from __future__ import annotations

from collections.abc import Iterator

from aotc.binary.ctype import Argument
from aotc.ptx.origins import Analysis, pointer_arguments
from aotc.ptx.parser import read_program
from aotc.ptx.syntax import Function
from aotc.ptx.writes import written_by
from aotc.toolchain.job import Diagnostic, Entry


def writes_to_const(
    ptx: str, entry: Entry, arguments: tuple[Argument, ...], source: str, line: int | None = None
) -> Iterator[Diagnostic]:
    """A warning, at that line of the source, for each const pointer that the code may write."""
    parameters = entry.takes(arguments)
    pointers = pointer_arguments(parameters)
    if not any(pointer.const for pointer in pointers.values()):
        return
    program = read_program(ptx)
    kernel = program.entry(entry.function.symbol)
    if not isinstance(kernel, Function):
        return
    for written in sorted(written_by(Analysis(program, kernel, pointers)).pointers):
        if pointers[written].const:
            message = f"`{parameters[written.position].name}` is const, but the kernel may write it"
            remedy = "Drop its `const` from the `signature`."
            yield Diagnostic("warning", message, source, line, remedy=remedy)
