"""Where a function keeps its local variables, and the results and parameters of calls."""

from __future__ import annotations

from collections.abc import Iterable

from aotc.ptx.c.handlers import Unsupported
from aotc.ptx.c.tables import aligned
from aotc.ptx.program import Call, calls_in
from aotc.ptx.syntax import Function, Symbol, Variable

# The alignment of each result and parameter of a call. native/cpu/library.c assumes it too.
_IO_ALIGNMENT = 16
_FRAME_ALIGNMENT = 128


class Frame:
    """The layout of a function's local memory.

    `offsets` are from the start of the frame. `io` has the function's own results and parameters,
    as offsets into the caller's `call_area`, or for a kernel into the parameter block.
    """

    def __init__(self, function: Function) -> None:
        own = [variable for variable in function.variables if variable.space == "local"]
        self.offsets, self.call_area = _placed(own, _IO_ALIGNMENT)
        self.io = _placed([*function.results, *function.parameters], _IO_ALIGNMENT)[0]
        if function.is_kernel:
            self.io = _placed(function.parameters, 8, is_own_alignment_kept=True)[0]
        largest = 0
        for call in calls_in(function):
            offsets, size = _placed(variables_of(call), _IO_ALIGNMENT)
            self.offsets |= {variable: self.call_area + at for variable, at in offsets.items()}
            largest = max(largest, size)
        # Give a device function a minimum frame, so this checked stack overflows before the host's.
        least = 0 if function.is_kernel else 1 + len(function.body) // 2
        self.size = aligned(max(self.call_area + largest, least), _FRAME_ALIGNMENT)


def variables_of(call: Call) -> list[Variable]:
    """The `.param` variables of a call: its results, and then its arguments."""
    found = [getattr(each, "target", None) for each in (*call.results, *call.arguments)]
    return [variable for variable in found if isinstance(variable, Variable)]


def check_call(call: Call) -> None:
    if not all(isinstance(each, Symbol) for each in (*call.results, *call.arguments)):
        raise Unsupported("a call that passes registers, and not `.param` variables")


def _placed(
    variables: Iterable[Variable], least: int, is_own_alignment_kept: bool = False
) -> tuple[dict[Variable, int], int]:
    offsets, size = {}, 0
    for variable in variables:
        is_own = is_own_alignment_kept or variable.space == "local"
        offsets[variable] = aligned(size, max(least, variable.alignment) if is_own else least)
        size = offsets[variable] + variable.size
    return offsets, aligned(size, least)
