"""Finding which entries each of ptxas's "Potential Performance Loss" messages is about."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from aotc.toolchain.job import Diagnostic, Job, Output

if TYPE_CHECKING:
    from aotc.ptx.program import Program


def place_losses(
    job: Job, output: Output, symbols: Sequence[str], losses: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """Give each loss its entries. One that concerns none of them becomes a remark."""
    unit = job.unit
    if unit.options.lto:  # the link makes other machine code, and reports on that
        return []
    if not losses or not unit.entries:
        return list(losses)
    placed = []
    for loss in losses:
        named = re.search(r"function '([^']+)'", loss.message)
        culprits = {named[1]} if named else _functions_with_setmaxnreg(output.program)
        entries = tuple(
            index
            for index, symbol in enumerate(symbols)
            if _reaches(output.program, symbol, culprits)
        )
        if entries:
            placed.append(replace(loss, entries=entries, is_exact=len(culprits) == 1))
        elif culprits:
            placed.append(replace(loss, severity="remark"))
        else:
            placed.append(loss)
    return placed


def _functions_with_setmaxnreg(program: Program) -> set[str]:
    """Where ptxas ignores that instruction, it does not say in which function."""
    return {f.name for f in program.functions if any(i.opcode == "setmaxnreg" for i in f.body)}


def _reaches(program: Program, kernel: str, functions: set[str]) -> bool:
    reached = program.used_by(program.entry(kernel), launches=False)
    return any(each.name in functions for each in reached)
