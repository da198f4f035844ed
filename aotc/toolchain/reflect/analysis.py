"""Analysing compiled kernels: their memory accesses, and the code hashes for tuning results."""

from __future__ import annotations

import json

from aotc.ptx.fingerprints import Fingerprints
from aotc.ptx.parser import read_program
from aotc.ptx.state import State
from aotc.ptx.writes import Stores
from aotc.toolchain.job import Analysis, KernelFacts, ProgramFacts


def analyse(task: Analysis) -> bytes:
    """The `ProgramFacts`, as JSON."""
    program = read_program(task.program)
    shipped = program if task.ptx == task.program else read_program(task.ptx)
    fingerprints = Fingerprints(shipped, task.cubin)
    state = State(program, *task.variables) if task.variables else None
    facts: dict[str, KernelFacts] = {}
    for symbol, arguments in task.kernels.items():
        found = facts[symbol] = KernelFacts()
        kernel = program.entry(symbol)
        stores = Stores(program, kernel, arguments)
        if task.wants_shared:
            found["uses_dynamic_shared"] = program.uses_dynamic_shared(kernel)
        if symbol in task.dependent:
            found["waits_for_predecessor"] = program.waits_for_predecessor(kernel)
        if state:
            use = state.use_by(kernel, stores)
            found["accesses"] = use.accesses
            found["reads_variables"] = use.reads
            found["writes_indirectly"] = use.writes_indirectly
        if symbol not in task.tuned:
            continue
        if task.wants_writes:
            found["writes"] = stores.written_pointers
        found["ptx_hash"] = fingerprints.of_ptx(symbol)
        if task.cubin:
            found["machine_code_hash"] = fingerprints.of_machine_code(symbol, task.is_linked)
            found["holds_offsets"] = not task.is_linked and fingerprints.holds_offsets(symbol)
    linked_variables = {
        name: position
        for position, module in enumerate(program.modules[1:], 1)
        for name, variable in module.variables.items()
        if variable.linkage != "extern"
    }
    return json.dumps(ProgramFacts(kernels=facts, linked_variables=linked_variables)).encode()
