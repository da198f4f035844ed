"""Which of its pointer arguments a kernel may write through."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from aotc.binary.ctype import Argument
from aotc.ptx.opcodes import destination, is_known
from aotc.ptx.origins import Analysis, Origin, PointerArgument, pointer_arguments
from aotc.ptx.program import CallSite, Program
from aotc.ptx.syntax import Address, Function, Instruction, Symbol, Variable, names_in

# The system calls that write no memory of the user's.
HARMLESS_CALLS = ("vprintf", "__assertfail", "malloc", "free")


@dataclass
class Writes:
    pointers: set[PointerArgument] = field(default_factory=set)
    untraced: list[Instruction] = field(default_factory=list)  # writes to unknown memory


def written_by(analysis: Analysis) -> Writes:
    writes = Writes()
    for i in (i for function in analysis.functions for i in function.body):
        if not is_known(i) or (
            i.opcode == "call" and calls_unseen_code(analysis.program, CallSite(i))
        ):
            writes.untraced.append(i)
        elif address := destination(i):
            # A surface or a tensor map has no plain address.
            if not isinstance(address, Address) or i.has("tensor"):
                writes.untraced.append(i)
                continue
            origins = analysis.of(address)
            if origins.is_foreign:
                writes.untraced.append(i)
            writes.pointers.update(
                origin for origin in origins.known if isinstance(origin, PointerArgument)
            )
    return writes


def calls_unseen_code(program: Program, call: CallSite) -> bool:
    callees = program.callees(call)
    if not callees or (isinstance(call.target, Symbol) and call.callee is None):
        return True
    return any(not f.is_defined and f.name not in HARMLESS_CALLS for f in callees)


class Stores:
    """Where a kernel's stores go. They are traced when that is first asked."""

    def __init__(
        self, program: Program, kernel: Variable | Function, arguments: Sequence[Argument]
    ) -> None:
        self._program = program
        self._kernel = kernel
        self._arguments = arguments

    @functools.cached_property
    def written_pointers(self) -> list[PointerArgument] | None:
        """The pointers that it writes through, or None if it may write to unknown memory."""
        if not isinstance(self._kernel, Function):
            return None
        pointers = pointer_arguments(self._arguments)
        analysis = Analysis(self._program, self._kernel, pointers)
        writes = written_by(analysis)
        # A store through one of the manifest's `maps` goes to an array that counts as written.
        with_maps = [
            self._kernel.parameters[position]
            for (position, _), pointer in pointers.items()
            if pointer.is_map and not pointer.const
        ]
        if all(_holder_of_map(analysis, store) in with_maps for store in writes.untraced):
            return sorted(writes.pointers)
        return None


def _holder_of_map(analysis: Analysis, store: Instruction) -> Origin | None:
    """What holds the tensor map that an instruction stores through, if it is such a store."""
    operand = destination(store) if is_known(store) and store.has("tensor") else None
    tensor_map = next(names_in(operand), None) if operand else None
    return analysis.of(Address(tensor_map, 0)).sole if tensor_map else None
