"""Grouping variants into units and jobs. The plan depends on the manifest, never on `-j`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from aotc.binary.objects import Part
from aotc.errors import InputError, Problems, suggest
from aotc.manifest.files import is_source
from aotc.manifest.lint import lint
from aotc.manifest.model import KernelTable, Manifest
from aotc.manifest.render import Renderer
from aotc.manifest.signature import Declaration
from aotc.manifest.targets import for_gpus, in_order
from aotc.manifest.variants import Variant, check_variants, list_variants
from aotc.pipeline.events import Message
from aotc.pipeline.plan.compilers import Compilers
from aotc.pipeline.plan.link_files import read_link_file
from aotc.pipeline.plan.targets import emulated_target, kernel_targets, no_host_compiler
from aotc.runtime.targets import CPU, architecture, is_ptx
from aotc.toolchain.deps.inputs import FOLDER, HOST, THERE, Inputs, digest
from aotc.toolchain.job import Host, Job, Setup, Source, Unit

# A source with more instantiations is split, so that it can keep several cores busy.
MAX_ENTRIES_PER_UNIT = 64

MAX_TOTAL_SIZE = 512 << 20


@dataclass(frozen=True, eq=False)
class PlannedUnit:
    unit: Unit
    targets: tuple[str, ...]
    variants: tuple[tuple[Variant, ...], ...]  # the variants of each entry; one group if no entries
    ir_for: frozenset[str] = frozenset()  # the architectures whose links take LTO-IR
    sources: tuple[PlannedUnit, ...] = ()  # the sources that it links
    files: tuple[Part, ...] = ()
    host: Host | None = None  # if cpu is among the targets
    constants: Mapping[Variant, Mapping[str, str]] = field(default_factory=dict)  # C++, by name
    elements: Mapping[Variant, Mapping[str, str]] = field(default_factory=dict)
    setups: Mapping[Variant, Setup] = field(default_factory=dict)  # for those that have one

    @property
    def has_kernels(self) -> bool:
        """False for a source that is compiled only for other units to link."""
        return self.unit.is_module or bool(self.unit.entries)

    @property
    def whole(self) -> Unit:
        """The unit without what its entries add. It is equal for all parts of a split source."""
        return replace(self.unit, entries=(), constants=(), setups=(), declarations=())

    @property
    def all_sources(self) -> list[Source]:
        linked = self.host.linked if self.host else [source.unit for source in self.sources]
        return [unit.as_source for unit in (self.unit, *linked)]

    @property
    def jobs(self) -> list[Job]:
        architectures = dict.fromkeys(map(architecture, for_gpus(self.targets)))
        jobs = [
            Job(self.unit, name, index == 0, name in self.ir_for)
            for index, name in enumerate(architectures)
        ]
        if self.host:
            jobs.append(Job(self.unit, CPU, wants_interface=True, host=self.host))
        if self.unit.setups:
            jobs[0] = replace(jobs[0], wants_setups=True)
        return jobs

    def targets_of(self, job: Job) -> list[str]:
        return [target for target in self.targets if architecture(target) == job.architecture]

    @property
    def label(self) -> str:
        variants = [variant for served in self.variants for variant in served]
        if not self.has_kernels:
            return self.unit.source
        if len(variants) == 1:
            return variants[0].name
        kernels = ", ".join(dict.fromkeys(variant.kernel.name for variant in variants))
        return f"{kernels} ({len(variants)} variants)"


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    variants: tuple[Variant, ...]
    units: tuple[PlannedUnit, ...]
    inputs: Inputs  # the manifest and all that it names, as they were read
    warnings: tuple[Message, ...]
    left_out: tuple[Variant, ...] = ()


@dataclass(frozen=True)
class _Group:
    """Variants that can be compiled together. Its units have no entries yet."""

    unit: Unit
    sources: tuple[Unit, ...]
    targets: tuple[str, ...]
    host: Host | None
    part: object  # sets apart variants whose one source cannot be compiled for all at once
    declarations: dict[str, Declaration] = field(default_factory=dict, compare=False)  # by entry
    by_entry: dict[str, list[Variant]] = field(default_factory=dict, compare=False)
    constants: dict[Variant, Mapping[str, str]] = field(default_factory=dict, compare=False)
    elements: dict[Variant, Mapping[str, str]] = field(default_factory=dict, compare=False)
    setups: dict[Variant, Setup] = field(default_factory=dict, compare=False)

    @property
    def ir_for(self) -> frozenset[str]:
        options = self.unit.options
        targets = for_gpus(self.targets)
        wanted = (t for t in targets if options.lto or (options.is_linked and is_ptx(t)))
        return frozenset(map(architecture, wanted))


def make_plan(
    manifest: Manifest,
    compilers: Compilers,
    kernels: Sequence[str],
    targets: Sequence[str],
    keeps: Callable[[Variant], bool],
    whole: Collection[Unit],
) -> Plan:
    """Group the selected variants into units. The sources in `whole` are never split.

    Raises one error for all the kernels. Rendering stops at a kernel's first faulty variant.
    """
    problems = Problems()
    grouping = _Grouping(manifest, compilers, targets, keeps)
    for kernel in select_kernels(manifest, kernels):
        with problems.noting():
            grouping.add(kernel, problems)
        if grouping.size > MAX_TOTAL_SIZE:  # and each later kernel would be blamed too
            break
    problems.raise_all()
    groups, warnings, without_cpu = grouping.groups, grouping.warnings, grouping.without_cpu
    warnings += [no_host_compiler(manifest, without_cpu)] if without_cpu else []
    read = {**grouping.renderer.files_read, **manifest.options_files, manifest.file: manifest.data}
    files = {}
    for group in groups:
        for name in group.unit.options.link:
            if name not in files and not is_source(name):
                read[name], files[name] = read_link_file(manifest.root, name)
    linked = _linked_sources(list(groups))
    with_kernels = [
        u for group in groups for u in _units(group, linked, files, group.unit in whole)
    ]
    units = [*linked.values(), *with_kernels]
    inputs = {name: None if data is None else digest(data) for name, data in read.items()}
    for kernel in manifest.kernels.values():
        inputs |= {FOLDER + folder: THERE for folder in kernel.options.include_dirs}
    if without_cpu or any(group.host for group in groups):
        inputs[HOST] = compilers.host
    variants, left_out = tuple(grouping.variants), tuple(grouping.left_out)
    return Plan(manifest, variants, tuple(units), inputs, tuple(warnings), left_out)


class _Grouping:
    """Renders the variants of one kernel after another, and groups them."""

    def __init__(
        self,
        manifest: Manifest,
        compilers: Compilers,
        targets: Sequence[str],
        keeps: Callable[[Variant], bool],
    ) -> None:
        self._manifest, self._compilers = manifest, compilers
        self._targets, self._keeps = targets, keeps
        self.size = 0  # of all the sources
        self.renderer = Renderer(manifest)
        self.groups: dict[_Group, _Group] = {}
        self.variants: list[Variant] = []
        self.left_out: list[Variant] = []
        self.warnings: list[Message] = []
        self.without_cpu: list[str] = []

    def add(self, kernel: KernelTable, problems: Problems) -> None:
        manifest, compilers = self._manifest, self._compilers
        every = list_variants(kernel)
        check_variants(kernel, every, problems)
        self.left_out += (variant for variant in every if not self._keeps(variant))
        kept = list(filter(self._keeps, every))
        if not kept:
            return
        targets = kernel_targets(manifest, kernel, compilers, self._targets)
        if CPU in targets and compilers.host is None:
            targets = for_gpus(targets)
            self.without_cpu.append(kernel.name)
        emulated = emulated_target(manifest, kernel, compilers) if CPU in targets else ""
        code = {variant: self._add_variant(variant, targets, emulated) for variant in kept}
        self.variants += kept
        self.warnings += [
            Message("warning", manifest.file, place.line(), f"{place.dotted}: {cause}", remedy)
            for place, cause, remedy in (lint(kernel, code) if kept == every else ())
        ]

    def _add_variant(self, variant: Variant, targets: tuple[str, ...], emulated: str) -> Variant:
        """Returns the first variant that compiles to the same code."""
        kernel, rendered = variant.kernel, self.renderer.render(variant)
        unit = Unit(kernel.source, rendered.located_text, rendered.options, (), kernel.is_module)
        as_part = replace(rendered.options, link=(), lto=False, relocatable=True)
        sources = tuple(Unit(name, text, as_part, ()) for name, text in rendered.linked)
        host = None
        if CPU in targets and self._compilers.host:
            host = Host(self._compilers.host, emulated, sources)
        group = _Group(unit, sources if for_gpus(targets) else (), targets, host, None)
        if declaration := rendered.declaration:
            # Triton compiles one kernel at a time. PTX is compiled whole, so that its kernels share
            # its variables, unless the manifest gives one of them a second signature.
            known = self.groups.get(group, group).declarations.get(rendered.entry, declaration)
            if kernel.triton or repr(known) != repr(declaration):
                group = replace(group, part=(rendered.entry, repr(declaration)))
        if group not in self.groups:
            self.size += len(unit.text)
        if self.size > MAX_TOTAL_SIZE:
            raise (kernel.key / "params").error(
                f"the variants' sources come to more than {MAX_TOTAL_SIZE >> 20} MiB",
                "Move the code that they share into a header, or list fewer values.",
            )
        group = self.groups.setdefault(group, group)
        if declaration:
            group.declarations[rendered.entry] = declaration
        group.constants[variant] = rendered.constants
        group.elements[variant] = rendered.elements
        alike = group.by_entry.setdefault(rendered.entry, [])
        alike.append(variant)
        if rendered.setup:
            group.setups[variant] = Setup(rendered.entry, rendered.setup)
        return next(v for v in alike if group.setups.get(v) == group.setups.get(variant))


def _linked_sources(groups: Sequence[_Group]) -> dict[Unit, PlannedUnit]:
    """One unit for each linked source, shared by all the kernels that link it."""
    users: dict[Unit, list[_Group]] = {}
    for group in groups:
        for source in group.sources:
            users.setdefault(source, []).append(group)
    return {
        source: PlannedUnit(
            source,
            in_order(target for group in linking for target in for_gpus(group.targets)),
            (tuple(v for group in linking for alike in group.by_entry.values() for v in alike),),
            frozenset().union(*(group.ir_for for group in linking)),
        )
        for source, linking in users.items()
    }


def _units(
    group: _Group, sources: dict[Unit, PlannedUnit], files: dict[str, Part], is_whole: bool
) -> Iterator[PlannedUnit]:
    entries = tuple(group.by_entry)
    for some in [entries] if is_whole else _split(entries):
        constants = {v: group.constants[v] for entry in some for v in group.by_entry[entry]}
        texts = dict.fromkeys(
            text for of_variant in constants.values() for text in of_variant.values()
        )
        setups = {variant: setup for variant, setup in group.setups.items() if setup.entry in some}
        unit = replace(
            group.unit,
            entries=() if group.unit.is_module else some,
            constants=tuple(texts),
            setups=tuple(dict.fromkeys(setups.values())),
            declarations=tuple(group.declarations[e] for e in some if e in group.declarations),
        )
        yield PlannedUnit(
            unit,
            group.targets,
            tuple(tuple(group.by_entry[entry]) for entry in some),
            group.ir_for,
            tuple(sources[source] for source in group.sources),
            tuple(files[name] for name in group.unit.options.link if name in files),
            group.host,
            constants=constants,
            elements=group.elements,
            setups=setups,
        )


def _split(entries: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Split template instantiations into parts. Every part recompiles the non-template kernels.

    So a full part has at least as many instantiations as there are such kernels, and at most half
    of its work is repeated.
    """
    instantiations = [entry for entry in entries if "<" in entry]
    limit = max(MAX_ENTRIES_PER_UNIT, len(entries) - len(instantiations))
    later = [
        tuple(instantiations[start : start + limit])
        for start in range(limit, len(instantiations), limit)
    ]
    moved = set(instantiations[limit:])
    return [tuple(entry for entry in entries if entry not in moved), *later]


def select_kernels(manifest: Manifest, names: Sequence[str]) -> list[KernelTable]:
    for name in names:
        if name not in manifest.kernels:
            remedy = suggest(name, manifest.kernels, "kernels")
            raise InputError(manifest.key.file, f"there is no kernel `{name}`", remedy)
    return [kernel for name, kernel in manifest.kernels.items() if name in names or not names]
