"""Analysing compiled kernels: their memory accesses, and the code hashes for tuning results."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from aotc.binary.accesses import Accesses
from aotc.binary.ctype import Argument
from aotc.binary.fingerprints import Fingerprints
from aotc.ptx.origins import Analysis as Origins
from aotc.ptx.origins import Slot, pointer_slots
from aotc.ptx.parser import ParseError, parse
from aotc.ptx.program import Program
from aotc.ptx.writes import written_by
from aotc.toolchain.job import Analysis, KernelFacts

_START_OF_MODULE = re.compile(r"^(?=\.version )", re.MULTILINE)


def analyse(task: Analysis) -> bytes:
    """JSON with the `KernelFacts` of each symbol."""
    facts: dict[str, KernelFacts] = {symbol: {} for symbol in task.symbols}
    if task.wants_shared or task.wants_accesses:
        accesses = Accesses(task.program)
        for symbol, own in facts.items():
            own["uses_dynamic_shared"] = accesses.uses_dynamic_shared(symbol)
            own["accesses"] = dict(
                sorted(accesses.of(symbol).items() if task.wants_accesses else ())
            )
    if task.tuned and task.wants_writes:
        program = _parsed(task.program)
        for symbol, arguments in task.tuned.items():
            facts[symbol]["writes"] = _writes(program, symbol, arguments) if program else None
    if task.tuned:
        fingerprints = Fingerprints(task.ptx, task.cubin)
        for symbol in task.tuned:
            own = facts[symbol]
            own["ptx_hash"] = fingerprints.of_ptx(symbol)
            if task.cubin and (task.is_linked or not fingerprints.holds_offsets(symbol)):
                own["machine_code_hash"] = fingerprints.of_machine_code(symbol, task.is_linked)
    return json.dumps(facts).encode()


def _parsed(ptx: str) -> Program | None:
    try:
        return Program([parse(text) for text in _START_OF_MODULE.split(ptx)[1:]])
    except ParseError:
        return None


def _writes(program: Program, symbol: str, arguments: Sequence[Argument]) -> list[Slot] | None:
    writes = written_by(Origins(program, program.kernel(symbol), pointer_slots(arguments)))
    return None if writes.untraced else sorted(writes.slots)
