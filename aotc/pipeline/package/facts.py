"""Asking for the analyses that a unit's variants need, and adding their findings to each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from aotc.binary.ctype import Argument
from aotc.binary.cubin import is_literal
from aotc.binary.mangling import without_private_prefix
from aotc.cache.store import key_of
from aotc.codegen.model import BuiltVariant
from aotc.pipeline.execute.links import LinkedUnit
from aotc.ptx.origins import pointer_arguments
from aotc.runtime.targets import CPU, HOPPER, architecture, capability_of, is_ptx
from aotc.toolchain.job import Analysis, Entry, KernelFacts, KnownVariables, ProgramFacts, Source

Facts = Mapping[str, ProgramFacts]  # by architecture

_TARGET = re.compile(r"\n\.target .*")


def analyses(unit: LinkedUnit, variants: Sequence[BuiltVariant]) -> dict[str, Analysis]:
    """The analyses to run, by architecture. Reading PTX is slow, so each must be needed."""
    planned, options, wanted = unit.planned, unit.planned.unit.options, {}
    with_writes: set[str] = set()  # architectures often get the same PTX, and the same facts
    seen: set[tuple[str, tuple[str, ...]]] = set()
    known = _known_variables(unit, variants)
    for name, result in unit.shipped.items():
        built_here = [built for built in variants if name in map(architecture, built.entries)]
        parts = [planned, *(planned.sources if name != CPU else ())]
        results = [unit.compiled[part][name] for part in parts]
        program = "\n".join(each.ptx for each in results)
        portable = _TARGET.sub("", program)
        kernels = {built.symbol: _parameters(built, name) for built in built_here}
        is_new = (portable, tuple(kernels)) not in seen
        seen.add((portable, tuple(kernels)))
        lacks_size = any("shared" not in built.variant.kernel.sizes for built in built_here)
        symbols = (symbol for each in results for symbol in each.variable_sizes)
        has_variables = options.is_linked or not all(map(is_literal, symbols))
        analysis = Analysis(
            program=program,
            ptx=result.ptx,
            cubin=b"" if name == CPU else result.cubin,
            is_linked=options.is_linked or options.debug,
            kernels=kernels,
            tuned=tuple(built.symbol for built in built_here if built.variant.kernel.tune),
            wants_writes=portable not in with_writes,
            wants_shared=is_new and lacks_size and ".extern" in program and ".shared" in program,
            variables=known if is_new and has_variables else None,
            dependent=tuple(b.symbol for b in built_here if _is_dependent(b, name)),
        )
        if analysis.tuned:
            with_writes.add(portable)
        if analysis.tuned or analysis.wants_shared or analysis.variables or analysis.dependent:
            wanted[name] = analysis
    return wanted


def _entry_for(built: BuiltVariant, name: str) -> Entry:
    return next(entry for target, entry in built.entries.items() if architecture(target) == name)


def _parameters(built: BuiltVariant, name: str) -> tuple[Argument, ...]:
    """What the kernel takes on the architecture `name`."""
    return built.setup.parameters if built.setup else _entry_for(built, name).takes(built.arguments)


def _writes(entry: Entry, facts: KernelFacts) -> Sequence[tuple[int, int]] | None:
    """The written pointers, by their positions among a call's arguments."""
    if facts["writes"] is None or not entry.parameters:
        return facts["writes"]
    return [(entry.parameters[position].argument, offset) for position, offset in facts["writes"]]


def _is_dependent(built: BuiltVariant, name: str) -> bool:
    """Whether the code for the architecture `name` gets dependent launches."""
    targets = (target for target in built.by_target if architecture(target) == name)
    return built.variant.kernel.dependent and any(capability_of(t) >= HOPPER for t in targets)


def _known_variables(unit: LinkedUnit, variants: Sequence[BuiltVariant]) -> KnownVariables:
    planned = unit.planned
    interfaces = (result.interface for each in unit.compiled.values() for result in each.values())
    const = {symbol for each in interfaces if each for symbol in each.const_variables}
    named = [variable.symbol for built in variants[:1] for variable in built.fatbin.variables]
    is_open = bool(planned.files) or planned.unit.options.relocatable
    return KnownVariables(tuple(named), tuple(sorted(const)), is_open)


def with_facts(built: BuiltVariant, unit: LinkedUnit, facts: Facts) -> BuiltVariant:
    kernel = built.variant.kernel
    names = [name for name in map(architecture, built.entries) if name in facts]
    of_kernel = {name: facts[name]["kernels"][built.symbol] for name in names}
    uses_shared = any(each.get("uses_dynamic_shared") for each in of_kernel.values())
    needs_shared = uses_shared and "shared" not in kernel.sizes
    built = replace(
        built,
        needs_shared=needs_shared,
        targets_without_wait=tuple(
            target
            for target in built.by_target
            if of_kernel.get(architecture(target), {}).get("waits_for_predecessor") is False
        ),
        accesses=_accesses(of_kernel.values(), unit, facts),
        reads_variables=any(each.get("reads_variables") for each in of_kernel.values()),
        writes_indirectly=any(each.get("writes_indirectly") for each in of_kernel.values()),
    )
    if not kernel.tune:
        return built
    writes = [
        _writes(_entry_for(built, name), each)
        for name, each in of_kernel.items()
        if "writes" in each
    ]
    if built.setup:  # the kernel's stores cannot be traced through host code, so trust its `const`
        pointers = pointer_arguments(built.arguments).items()
        writes = [[place for place, pointer in pointers if not pointer.const]]
    hashes = {
        target: _hashes(built, target, of_kernel[architecture(target)]) for target in built.entries
    }
    return replace(
        built,
        code={target: code for target, (code, *_) in hashes.items()},
        earlier_code={other: code for code, *others in hashes.values() for other in others},
        writes=tuple(
            sorted(
                {(position, offset) for pointers in writes for position, offset in pointers or ()}
            )
        ),
        writes_anywhere=None in writes,
    )


def _hashes(built: BuiltVariant, target: str, facts: KernelFacts) -> list[str]:
    """The hash for new tuning results, and then any other that proves the code to be the same."""
    if target == CPU or is_ptx(target):
        return [_code_hash(built, target, facts["ptx_hash"])]
    of_machine_code = _code_hash(built, target, facts["machine_code_hash"])
    if not facts["holds_offsets"]:
        return [of_machine_code]
    # Other kernels affect its machine code, so use its PTX and resource use instead. Earlier
    # releases did not see a variable that follows inline PTX, and hashed the machine code.
    function = built.entries[target].function
    of_ptx = _code_hash(built, target, facts["ptx_hash"], function.registers, function.code_size)
    return [of_ptx, of_machine_code]


def _code_hash(built: BuiltVariant, target: str, *parts: object) -> str:
    """A hash of all that a tuning result depends on. `parts` stand for the function's code."""
    kernel, function = built.variant.kernel, built.entries[target].function
    code = list(parts)
    if kernel.contract.computed or built.constants:
        computed = {name: e.text for name, e in kernel.contract.computed.items()}
        code += [computed, built.constants.get(target)]
    for name, entry in kernel.contract.maps.items():
        formulas = *entry.box, *entry.element_strides, *entry.modes.values()
        code.append([name, list(entry.modes), [formula.text for formula in formulas]])
    if built.setup:  # not its library, which changes with the other variants and the host
        code += [built.setup.function, built.setup.source_hash]
    launch = {option: [e.text for e in dimensions] for option, dimensions in kernel.sizes.items()}
    return key_of(target, code, function.shared, launch, kernel.cooperative)[:16]


def _accesses(
    by_architecture: Iterable[KernelFacts], unit: LinkedUnit, facts: Facts
) -> dict[tuple[Source, str], bool]:
    """For each variable that the kernel uses, whether it may write it."""
    accesses: dict[tuple[Source, str], bool] = {}
    for found in by_architecture:
        for symbol, may_write in found.get("accesses", {}).items():
            key = source_of(symbol, unit, facts), without_private_prefix(symbol)
            accesses[key] = accesses.get(key, False) or may_write
    return accesses


def source_of(symbol: str, unit: LinkedUnit, facts: Facts) -> Source:
    """The source that defines a variable: a linked one, or else the unit's own."""
    for found in facts.values():
        if symbol in found["linked_variables"]:
            return unit.planned.all_sources[found["linked_variables"][symbol]]
    return unit.planned.unit.as_source
