"""From a linked unit to its fatbin and its variants."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from aotc.binary.ctype import Argument, Variable
from aotc.binary.fatbin import joined
from aotc.binary.mangling import demangle, source_name
from aotc.cache.store import key_of
from aotc.codegen.model import Binary, BuiltSetup, BuiltVariant, Fatbin
from aotc.errors import Problems
from aotc.manifest import Value
from aotc.manifest.files import encode
from aotc.manifest.targets import for_gpus
from aotc.manifest.variants import Variant
from aotc.pipeline.execute.compiles import Results
from aotc.pipeline.execute.context import Context
from aotc.pipeline.execute.links import LinkedUnit
from aotc.pipeline.execute.tasks import Tasks
from aotc.pipeline.package.elements import with_elements
from aotc.pipeline.package.facts import analyses, source_of, with_facts
from aotc.pipeline.package.sizes import with_sizes
from aotc.pipeline.plan.link_files import for_architecture
from aotc.pipeline.plan.units import PlannedUnit
from aotc.runtime.targets import CPU, architecture, is_ptx
from aotc.toolchain.job import Entry, Pack, Task


class _Part(NamedTuple):
    """Names the pack of one part of a fatbin."""

    piece: PlannedUnit | None  # an input of a run-time link, or None for the unit's own fatbin
    number: int


_TaskName = _Part | str  # an analysis is named by its architecture

# Compressing this much takes about 10 ms, which is worth a task of its own.
_LARGE_IMAGE = 32 << 10


class Assembler:
    """Assembles each unit as soon as it is linked, so that only fatbins stay in memory.

    The manifest's errors go to `problems`, to be reported with those that later checks find.
    """

    def __init__(self, context: Context, compress: str, problems: Problems) -> None:
        self._problems = problems
        self._tasks = Tasks(context)
        self._compress = compress
        self.built: defaultdict[Variant, list[BuiltVariant]] = defaultdict(list)

    def add(self, unit: LinkedUnit) -> None:
        fatbin = _unpacked_fatbin(unit)
        variants = list(_variants(unit, fatbin, self._problems))
        tasks: dict[_TaskName, Task] = {}
        tasks.update(analyses(unit, variants).items())
        tasks.update(self._packs(unit, fatbin.targets))
        self._tasks.run(unit.planned, tasks, partial(self._finish, unit, fatbin, variants))

    def start_ahead(self, planned: PlannedUnit, results: Results) -> None:
        """Start the tasks that the results so far call for, while the unit's other jobs run."""
        if any(result.is_relocatable for result in results.values()):
            return
        targets = tuple(target for target in planned.targets if architecture(target) in results)
        tasks: list[Task] = [
            pack
            for pack in self._packs_of(planned, for_gpus(targets), results)
            if _is_large(pack.images[0])
        ]
        if next(iter(results.values())).interface:
            part = replace(planned, targets=targets, sources=())
            unit = LinkedUnit(part, {part: results}, results)
            variants = list(_variants(unit, _unpacked_fatbin(unit), Problems()))
            tasks += analyses(unit, variants).values()
        for task in tasks:
            self._tasks.run_ahead(planned, task)

    def _packs(self, unit: LinkedUnit, targets: Sequence[str]) -> Iterator[tuple[_TaskName, Pack]]:
        planned = unit.planned
        for number, pack in enumerate(self._packs_of(planned, targets, unit.shipped)):
            yield _Part(None, number), pack
        for part in unit.compiled if targets and planned.unit.options.relocatable else ():
            packs = self._packs_of(part, for_gpus(planned.targets), unit.compiled[part])
            for number, pack in enumerate(packs):
                yield _Part(part, number), pack

    def _packs_of(
        self, planned: PlannedUnit, targets: Sequence[str], results: Results
    ) -> Iterator[Pack]:
        """The parts of a fatbin, in order: each large image, and each run of small ones."""
        images = {}
        for target in targets:
            result = results[architecture(target)]
            images[target] = encode(result.ptx) if is_ptx(target) else result.cubin
        name = PurePosixPath(planned.unit.source).name
        runs: list[list[str]] = []
        for target, image in images.items():
            if runs and not _is_large(image) and not _is_large(images[runs[-1][-1]]):
                runs[-1].append(target)
            else:
                runs.append([target])
        for some in map(tuple, runs):
            yield Pack(some, tuple(images[target] for target in some), self._compress, name)

    def _finish(
        self,
        unit: LinkedUnit,
        fatbin: Fatbin,
        variants: Sequence[BuiltVariant],
        outputs: Mapping[_TaskName, bytes],
    ) -> None:
        pieces = (
            tuple(_pieces(unit, fatbin.stem, outputs)) if _Part(unit.planned, 0) in outputs else ()
        )
        facts = {name: json.loads(outputs[name]) for name in unit.shipped if name in outputs}
        sources = {v.name: source_of(v.symbol, unit, facts) for v in fatbin.variables}
        fatbin = replace(fatbin, data=_packed(outputs, None), pieces=pieces, sources=sources)
        for built in variants:
            self.built[built.variant].append(with_facts(replace(built, fatbin=fatbin), unit, facts))


def _is_large(image: bytes) -> bool:
    return len(image) >= _LARGE_IMAGE


def _packed(outputs: Mapping[_TaskName, bytes], piece: PlannedUnit | None) -> bytes:
    """A fatbin from the outputs of its packs. Empty if it has none."""
    parts: list[bytes] = []
    while _Part(piece, len(parts)) in outputs:
        parts.append(outputs[_Part(piece, len(parts))])
    return joined(parts) if parts else b""


def _unpacked_fatbin(unit: LinkedUnit) -> Fatbin:
    """The unit's `Fatbin`, with `data` and `pieces` still empty."""
    planned, host = unit.planned, unit.linked.get(CPU)
    stem = planned.variants[0][0].kernel.name
    targets = for_gpus(planned.targets)
    return Fatbin(
        stem=stem,
        kind="fatbin",
        data=b"",
        targets=tuple(t for t in targets if not is_ptx(t) or unit.shipped[architecture(t)].ptx),
        source=planned.unit.as_source,
        variables=_variables(unit),
        pieces=(),
        undefined=tuple(map(demangle, unit.undefined)),
        library=Binary(stem, "host", host.cubin, (CPU,)) if host else None,
    )


def _setups(
    unit: LinkedUnit, stem: str, signatures: Mapping[str, tuple[Argument, ...]]
) -> dict[Variant, BuiltSetup]:
    """The setup of each variant that has one. `signatures` are the kernels' own, by entry."""
    planned = unit.planned
    if not planned.setups:
        return {}
    results = list(unit.compiled[planned].values())
    # One job makes the library. It may be yet to finish, if tasks are being started ahead.
    made = next((result for result in results if result.setup_library), results[0])
    library = Binary(f"{stem}_setup", "host", made.setup_library, ())
    source_hash = key_of(planned.unit.text, planned.unit.options.defines, made.setup_headers)
    numbers = {setup: number for number, setup in enumerate(planned.unit.setups)}
    return {
        variant: BuiltSetup(
            setup.function, library, numbers[setup], signatures[setup.entry], source_hash
        )
        for variant, setup in planned.setups.items()
    }


def _variants(unit: LinkedUnit, fatbin: Fatbin, problems: Problems) -> Iterator[BuiltVariant]:
    planned, compiled = unit.planned, unit.compiled[unit.planned]
    # A module's kernels may differ by target, so match them by name rather than position.
    signatures: dict[str, tuple[Argument, ...]] = {}
    for result in compiled.values():
        if result.interface:
            names = _names(planned, result.entries)
            signatures = dict(zip(names, result.interface.signatures, strict=True)) | signatures
    entries: dict[str, dict[str, Entry]] = {}
    for target in [*fatbin.targets, CPU] if fatbin.library else fatbin.targets:
        shipped = unit.shipped[architecture(target)].entries
        for name, entry in zip(_names(planned, shipped), shipped, strict=True):
            entries.setdefault(name, {})[target] = entry
    options = planned.unit.options
    of_setups = next(result.interface.setups for result in compiled.values() if result.interface)
    setups = _setups(unit, fatbin.stem, signatures)
    for index, (name, by_target) in enumerate(entries.items()):
        targets, on_cpu = list(by_target), by_target.pop(CPU, None)
        for variant in planned.variants[0 if planned.unit.is_module else index]:
            elements = planned.elements[variant]
            setup = setups.get(variant)
            arguments = of_setups[setup.number] if setup else signatures[name]
            arguments = with_elements(variant.kernel, arguments, elements, problems)
            arguments = with_sizes(variant.kernel, arguments)
            constants = {
                target: _constants(variant, planned, target, compiled, problems)
                for target in (targets if planned.constants[variant] else ())
            }
            yield BuiltVariant(
                variant,
                name,
                options,
                fatbin,
                arguments,
                by_target,
                on_cpu,
                setup,
                constants=constants,
            )


def _names(planned: PlannedUnit, entries: Sequence[Entry]) -> Sequence[str]:
    return planned.unit.entries or [source_name(entry.function.symbol) for entry in entries]


def _constants(
    variant: Variant, planned: PlannedUnit, target: str, compiled: Results, problems: Problems
) -> dict[str, Value]:
    """The variant's constants on a target, without those that the compiler could not evaluate."""
    values: dict[str, Value] = {}
    for name, text in planned.constants[variant].items():
        value = compiled[architecture(target)].constants.get(text)
        key = variant.kernel.key / "constants" / name
        if isinstance(value, str):
            cause = f"`{text}` has no value in {variant.name} on {target}: {value}"
            remedy = "Write a finite C++ constant, as you would at the end of the source."
            problems.add(key.error(cause, remedy), about=key.path)
        elif value is not None:  # one that fails leaves the others without a value
            values[name] = value
    return values


def _variables(unit: LinkedUnit) -> tuple[Variable, ...]:
    results = [result for name, result in unit.linked.items() if name != CPU]
    kept = {
        symbol for result in results or unit.linked.values() for symbol in result.variable_sizes
    }
    by_name: dict[str, dict[str, Variable]] = {}  # by name, then by symbol
    for planned, compiled in unit.compiled.items():
        interfaces = [result.interface for result in compiled.values()]
        for interface in interfaces if planned.unit.is_module else interfaces[:1]:
            for variable in interface.variables if interface else ():
                if variable.symbol in kept:
                    by_name.setdefault(variable.name, {}).setdefault(variable.symbol, variable)
    # Leave out ambiguous names: two linked files may each have a static variable of one name.
    return tuple(v for alike in by_name.values() for v in alike.values() if len(alike) == 1)


def _pieces(unit: LinkedUnit, stem: str, outputs: Mapping[_TaskName, bytes]) -> Iterator[Binary]:
    """The inputs of a run-time link, which the driver performs on the user's machine."""
    planned, gpus = unit.planned, for_gpus(unit.planned.targets)
    for part in unit.compiled:
        yield Binary(stem if part is planned else "linked", "fatbin", _packed(outputs, part), gpus)
    chosen = {t: for_architecture(planned.files, architecture(t)) for t in gpus}
    for file in planned.files:
        targets = tuple(target for target, files in chosen.items() if file in files)
        yield Binary("linked", file.kind, file.data, targets)
    if any(result.needs_device_runtime for result in unit.linked.values()):
        from aotc.toolchain.nvidia.libraries import device_runtime

        yield Binary("cudadevrt", "library", device_runtime().data, gpus)
