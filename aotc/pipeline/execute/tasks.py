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


def run_tasks(
    context: Context,
    planned: PlannedUnit,
    tasks: Mapping[Name, Task],
    on_done: Callable[[Mapping[Name, bytes]], None],
) -> None:
    """Calls `on_done` with the output of each task: at once, if the cache has them all."""
    outputs: dict[Name, bytes] = {}

    def take(name: Name, key: str, finished: Finished[bytes]) -> None:
        if isinstance(finished.outcome, Failed):
            context.log.add(context.steps[planned][0], finished.outcome.diagnostics)
            return
        outputs[name] = finished.outcome
        context.store.put(key, {}, finished.outcome)
        if len(outputs) == len(tasks):
            on_done(outputs)

    for name, task in tasks.items():
        key = _key(task)
        if entry := context.store.find(key):
            outputs[name] = entry.payload
        else:
            context.scheduler.submit(task, partial(take, name, key), is_urgent=True)
    if len(outputs) == len(tasks):
        on_done(outputs)


def _key(task: Task) -> str:
    if isinstance(task, Pack):
        code, settings = task.images, repr(task._replace(images=()))
    else:
        code = encode(task.program), encode(task.ptx), task.cubin
        settings = repr(task._replace(program="", ptx="", cubin=b""))
    return key_of(toolchain_identity(), find_toolkit().identity, settings, list(map(digest, code)))
