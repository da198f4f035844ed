"""Running `aotc init`'s compiles through the build's cache, so that the first build reuses them.

Each file's probing is a generator, which yields the jobs that it needs next and is sent their
results. So it reads as a sequence, and yet all the files compile at once.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import Generic, TypeVar

from aotc.cache import codec
from aotc.cache.recipe import Recipe
from aotc.cache.store import Store
from aotc.pipeline.execute.backlog import Backlog, Vacancy
from aotc.pipeline.execute.costs import guess_cost
from aotc.pipeline.execute.workers import Workers
from aotc.toolchain.deps.inputs import Files
from aotc.toolchain.job import Compiled, Finished, Job, Work

T = TypeVar("T")

Compiling = Generator[Sequence[Job], Sequence[Finished[Compiled]], T]


class CachedCompiler(Generic[T]):
    def __init__(self, workers: Workers, store: Store) -> None:
        self._workers, self._store = workers, store
        self._files = Files(workers.root)
        self._backlog = Backlog()
        self._finished: dict[str, Finished[Compiled] | None] = {}  # by key; None until it is
        self._awaited: dict[Compiling[T], list[str]] = {}
        self._results: dict[Compiling[T], T] = {}
        store.create()  # first, or a running compile could take the new folder for an edit

    def run(self, probes: Sequence[Compiling[T]]) -> Iterator[T]:
        """What each returns, in order."""
        self._awaited = {probe: [] for probe in probes}
        self._advance()
        done = self._workers.run(self._next)
        for probe in probes:
            while probe not in self._results:
                self._take(*next(done))
                self._advance()
            yield self._results[probe]

    def _advance(self) -> None:
        """Resume each probe for as long as the results that it awaits are there."""
        for probe, keys in list(self._awaited.items()):
            try:
                while len(ready := [*filter(None, map(self._finished.get, keys))]) == len(keys):
                    jobs = probe.send(ready) if keys else next(probe)
                    keys = self._awaited[probe] = list(map(self._request, jobs))
            except StopIteration as stop:
                self._results[probe] = stop.value
                del self._awaited[probe]

    def _request(self, job: Job) -> str:
        key = Recipe.of(job).key
        if key not in self._finished:
            entry = self._store.find(key, self._files)
            if entry and codec.has_interface(entry.payload):
                self._finished[key] = Finished(codec.decode(entry.payload), 0, entry.inputs)
            else:
                self._finished[key] = None
                self._backlog.add(job, guess_cost(job))
        return key

    def _next(self, vacancy: Vacancy) -> Work | None:
        taken = self._backlog.take(vacancy)
        return taken[1] if taken else None

    def _take(self, job: Work, finished: Finished[Compiled]) -> None:
        assert isinstance(job, Job)
        key = Recipe.of(job).key
        self._finished[key] = finished
        self._backlog.learn(job, finished.peak_memory)
        if isinstance(finished.outcome, Compiled) and not finished.stale:
            self._store.put(key, finished.inputs, codec.encode(finished.outcome))
