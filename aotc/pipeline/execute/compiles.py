"""Getting each unit compiled for all its architectures, from the cache or from the compiler."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from aotc.cache import codec
from aotc.pipeline.events import Progress, Status
from aotc.pipeline.execute.context import Context
from aotc.pipeline.execute.log import InputLog
from aotc.pipeline.execute.lookup import History, Step, longest_first
from aotc.pipeline.plan.units import PlannedUnit
from aotc.pipeline.verify.signatures import disagreements
from aotc.toolchain.job import Compiled, Failed, Finished

Results = Mapping[str, Compiled]  # by architecture


class Following(NamedTuple):
    """What is done with compiled code."""

    # For each unit, once all its jobs are done and their signatures agree.
    on_compiled: Callable[[PlannedUnit, Results], None]
    # For a unit that still waits for some jobs, if a worker would be idle until then.
    ahead: Callable[[PlannedUnit, Results], None]


class Compiles:
    """A shard has only some of a unit's jobs, so nothing follows, and it only fills the cache."""

    def __init__(
        self,
        context: Context,
        history: History,
        inputs: InputLog,
        progress: Progress,
        following: Following | None,
    ) -> None:
        self._steps, self._scheduler, self._store, self._log = context
        self._history = history
        self._inputs = inputs
        self._progress = progress
        self._following = following
        self._results: dict[Step, Compiled] = {}
        self._with_news: dict[PlannedUnit, None] = {}  # results that `ahead` has not seen

    def start(self) -> None:
        """Submit the jobs that the cache lacks, and pass on the units that it has whole."""
        steps = [step for of_unit in self._steps.values() for step in of_unit]
        for step in longest_first(steps):
            if step.entry:
                self._inputs.add(step.entry.inputs)
            else:
                take, show = partial(self._take_first, step), partial(self._show, step)
                self._scheduler.submit(step.job, take, cost=step.cost, on_status=show)
        self._store.create()  # first, or a running compile could take the new folder for an edit
        self._scheduler.start()  # the compilers run while the cached units are assembled
        for planned in self._steps:
            self._try_to_complete(planned)

    def _show(self, step: Step, status: Status) -> None:
        last_seconds = step.cost.seconds if step.cost.is_measured else None
        self._progress.running(step.compile, status._replace(last_seconds=last_seconds))

    def _take_first(self, step: Step, finished: Finished[Compiled]) -> None:
        has_failed = isinstance(finished.outcome, Failed)
        self._progress.finished(step.compile, finished.seconds, has_failed)
        self._take(step, finished)

    def _take(self, step: Step, finished: Finished[Compiled]) -> None:
        outcome = finished.outcome
        self._log.seconds[step.planned] += finished.seconds
        self._log.diagnostics[step] = list(outcome.diagnostics)
        self._inputs.add(finished.inputs)
        if isinstance(outcome, Failed):
            self._log.fail()
            return
        if finished.stale:
            self._inputs.stale.add(finished.stale)
        else:
            self._store.put(step.recipe.key, finished.inputs, codec.encode(outcome), shared=True)
            self._history.note(step, finished)
        if not self._following:
            return
        self._results[step] = outcome
        self._with_news[step.planned] = None
        self._try_to_complete(step.planned)
        while self._with_news and self._scheduler.is_drained:
            planned, _ = self._with_news.popitem()
            if results := self._agreeing_so_far(planned):
                self._following.ahead(planned, results)

    def _agreeing_so_far(self, planned: PlannedUnit) -> Results:
        """The unit's results that are not passed on yet. Empty if their kernels' types differ."""
        steps = filter(self._results.__contains__, self._steps[planned])
        results = {step.job.architecture: self._results[step] for step in steps}
        types = {tuple(entry.prototype for entry in each.entries) for each in results.values()}
        return results if len(types) == 1 else {}

    def _try_to_complete(self, planned: PlannedUnit) -> None:
        steps = self._steps[planned]
        if not self._following or not all(step.entry or step in self._results for step in steps):
            return
        for step in steps:
            if step.entry and step not in self._results:
                self._results[step] = codec.decode(step.entry.payload)
                self._log.diagnostics[step] = list(self._results[step].diagnostics)
        if self._targets_agree(planned):
            results = {step.job.architecture: self._results.pop(step) for step in steps}
            self._following.on_compiled(planned, results)

    def _targets_agree(self, planned: PlannedUnit) -> bool:
        steps = self._steps[planned]
        for index, step in enumerate(steps):
            result = self._results[step]
            # A module's first target may lack a kernel that two others have.
            for earlier in steps[: index if planned.unit.is_module else min(index, 1)]:
                target = planned.targets_of(earlier.job)[0]
                faults = list(disagreements(step.job, self._results[earlier], result, target))
                if not faults:
                    continue
                if result.interface is None:  # the error needs the interface, to name the argument
                    again = replace(step.job, wants_interface=True)
                    take = partial(self._take, step)
                    self._scheduler.submit(again, take, cost=step.cost, is_urgent=True)
                else:
                    self._log.diagnostics[step] = faults
                    self._log.fail()
                return False
        return True
