"""Running `aotc init`'s compiles through the build's cache, so that the first build reuses them."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.cache import codec
from aotc.cache.recipe import Recipe
from aotc.cache.store import Store
from aotc.pipeline.execute.workers import Workers
from aotc.runtime.targets import architecture
from aotc.toolchain.deps.inputs import Files
from aotc.toolchain.job import Compiled, Finished, Job, Unit, Work


class CachedCompiler:
    def __init__(self, workers: Workers, store: Store) -> None:
        self._workers, self._store = workers, store
        self._files = Files(workers.root)
        store.create()  # first, or a running compile could take the new folder for an edit

    def compile(
        self, unit: Unit, wanted: Sequence[str], targets: Sequence[str]
    ) -> dict[str, Finished[Compiled]]:
        """Compile for `wanted` with the jobs of a build for `targets`. Keyed by architecture."""
        done: dict[str, Finished[Compiled]] = {}
        names = list(dict.fromkeys(map(architecture, wanted)))
        waiting: list[Work] = []
        for name in names:
            wants_ir = unit.options.is_linked and f"compute_{name}" in targets
            job = Job(unit, name, wants_interface=True, wants_ir=wants_ir)
            entry = self._store.find(Recipe.of(job).key, self._files)
            if entry and codec.has_interface(entry.payload):
                done[name] = Finished(codec.decode(entry.payload), 0, entry.inputs)
            else:
                waiting.append(job)
        for work, finished in self._workers.run(lambda: waiting.pop() if waiting else None):
            assert isinstance(work, Job)
            done[work.architecture] = finished
            if isinstance(finished.outcome, Compiled) and not finished.stale:
                payload = codec.encode(finished.outcome)
                self._store.put(Recipe.of(work).key, finished.inputs, payload)
        return {name: done[name] for name in names}
