"""What a build has to do. It follows from the manifest alone, never from `-j`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from aotc.errors import InputError, suggest
from aotc.manifest.doubts import doubts
from aotc.manifest.model import Kernel, Manifest, Options
from aotc.manifest.render import Renderer
from aotc.manifest.targets import TargetError, check_supported, default_targets, parse_targets
from aotc.manifest.variants import Variant, expand
from aotc.pipeline.events import Message
from aotc.runtime.compatibility import architecture
from aotc.toolchain.inputs import FOLDER, THERE, Inputs, digest
from aotc.toolchain.job import Job, Unit

# A source with more instantiations is split, so that it can keep several cores busy.
MAX_ENTRIES_PER_UNIT = 64

MAX_TOTAL_SIZE = 512 << 20


@dataclass(frozen=True, eq=False)
class PlannedUnit:
    unit: Unit
    targets: tuple[str, ...]
    variants: tuple[tuple[Variant, ...], ...]  # those that each entry serves

    @property
    def jobs(self) -> list[Job]:
        architectures = dict.fromkeys(map(architecture, self.targets))
        return [Job(self.unit, name, index == 0) for index, name in enumerate(architectures)]

    def targets_of(self, job: Job) -> list[str]:
        return [target for target in self.targets if architecture(target) == job.architecture]

    @property
    def label(self) -> str:
        variants = [variant for served in self.variants for variant in served]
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


def make_plan(
    manifest: Manifest,
    supported: Sequence[int],
    compiler: str,
    kernels: Sequence[str],
    targets: Sequence[str],
) -> Plan:
    """`supported` has the capabilities that the compiler can build for."""
    renderer = Renderer(manifest)
    chosen = _chosen_targets(targets, supported, compiler)
    variants: list[Variant] = []
    warnings: list[Message] = []
    size = 0
    shared: dict[tuple[str, str, Options, tuple[str, ...]], dict[str, list[Variant]]] = {}
    for kernel in select_kernels(manifest, kernels):
        own_targets = chosen or _manifest_targets(manifest, kernel, supported, compiler)
        code: dict[Variant, object] = {}
        for variant in expand(kernel):
            rendered = renderer.render(variant)
            key = kernel.source, rendered.located_text, rendered.options, own_targets
            size += 0 if key in shared else len(rendered.located_text)
            if size > MAX_TOTAL_SIZE:
                raise (kernel.key / "params").error(
                    f"the variants' sources come to more than {MAX_TOTAL_SIZE >> 20} MiB",
                    "Move the code that they share into a header, or list fewer values.",
                )
            alike = shared.setdefault(key, {}).setdefault(rendered.entry, [])
            alike.append(variant)
            code[variant] = alike[0]
        variants += code
        warnings += [
            Message("warning", manifest.file, place.line(), f"{place.dotted}: {cause}", remedy)
            for place, cause, remedy in doubts(kernel, code)
        ]
    units = []
    for (source, text, options, own_targets), by_entry in shared.items():
        entries = list(by_entry)
        for start in range(0, len(entries), MAX_ENTRIES_PER_UNIT):
            some = tuple(entries[start : start + MAX_ENTRIES_PER_UNIT])
            served = tuple(tuple(by_entry[entry]) for entry in some)
            units.append(PlannedUnit(Unit(source, text, options, some), own_targets, served))
    read = {**renderer.files_read, manifest.file: manifest.data}
    inputs = {name: None if data is None else digest(data) for name, data in read.items()}
    for kernel in manifest.kernels.values():
        inputs |= {FOLDER + folder: THERE for folder in kernel.options.include_dirs}
    return Plan(manifest, tuple(variants), tuple(units), inputs, tuple(warnings))


def select_kernels(manifest: Manifest, names: Sequence[str]) -> list[Kernel]:
    for name in names:
        if name not in manifest.kernels:
            remedy = suggest(name, manifest.kernels, "kernels")
            raise InputError(manifest.key.file, f"there is no kernel `{name}`", remedy)
    return [kernel for name, kernel in manifest.kernels.items() if name in names or not names]


def _chosen_targets(
    spellings: Sequence[str], supported: Sequence[int], compiler: str
) -> tuple[str, ...]:
    try:
        targets = parse_targets(spellings) if spellings else ()
        check_supported(targets, supported, compiler)
    except TargetError as error:
        raise InputError("--target", error.cause, error.remedy) from None
    return targets


def _manifest_targets(
    manifest: Manifest, kernel: Kernel, supported: Sequence[int], compiler: str
) -> tuple[str, ...]:
    targets = kernel.targets or manifest.targets
    if targets is None:
        return default_targets(supported)
    try:
        check_supported(targets.names, supported, compiler)
    except TargetError as error:
        raise targets.key.error(error.cause, error.remedy) from None
    return targets.names
