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
from aotc.manifest.targets import default_targets
from aotc.pipeline.execute.workers import Workers
from aotc.pipeline.request import JobLimits
from aotc.runtime.targets import architecture, capability_of
from aotc.scaffold.compiler import CachedCompiler
from aotc.toolchain.deps.inputs import files_below, is_toolkits
from aotc.toolchain.diagnostics import host_code
from aotc.toolchain.job import Compiled, Diagnostic, Failed, Unit
from aotc.toolchain.nvidia import nvcc_installation, nvrtc
from aotc.toolchain.reflect.declarations import DeclaredKernel, declared_kernels

_MISSING_HEADER = re.compile(r'cannot open source file "(.+?)"|^(\S+): No such file')


@dataclass(frozen=True)
class Probed:
    source: str
    declared: Sequence[DeclaredKernel]
    options: Options
    kernels: Sequence[KernelName] = ()
    varies: bool = False  # whether the set of kernels differs between targets
    targets: Sequence[str] = ()  # set if only some of the default targets compile
    fault: Diagnostic | None = None  # set if no target compiles


def probe(sources: Sequence[str], store: Store, *, only_modules: bool) -> Iterator[Probed]:
    """`sources` are paths from the working directory."""
    texts = {source: decode(read_bytes(Path(source), source), source) for source in sources}
    with Workers(Path.cwd(), JobLimits()) as workers:
        prober = _Prober(texts, CachedCompiler(workers, store), only_modules)
        yield from map(prober.probe, sources)
    store.prune_if_grown()


class _Prober:
    def __init__(self, texts: dict[str, str], compiler: CachedCompiler, only_modules: bool) -> None:
        self._texts = texts
        self._compiler = compiler
        self._only_modules = only_modules
        self._defaults = default_targets(nvrtc.supported_capabilities())
        self._symbols: dict[tuple[str, Options], Symbols] = {}
        self._headers: set[str] = set()  # the inputs of the last compiles

    def probe(self, source: str) -> Probed:
        found = Probed(source, declared_kernels(self._texts[source]), Options())
        if source.endswith(TEMPLATE_SUFFIXES):  # a template cannot be compiled without params
            plain = [kernel for kernel in found.declared if kernel.template is None]
            return replace(found, kernels=[KernelName(k.name, None, None) for k in plain])
        while True:
            targets, outcomes = self._on_enough_targets(self._likely_unit(found))
            built = {name: o for name, o in outcomes.items() if isinstance(o, Compiled)}
            if built:
                break
            fault = _first_error(next(iter(outcomes.values())))
            options = self._remedied(source, found.options, fault)
            if options == found.options:
                return replace(found, fault=fault)
            found = replace(found, options=options)
        sets = [[kernel_name(e.function.symbol) for e in c.entries] for c in built.values()]
        fitting = [t for t in targets if architecture(t) in built]
        return replace(
            found,
            kernels=list(dict.fromkeys(name for names in sets for name in names)),
            varies=any(names != sets[0] for names in sets),
            targets=fitting if len(built) < len(outcomes) else (),
        )

    def _likely_unit(self, file: Probed) -> Unit:
        """Guess the unit that a build will make of the file. A wrong guess is only a cache miss."""
        text = self._texts[file.source]
        plain = tuple(k.qualified_name for k in file.declared if k.template is None)
        templates = (k.name for k in file.declared if k.template is not None)
        is_instantiated = any(re.search(rf"\b{name}\s*<", text) for name in templates)
        entries = () if self._only_modules or is_instantiated else plain
        return Unit(file.source, text, file.options, entries, is_module=not entries)

    def _on_enough_targets(self, unit: Unit) -> tuple[Sequence[str], dict[str, Compiled | Failed]]:
        """Compile for the oldest and newest targets, and for the others only if they may differ.

        A source that compiles for both and never tests `__CUDA_ARCH__` is taken to compile for all.
        """
        targets = self._defaults
        if unit.options.compiler == "nvcc" and (nvcc := nvcc_installation.find_nvcc()):
            targets = default_targets(nvcc_installation.supported_capabilities(nvcc))
        outcomes = self._compile(unit, [targets[-1], targets[0]], targets)
        failures = [o for o in outcomes.values() if isinstance(o, Failed)]
        if len(failures) == len(outcomes):
            if not any("`targets`" in _first_error(failure).remedy for failure in failures):
                return targets, outcomes
            # It may use architecture-specific features, so try the `a` targets.
            targets = tuple(f"{t}a" for t in targets if "sm_" in t and capability_of(t) >= 90)
        elif not failures and not self._asks_for_the_architecture(unit):
            return targets, outcomes
        others = [target for target in targets if architecture(target) not in outcomes]
        return targets, outcomes | self._compile(unit, others, targets)

    def _asks_for_the_architecture(self, unit: Unit) -> bool:
        headers = (Path(name) for name in self._headers if not is_toolkits(name))
        texts = [header.read_text(errors="replace") for header in headers if header.is_file()]
        return any("__CUDA_ARCH" in text for text in (unit.text, *texts))

    def _compile(
        self, unit: Unit, wanted: Sequence[str], targets: Sequence[str]
    ) -> dict[str, Compiled | Failed]:
        done = self._compiler.compile(unit, wanted, targets)
        # An entry may be overloaded or under an #if, and a macro or a header may add kernels.
        wrong = [t for t in wanted if not _has_just(unit.entries, done[architecture(t)].outcome)]
        if unit.entries and wrong:
            module = replace(unit, entries=(), is_module=True)
            done |= self._compiler.compile(module, wrong, targets)
        self._headers = {header for finished in done.values() for header in finished.inputs}
        return {name: finished.outcome for name, finished in done.items()}

    def _remedied(self, source: str, options: Options, fault: Diagnostic) -> Options:
        """The options with a fix for `fault`, or unchanged if there is nothing more to try."""
        # The error for host code has the compiler's own message as its first detail.
        if missing := _MISSING_HEADER.search("\n".join([fault.message, *fault.detail[:1]])):
            folders = _folders_that_hold(missing[1] or missing[2])
            if len(folders) == 1 and folders[0] not in options.include_dirs:
                return replace(options, include_dirs=(*options.include_dirs, *folders))
        if fault.message.startswith("Unresolved extern"):
            return replace(options, link=self._needed_by(source, options))
        needs_nvcc = fault.remedy in (host_code.REMEDY, host_code.HEADER_REMEDY)
        if needs_nvcc and nvcc_installation.find_nvcc():
            return replace(options, compiler="nvcc")
        return options

    def _needed_by(self, source: str, options: Options) -> tuple[str, ...]:
        needed = [source]
        for user in needed:
            undefined = self._symbols_of(user, options).undefined
            for other in self._texts:
                if other not in needed and undefined & self._symbols_of(other, options).defined:
                    needed.append(other)
        return tuple(needed[1:])

    def _symbols_of(self, source: str, options: Options) -> Symbols:
        if (source, options) not in self._symbols:
            unit = Unit(source, self._texts[source], replace(options, relocatable=True), ())
            (outcome,) = self._compile(unit, self._defaults[-1:], self._defaults).values()
            self._symbols[source, options] = (
                read_symbols(outcome.cubin) if isinstance(outcome, Compiled) else Symbols()
            )
        return self._symbols[source, options]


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
