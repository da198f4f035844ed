"""Which of a plan's jobs the cache has, and why it lacks the others."""

from __future__ import annotations

import heapq
import json
from collections.abc import Sequence
from dataclasses import dataclass

from aotc.cache import codec
from aotc.cache.entry import Entry
from aotc.cache.recipe import Recipe
from aotc.cache.store import Store, key_of
from aotc.manifest.model import TRITON, Manifest
from aotc.pipeline.events import Compile
from aotc.pipeline.execute.costs import Cost, guess_cost
from aotc.pipeline.plan.units import Plan, PlannedUnit
from aotc.pipeline.request import Shard
from aotc.toolchain.deps.inputs import Files
from aotc.toolchain.job import Compiled, Finished, Job
from aotc.wording import abridged


@dataclass(frozen=True, eq=False)
class Step:
    """A job, and the cache's entry for it or the reason why there is none."""

    planned: PlannedUnit
    job: Job
    recipe: Recipe
    entry: Entry | None
    reason: str
    cost: Cost

    @property
    def compile(self) -> Compile:
        planned = self.planned
        return Compile(
            planned.label, planned.unit.source, planned.targets_of(self.job), self.reason
        )

    @property
    def job_name(self) -> str:
        return _job_name(self.planned, self.job)


class History:
    """Each job's last recipe and cost. Used only to explain misses and to schedule jobs."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store = store
        # Prefer this checkout's history, and fall back to the last build of the same package name.
        self._keys = [
            key_of("history", manifest.name, place, [*Recipe.__dataclass_fields__, *Cost._fields])
            for place in (str(manifest.root / manifest.file), None)
        ]
        entry = next((entry for key in self._keys for entry in store.entries(key)), None)
        self._last_runs = json.loads(entry.payload) if entry else {}
        self._present: set[str] = set()

    def recall(self, job_name: str) -> tuple[Recipe, Cost] | None:
        self._present.add(job_name)
        known = self._last_runs.get(job_name)
        return known and (Recipe(**known[0]), Cost(*known[1]))

    def note(self, step: Step, finished: Finished[Compiled]) -> None:
        cost = Cost(finished.seconds, finished.peak_memory, is_measured=True)
        self._last_runs[step.job_name] = vars(step.recipe), cost

    def save(self, *, forget_others: bool) -> None:
        kept = {
            name: run
            for name, run in self._last_runs.items()
            if name in self._present or not forget_others
        }
        payload = json.dumps(kept).encode()
        for key in self._keys:
            self._store.put(key, {}, payload)


def look_up(
    plan: Plan, store: Store, files: Files, history: History, shard: Shard | None
) -> list[Step]:
    jobs = [(planned, job) for planned in plan.units for job in planned.jobs]
    jobs = _share(jobs, shard) if shard else jobs
    recipes = [Recipe.of(job) for _, job in jobs]
    keys = [recipe.key for recipe in recipes]
    entries = store.find_shared(keys, files)
    steps = []
    for (planned, job), recipe, key in zip(jobs, recipes, keys, strict=True):
        entry, last = entries[key], history.recall(_job_name(planned, job))
        if entry and job.wants_interface and not codec.has_interface(entry.payload):
            entry, reasons = None, ["it is now the target that gives the signatures"]
        else:
            reasons = [] if entry else _reasons(recipe, last and last[0], store, files)
        cost = last[1] if last else guess_cost(job)
        steps.append(Step(planned, job, recipe, entry, "; ".join(reasons), cost))
    return steps


def _share(jobs: list[tuple[PlannedUnit, Job]], shard: Shard) -> list[tuple[PlannedUnit, Job]]:
    """This shard's jobs. Each job, longest first, goes to the least loaded shard.

    The times are estimates and never come from history, since all the machines must agree.
    """
    loads, share = [(0.0, number) for number in range(1, shard.count + 1)], []
    for planned, job in sorted(jobs, key=lambda pair: -guess_cost(pair[1]).seconds):
        seconds, number = loads[0]
        heapq.heapreplace(loads, (seconds + guess_cost(job).seconds, number))
        if number == shard.number:
            share.append((planned, job))
    return share


def by_unit(steps: Sequence[Step]) -> dict[PlannedUnit, list[Step]]:
    grouped: dict[PlannedUnit, list[Step]] = {}
    for step in steps:
        grouped.setdefault(step.planned, []).append(step)
    return grouped


def longest_first(steps: Sequence[Step]) -> list[Step]:
    """Order jobs so that no long one starts last. A unit's jobs stay together, to pack it early.

    The job that gives a unit's signatures leads the others, since its analyses need them.
    """
    longest: dict[object, tuple[float, int]] = {}
    for step in steps:
        seconds, order = longest.get(_batch_of(step), (0.0, len(longest)))
        longest[_batch_of(step)] = min(seconds, -step.cost.seconds), order
    return sorted(
        steps,
        key=lambda s: (longest[_batch_of(s)], not s.job.wants_interface, -s.cost.seconds),
    )


def _batch_of(step: Step) -> object:
    """All the jobs of a Python source stay together, so that a worker imports it only once."""
    unit = step.planned.unit
    return unit.source if unit.options.compiler == TRITON else step.planned


def _job_name(planned: PlannedUnit, job: Job) -> str:
    """What `History` knows a job by. Unlike a cache key, it survives an edit of the source."""
    role = "" if planned.has_kernels else " linked"
    return f"{planned.unit.source} {planned.variants[0][0].name}{role} {job.architecture}"


def _reasons(recipe: Recipe, last: Recipe | None, store: Store, files: Files) -> list[str]:
    if store.folder is None:
        return ["the cache is off"]
    reasons = list(recipe.changes_since(last)) if last else []
    nearest = next(store.entries(recipe.key), None) or (
        last and next(store.entries(last.key), None)
    )
    if nearest:
        reasons += dict.fromkeys(map(files.describe_change, files.changed(nearest.inputs)))
    fallback = "its entry was pruned or is damaged" if last else "it was never built"
    return abridged(reasons) or [fallback]
