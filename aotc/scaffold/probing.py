"""Finding the settings that a file needs, by compiling it, for `aotc init` to write down."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aotc.binary.cubin import read_cubin
from aotc.binary.mangling import KernelName, exported_kernels, kernel_name
from aotc.binary.objects import Symbols, read_symbols
from aotc.cache.store import Store
from aotc.manifest.files import TEMPLATE_SUFFIXES, decode, read_bytes
from aotc.manifest.model import Options
from aotc.manifest.targets import USUAL_CAPABILITY, default_targets, for_gpus
from aotc.pipeline.execute.workers import Workers
from aotc.pipeline.request import JobLimits
from aotc.runtime.targets import CPU, architecture, capability_of
from aotc.scaffold.compiler import CachedCompiler, Compiling
from aotc.toolchain.deps.inputs import files_below, is_toolkits
from aotc.toolchain.diagnostics import host_code
from aotc.toolchain.job import Compiled, Diagnostic, Failed, Job, Unit
from aotc.toolchain.nvidia import nvcc_installation, nvrtc
from aotc.toolchain.reflect.declarations import (
    DeclaredKernel,
    declared_kernels,
    has_a_kernel_for_some_targets,
)

_MISSING_HEADER = re.compile(r'cannot open source file "(.+?)"|^(\S+): No such file')

_Outcomes = dict[str, Compiled | Failed]  # by architecture


@dataclass(frozen=True)
class Probed:
    source: str
    declared: Sequence[DeclaredKernel]
    options: Options
    kernels: Sequence[KernelName] = ()
    needs_module: bool = False  # its kernels may differ by target, or a name alone is not enough
    targets: Sequence[str] = ()  # set if only some of the targets compile
    fault: Diagnostic | None = None  # set if no target compiles


def probe(
    sources: Sequence[str], targets: Sequence[str], store: Store, *, only_modules: bool
) -> Iterator[Probed]:
    """`sources` are paths from the working directory. `targets` is empty for the default ones."""
    texts = {source: decode(read_bytes(Path(source), source), source) for source in sources}
    with Workers(Path.cwd(), JobLimits()) as workers:
        probes = [_Prober(texts, targets, only_modules).probe(source) for source in sources]
        yield from CachedCompiler[Probed](workers, store).run(probes)
    store.prune_if_grown()


class _Prober:
    def __init__(self, texts: dict[str, str], chosen: Sequence[str], only_modules: bool) -> None:
        self._texts = texts
        self._chosen = chosen
        self._only_modules = only_modules
        self._headers: set[str] = set()  # the inputs of the last compiles
        self._needs_module = False  # it compiled as one, but not with its kernels as entries

    def probe(self, source: str) -> Compiling[Probed]:
        found = Probed(source, declared_kernels(self._texts[source]), Options())
        if source.endswith(TEMPLATE_SUFFIXES):  # a template cannot be compiled without params
            plain = [kernel for kernel in found.declared if kernel.template is None]
            return replace(found, kernels=[KernelName(k.name, None, None) for k in plain])
        unit = self._likely_unit(found)
        while True:
            unit, targets = replace(unit, options=found.options), self._targets_for(found.options)
            outcomes = yield from self._compile(unit, targets[:1], targets)
            (first,) = outcomes.values()
            if isinstance(first, Compiled):
                return self._with_kernels(found, [first])
            options = yield from self._remedied(source, found.options, _first_error(first))
            if options == found.options:
                targets, outcomes = yield from self._on_other_targets(unit, targets, outcomes)
                built = {name: o for name, o in outcomes.items() if isinstance(o, Compiled)}
                if built:
                    fitting = [t for t in targets if architecture(t) in built]
                    return self._with_kernels(replace(found, targets=fitting), [*built.values()])
                # The newest target's error is the one that no lack of a feature hides.
                fault = _first_error(outcomes[architecture(self._targets_for(options)[-1])])
                options = yield from self._remedied(source, options, fault)
                if options == found.options:
                    return replace(found, fault=fault)
            found = replace(found, options=options)

    def _targets_for(self, options: Options) -> Sequence[str]:
        """From the oldest."""
        if self._chosen:
            return for_gpus(self._chosen) or [f"sm_{USUAL_CAPABILITY}"]  # which the CPU emulates
        if options.compiler == "nvcc" and (nvcc := nvcc_installation.find_nvcc()):
            return default_targets(nvcc_installation.supported_capabilities(nvcc))
        return default_targets(nvrtc.supported_capabilities())

    def _with_kernels(self, file: Probed, results: Sequence[Compiled]) -> Probed:
        sets = [[kernel_name(e.function.symbol) for e in result.entries] for result in results]
        headers = (Path(name) for name in self._headers if not is_toolkits(name))
        texts = [header.read_text(errors="replace") for header in headers if header.is_file()]
        is_conditional = any(map(has_a_kernel_for_some_targets, [self._texts[file.source], *texts]))
        return replace(
            file,
            kernels=list(dict.fromkeys(name for names in sets for name in names)),
            needs_module=self._needs_module
            or is_conditional
            or any(each != sets[0] for each in sets),
            targets=[*file.targets, *{CPU} & set(self._chosen)] if file.targets else (),
        )

    def _likely_unit(self, file: Probed) -> Unit:
        """Guess the unit that a build will make of the file. A wrong guess is only a cache miss."""
        text = self._texts[file.source]
        plain = tuple(k.qualified_name for k in file.declared if k.template is None)
        templates = (k.name for k in file.declared if k.template is not None)
        is_instantiated = any(re.search(rf"\b{name}\s*<", text) for name in templates)
        entries = () if self._only_modules or is_instantiated else plain
        return Unit(file.source, text, file.options, entries, is_module=not entries)

    def _on_other_targets(
        self, unit: Unit, targets: Sequence[str], outcomes: _Outcomes
    ) -> Compiling[tuple[Sequence[str], _Outcomes]]:
        """For a source that fails on the oldest target. If the newest fails too, so do the rest."""
        outcomes = outcomes | (yield from self._compile(unit, targets[-1:], targets))
        if all(isinstance(outcome, Failed) for outcome in outcomes.values()):
            remedies = [_first_error(outcome).remedy for outcome in outcomes.values()]
            if not any("`targets`" in remedy for remedy in remedies):
                return targets, outcomes
            if not self._chosen:  # it may use the features of one architecture
                targets = [f"{t}a" for t in targets if "sm_" in t and capability_of(t) >= 90]
        if others := [target for target in targets if architecture(target) not in outcomes]:
            outcomes |= yield from self._compile(unit, others, targets)
        return targets, outcomes

    def _compile(
        self, unit: Unit, wanted: Sequence[str], targets: Sequence[str]
    ) -> Compiling[_Outcomes]:
        """Compile for `wanted`, with the jobs of a build for `targets`."""
        names = list(dict.fromkeys(map(architecture, wanted)))
        done = dict(zip(names, (yield [_job(unit, name, targets) for name in names]), strict=True))
        # An entry may be overloaded or under an #if, and a macro or a header may add kernels.
        wrong = [name for name in names if not _has_just(unit.entries, done[name].outcome)]
        if unit.entries and wrong:
            module = replace(unit, entries=(), is_module=True)
            done |= zip(wrong, (yield [_job(module, name, targets) for name in wrong]), strict=True)
            self._needs_module = any(isinstance(done[name].outcome, Compiled) for name in wrong)
        self._headers = {header for finished in done.values() for header in finished.inputs}
        return {name: finished.outcome for name, finished in done.items()}

    def _remedied(self, source: str, options: Options, fault: Diagnostic) -> Compiling[Options]:
        """The options with a fix for `fault`, or unchanged if there is nothing more to try."""
        # The error for host code has the compiler's own message as its first detail.
        if missing := _MISSING_HEADER.search("\n".join([fault.message, *fault.detail[:1]])):
            folders = _folders_that_hold(missing[1] or missing[2])
            if len(folders) == 1 and folders[0] not in options.include_dirs:
                return replace(options, include_dirs=(*options.include_dirs, *folders))
        if fault.message.startswith("Unresolved extern"):
            return replace(options, link=(yield from self._needed_by(source, options)))
        needs_nvcc = fault.remedy in (host_code.REMEDY, host_code.HEADER_REMEDY)
        if needs_nvcc and nvcc_installation.find_nvcc():
            return replace(options, compiler="nvcc")
        return options

    def _needed_by(self, source: str, options: Options) -> Compiling[tuple[str, ...]]:
        targets, as_part = self._targets_for(options), replace(options, link=(), relocatable=True)
        units = (Unit(name, text, as_part, ()) for name, text in self._texts.items())
        done = yield [_job(unit, architecture(targets[-1]), targets) for unit in units]
        symbols = {
            name: read_symbols(each.outcome.cubin)
            if isinstance(each.outcome, Compiled)
            else Symbols()
            for name, each in zip(self._texts, done, strict=True)
        }
        needed = [source]
        for user in needed:
            for other in self._texts:
                if other not in needed and symbols[user].undefined & symbols[other].defined:
                    needed.append(other)
        return tuple(needed[1:])


def _job(unit: Unit, name: str, targets: Sequence[str]) -> Job:
    wants_ir = unit.options.is_linked and f"compute_{name}" in targets
    return Job(unit, name, wants_interface=True, wants_ir=wants_ir)


def _has_just(entries: Sequence[str], outcome: Compiled | Failed) -> bool:
    """Whether the file built, and has no kernel beside these."""
    if isinstance(outcome, Failed):
        return False
    return len(exported_kernels(read_cubin(outcome.cubin).functions)) == len(entries)


def _first_error(outcome: Compiled | Failed) -> Diagnostic:
    return next(found for found in outcome.diagnostics if found.severity == "error")


def _folders_that_hold(header: str) -> list[str]:
    paths = (f"/{name}".replace(os.sep, "/") for name in files_below("."))
    return [p.removesuffix(f"/{header}")[1:] or "." for p in paths if p.endswith(f"/{header}")]
