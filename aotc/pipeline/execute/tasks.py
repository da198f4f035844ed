"""Running packs and analyses. Each depends only on compiled code, which is its cache key."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from aotc.cache.identity import toolchain_identity
from aotc.cache.store import key_of
from aotc.manifest.files import encode
from aotc.pipeline.execute.context import Context
from aotc.pipeline.plan.units import PlannedUnit
from aotc.toolchain.deps.inputs import digest
from aotc.toolchain.job import Failed, Finished, Pack, Task
from aotc.toolchain.nvidia.installation import find_toolkit

Name = TypeVar("Name")


class Tasks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._takers: dict[str, list[Callable[[bytes], None]]] = {}  # of each running task, by key
        self._ahead: dict[str, bytes] = {}  # outputs that nothing has asked for yet

    def run(
        self,
        planned: PlannedUnit,
        tasks: Mapping[Name, Task],
        on_done: Callable[[Mapping[Name, bytes]], None],
    ) -> None:
        """Calls `on_done` with the output of each task: at once, if the cache has them all."""
        outputs: dict[Name, bytes] = {}

        def take(name: Name, output: bytes) -> None:
            outputs[name] = output
            if len(outputs) == len(tasks):
                on_done(outputs)

        if not tasks:
            on_done(outputs)
        for name, task in tasks.items():
            key = _key(task)
            if (output := self._known(key)) is not None:
                take(name, output)
            else:
                self._start(planned, task, key).append(partial(take, name))

    def run_ahead(self, planned: PlannedUnit, task: Task) -> None:
        """Start a task that `run` is likely to ask for."""
        key = _key(task)
        if key not in self._ahead and not self._context.store.find(key):
            self._start(planned, task, key)

    def _known(self, key: str) -> bytes | None:
        if key in self._ahead:
            return self._ahead.pop(key)
        entry = self._context.store.find(key)
        return entry.payload if entry else None

    def _start(self, planned: PlannedUnit, task: Task, key: str) -> list[Callable[[bytes], None]]:
        if key not in self._takers:
            self._takers[key] = []
            on_finished = partial(self._finish, planned, key)
            self._context.scheduler.submit(task, on_finished, is_urgent=True)
        return self._takers[key]

    def _finish(self, planned: PlannedUnit, key: str, finished: Finished[bytes]) -> None:
        takers = self._takers.pop(key)
        if isinstance(finished.outcome, Failed):
            self._context.log.add(self._context.steps[planned][0], finished.outcome.diagnostics)
            return
        self._context.store.put(key, {}, finished.outcome)
        if not takers:
            self._ahead[key] = finished.outcome
        for take in takers:
            take(finished.outcome)


def _key(task: Task) -> str:
    if isinstance(task, Pack):
        code, settings = task.images, repr(task._replace(images=()))
    else:
        code = encode(task.program), encode(task.ptx), task.cubin
        settings = repr(task._replace(program="", ptx="", cubin=b""))
    return key_of(toolchain_identity(), find_toolkit().identity, settings, list(map(digest, code)))
