"""From a unit's compiled jobs to its fatbin and its variants."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from aotc.binary import fingerprints
from aotc.binary.ctype import Argument, Variable
from aotc.binary.mangling import demangle, source_name
from aotc.cache.store import Store, key_of
from aotc.codegen.model import Binary, BuiltVariant, Fatbin
from aotc.manifest.files import encode
from aotc.manifest.targets import for_gpus
from aotc.pipeline.execute.links import Results
from aotc.pipeline.package.elements import with_elements
from aotc.pipeline.package.memory_use import MemoryUse
from aotc.pipeline.plan.link_files import for_architecture
from aotc.pipeline.plan.units import PlannedUnit
from aotc.runtime.targets import CPU, architecture, is_ptx
from aotc.toolchain.job import Entry
from aotc.toolchain.nvidia.libraries import device_runtime
from aotc.toolchain.nvidia.nvfatbin import pack


def assemble(
    planned: PlannedUnit,
    compiled: Mapping[PlannedUnit, Results],
    linked: Results,
    compress: str,
    store: Store,
) -> Iterator[BuiltVariant]:
    """`compiled` has the unit and the sources that it links, as they were before any link."""
    _check_constants(planned, compiled[planned])
    host = linked.get(CPU)
    undefined = dict.fromkeys(symbol for result in linked.values() for symbol in result.undefined)
    results = compiled[planned] if undefined else linked
    targets = [
        t for t in for_gpus(planned.targets) if not is_ptx(t) or results[architecture(t)].ptx
    ]
    is_relocatable = planned.unit.options.relocatable and targets
    stem = planned.variants[0][0].kernel.name
    fatbin = Fatbin(
        stem=stem,
        kind="fatbin",
        data=_pack(planned, targets, results, compress) if targets else b"",
        targets=tuple(targets),
        variables=_variables([planned, *planned.sources], compiled, linked),
        pieces=tuple(_pieces(planned, compiled, linked, compress)) if is_relocatable else (),
        undefined=tuple(map(demangle, undefined)),
        library=Binary(stem, "host", host.cubin, (CPU,)) if host else None,
    )
    # A module's kernels may differ by target, so each is known by its name.
    entries: dict[str, dict[str, Entry]] = {}
    signatures: dict[str, tuple[Argument, ...]] = {}
    for result in compiled[planned].values():
        if result.interface:
            for name, arguments in zip(
                _names(planned, result.entries), result.interface.signatures, strict=True
            ):
                signatures.setdefault(name, arguments)
    for target in [*targets, CPU] if host else targets:
        own = results[architecture(target)].entries
        for name, entry in zip(_names(planned, own), own, strict=True):
            entries.setdefault(name, {})[target] = entry
    memory = MemoryUse(planned, compiled, store)
    for index, (name, by_target) in enumerate(entries.items()):
        on_cpu = by_target.pop(CPU, None)
        for variant in planned.variants[0 if planned.unit.is_module else index]:
            arguments = with_elements(variant.kernel, signatures[name], planned.elements[variant])
            built = BuiltVariant(
                variant, name, planned.unit.options, fatbin, arguments, by_target, on_cpu
            )
            texts = planned.constants[variant].items()
            constants = {
                target: {n: compiled[planned][architecture(target)].constants[t] for n, t in texts}
                for target in (built.entries if texts else ())
            }
            built = replace(built, constants=constants)
            built = replace(built, code=_code(built, results)) if variant.kernel.tune else built
            yield memory.annotate(built)


def _check_constants(planned: PlannedUnit, results: Results) -> None:
    for variant, texts in planned.constants.items():
        for (name, text), (own, result) in itertools.product(texts.items(), results.items()):
            if isinstance(complaint := result.constants.get(text), str):
                target = own if own == CPU else f"sm_{own}"
                raise (variant.kernel.key / "constants" / name).error(
                    f"`{text}` has no value in {variant.name} on {target}: {complaint}",
                    "Write a finite C++ constant, as you would at the end of the source.",
                )


def _code(built: BuiltVariant, results: Results) -> dict[str, str]:
    """For each target, a hash of all that a tuning result depends on."""
    kernel, hashes = built.variant.kernel, {}
    launch = {option: [e.text for e in dimensions] for option, dimensions in kernel.shape.items()}
    for target, entry in built.entries.items():
        result, symbol = results[architecture(target)], entry.function.symbol
        function, is_linked = entry.function, built.options.is_linked or built.options.debug
        code: list[object] = []
        if target == CPU or is_ptx(target):
            code += [fingerprints.of_ptx(result.ptx, symbol)]
        elif not is_linked and fingerprints.holds_offsets(result.ptx, symbol):
            # Its bytes would change with other kernels, so what they are made from stands for them.
            code += [
                fingerprints.of_ptx(result.ptx, symbol),
                function.registers,
                function.code_size,
            ]
        else:
            code += [fingerprints.of_machine_code(result.cubin, symbol, is_linked)]
        if kernel.contract.computed or built.constants:
            code += [
                {n: e.text for n, e in kernel.contract.computed.items()},
                built.constants.get(target),
            ]
        hashes[target] = key_of(target, code, function.shared, launch, kernel.cooperative)[:16]
    return hashes


def _names(planned: PlannedUnit, entries: Sequence[Entry]) -> Sequence[str]:
    return planned.unit.entries or [source_name(entry.function.symbol) for entry in entries]


def _pack(planned: PlannedUnit, targets: Sequence[str], results: Results, compress: str) -> bytes:
    by_target = {target: results[architecture(target)] for target in targets}
    images = {t: encode(r.ptx) if is_ptx(t) else r.cubin for t, r in by_target.items()}
    return pack(images, compress, PurePosixPath(planned.unit.source).name)


def _variables(
    units: Sequence[PlannedUnit], compiled: Mapping[PlannedUnit, Results], linked: Results
) -> tuple[Variable, ...]:
    results = [result for name, result in linked.items() if name != CPU] or linked.values()
    kept = {symbol for result in results for symbol in result.variable_sizes}
    by_name: dict[str, dict[str, Variable]] = {}  # and then by symbol
    for planned in units:
        interfaces = [result.interface for result in compiled[planned].values()]
        for interface in interfaces if planned.unit.is_module else interfaces[:1]:
            for variable in interface.variables if interface else ():
                if variable.symbol in kept:
                    by_name.setdefault(variable.name, {}).setdefault(variable.symbol, variable)
    # Two linked files may each have a static variable of one name.
    return tuple(v for alike in by_name.values() for v in alike.values() if len(alike) == 1)


def _pieces(
    planned: PlannedUnit, compiled: Mapping[PlannedUnit, Results], linked: Results, compress: str
) -> Iterator[Binary]:
    """What the driver is to link on the user's machine."""
    stem, gpus = planned.variants[0][0].kernel.name, for_gpus(planned.targets)
    for unit in (planned, *planned.sources):
        data = _pack(unit, gpus, compiled[unit], compress)
        yield Binary(stem if unit is planned else "linked", "fatbin", data, gpus)
    chosen = {t: for_architecture(planned.files, architecture(t)) for t in gpus}
    for part in planned.files:
        targets = tuple(target for target, parts in chosen.items() if part in parts)
        yield Binary("linked", part.kind, part.data, targets)
    if any(result.needs_device_runtime for result in linked.values()):
        yield Binary("cudadevrt", "library", device_runtime().data, gpus)
