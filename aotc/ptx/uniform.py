"""The instructions at a kernel's start that give every thread of a block the same value."""

from __future__ import annotations

from collections import Counter

from aotc.ptx.flow import Flow
from aotc.ptx.syntax import (
    Address,
    Function,
    Immediate,
    Instruction,
    Operand,
    Register,
    Special,
    Symbol,
)

_PURE = ("mov", "cvt", "cvta", "add", "sub", "mul", "mad", "shl")
_OF_THE_BLOCK = ("ctaid.", "ntid.", "nctaid.")


def uniform_instructions(kernel: Function, flow: Flow) -> set[Instruction]:
    """The instructions that can run once per block.

    None of them can fault, and no other instruction writes their results.
    """
    writes = Counter(r for block in flow.blocks for i in block.instructions for r in i.results)
    values: set[Register] = set()

    def is_uniform(operand: Operand) -> bool:
        if isinstance(operand, Special):
            return operand.name.startswith(_OF_THE_BLOCK)
        # Only a load of a kernel parameter, not of a call's result.
        if isinstance(operand, Address):
            return isinstance(operand.base, Symbol) and operand.base.target in kernel.parameters
        return isinstance(operand, Immediate) or operand in values

    found = set()
    for i in flow.blocks[0].instructions:
        is_pure = (i.opcode in _PURE or i.opcode == "ld") and not (i.guard or i.carry)
        is_only_write = all(writes[result] == 1 for result in i.results)
        if is_pure and is_only_write and all(map(is_uniform, i.operands[1:])):
            found.add(i)
            values.update(i.results)
    return found
