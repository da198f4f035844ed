"""What a unit's kernels do with pointers, variables and dynamic shared memory, on any target."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

from aotc.binary.accesses import Access, Accesses
from aotc.binary.mangling import without_private_prefix
from aotc.cache.store import Store
from aotc.codegen.model import BuiltVariant
from aotc.pipeline.execute.links import Results
from aotc.pipeline.package.writes import WriteFinder
from aotc.pipeline.plan.units import PlannedUnit
from aotc.runtime.targets import CPU, architecture
from aotc.toolchain.job import Source


class MemoryUse:
    """Reads a target's PTX, with that of the sources that it links, only if an answer needs it."""

    def __init__(
        self, planned: PlannedUnit, compiled: Mapping[PlannedUnit, Results], store: Store
    ) -> None:
        self._planned, self._compiled = planned, compiled
        self._programs = {
            name: [result.ptx, *(compiled[s][name].ptx for s in planned.sources if name != CPU)]
            for name, result in compiled[planned].items()
        }
        self._read = functools.cache(lambda name: Accesses("\n".join(self._programs[name])))
        self._writes = functools.cache(
            lambda name: WriteFinder("\n".join(self._programs[name]), store)
        )

    def annotate(self, built: BuiltVariant) -> BuiltVariant:
        own = dict.fromkeys(map(architecture, built.entries))
        if "shared" not in built.variant.kernel.shape:
            readers = [self._read(name) for name in own if self._mentions(name, ".extern .shared")]
            if any(reader.uses_dynamic_shared(built.symbol) for reader in readers):
                built = replace(built, needs_shared=True)
        if built.variant.kernel.tune:
            found = [self._writes(name).slots_of(built) for name in own]
            slots = sorted({(at, offset) for each in found for at, offset in each or ()})
            built = replace(built, writes=tuple(slots), writes_anywhere=None in found)
        if not self._planned.shares_a_source:
            return built
        # An address that escapes proves no write to what is const, such as a string or a vtable.
        mutable = {variable.symbol for variable in built.fatbin.variables}
        accesses: dict[tuple[Source, str], bool] = {}
        for name in own:
            for symbol, access in self._read(name).of(built.symbol).items():
                key = self._source_of(symbol, name), without_private_prefix(symbol)
                may_write = access > (Access.READ if symbol in mutable else Access.ESCAPES)
                accesses[key] = accesses.get(key, False) or may_write
        return replace(built, accesses=accesses)

    def _mentions(self, name: str, text: str) -> bool:
        return any(text in ptx for ptx in self._programs[name])

    def _source_of(self, symbol: str, name: str) -> Source:
        for source in self._planned.sources if name != CPU else ():
            if symbol in self._compiled[source][name].variable_sizes:
                return source.unit.as_source
        return self._planned.unit.as_source
