"""Turning a plan's steps into built variants, from the cache or from the compiler."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from aotc.cache import codec
from aotc.cache.store import Store
from aotc.codegen.model import BuiltVariant
from aotc.manifest.variants import Variant
from aotc.pipeline.events import ClusterReport, Progress
from aotc.pipeline.execute.links import Results, key_of_link, link_of, lost_ptx
from aotc.pipeline.execute.lookup import History, Step, longest_first
from aotc.pipeline.package.assemble import assemble
from aotc.pipeline.plan.units import PlannedUnit
from aotc.pipeline.request import Request
from aotc.pipeline.verify.signatures import disagreements
from aotc.toolchain.deps.inputs import Files, Inputs
from aotc.toolchain.job import Compiled, Diagnostic, Failed, Finished, Job, Link

if TYPE_CHECKING:
    from aotc.pipeline.execute.cluster.dispatch import Cluster
    from aotc.pipeline.execute.workers import Workers


class Run:
    """Packs each unit as soon as its last job is in, so that only fatbins stay in memory."""

    def __init__(
        self, request: Request, compress: str, store: Store, history: History, progress: Progress
    ) -> None:
        self._request = request
        self._compress = compress
        self._store = store
        self._history = history
        self._progress = progress
        self._steps: dict[PlannedUnit, list[Step]] = {}
        self._users: defaultdict[PlannedUnit, list[PlannedUnit]] = defaultdict(list)
        self._waiting: deque[tuple[Step, Job | Link]] = deque()
        self._running: dict[int, Step] = {}  # by the job's identity
        self._results: dict[Step, Compiled] = {}
        self._compiled: dict[PlannedUnit, Results] = {}  # once its targets are seen to agree
        self._linked: defaultdict[PlannedUnit, dict[str, Compiled]] = defaultdict(dict)
        self.built: defaultdict[Variant, list[BuiltVariant]] = defaultdict(list)
        self.diagnostics: dict[Step, Sequence[Diagnostic]] = {}
        self._seconds: defaultdict[PlannedUnit, float] = defaultdict(float)
        self.inputs: dict[str, str | None] = {}
        self.stale: set[str] = set()  # inputs that changed during the build
        self.has_failed = False
        self.cluster = ClusterReport()

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._steps.setdefault(step.planned, []).append(step)
            self.add_inputs(step.entry.inputs if step.entry else {})
        for planned in self._steps:
            for source in planned.sources:
                self._users[source].append(planned)
        self._waiting += [(step, step.job) for step in longest_first(steps) if not step.entry]
        for planned in () if self._request.shard else self._steps:
            self._try_to_complete(planned)
        if self._waiting:
            self._store.create()  # now, since a new folder could look like an edit to a compile
            with self._workers() as workers:
                for job, finished in workers.run(self._next_job):
                    step = self._running.pop(id(job))
                    self._seconds[step.planned] += finished.seconds
                    if isinstance(job, Job):
                        self._take(step, job, finished)
                    else:
                        self._take_link(step, job, finished.outcome)

    @property
    def untried(self) -> int:
        """The jobs that were left, because another had failed."""
        return len(self._waiting) + len(self._running)

    def slowest(self, count: int) -> list[tuple[PlannedUnit, float]]:
        return sorted(self._seconds.items(), key=lambda pair: -pair[1])[:count]

    def add_inputs(self, inputs: Inputs) -> None:
        self.stale.update(
            n for n, state in inputs.items() if self.inputs.setdefault(n, state) != state
        )

    def _workers(self) -> Workers | Cluster:
        if self._request.scheduler:
            from aotc.pipeline.execute.cluster.dispatch import Cluster

            return Cluster(self._request, self.cluster)
        from aotc.pipeline.execute.workers import Workers

        return Workers(self._request.root, self._request.limits)

    def _next_job(self) -> Job | Link | None:
        if not self._waiting or (self.has_failed and not self._request.keep_going):
            return None
        step, job = self._waiting.popleft()
        self._running[id(job)] = step
        return job

    def _take(self, step: Step, job: Job, finished: Finished) -> None:
        outcome = finished.outcome
        if isinstance(outcome, Compiled) and not finished.stale:
            self._store.put(step.recipe.key, finished.inputs, codec.encode(outcome), shared=True)
            self._history.note(step, finished.seconds)
        self.add_inputs(finished.inputs)
        self.stale.update(filter(None, [finished.stale]))
        self.diagnostics[step] = outcome.diagnostics
        if job is step.job:
            self._progress.finished(
                step.compile, finished.seconds, not isinstance(outcome, Compiled)
            )
        if not isinstance(outcome, Compiled):
            self.has_failed = True
        elif not self._request.shard:  # which has only some of a unit's jobs
            self._results[step] = outcome
            self._try_to_complete(step.planned)

    def _try_to_complete(self, planned: PlannedUnit) -> None:
        steps = self._steps[planned]
        if not all(step.entry or step in self._results for step in steps):
            return
        for step in steps:
            if step.entry and step not in self._results:
                self._results[step] = codec.decode(step.entry.payload)
                self.diagnostics[step] = self._results[step].diagnostics
        if self._agree(steps):
            self._compiled[planned] = {s.job.architecture: self._results.pop(s) for s in steps}
            for user in [planned] if planned.has_kernels else self._users[planned]:
                if all(needed in self._compiled for needed in (user, *user.sources)):
                    self._link(user)

    def _agree(self, steps: Sequence[Step]) -> bool:
        for index, step in enumerate(steps):
            other = self._results[step]
            # A module's first target may lack a kernel that two others have.
            for earlier in steps[: index if step.job.unit.is_module else min(index, 1)]:
                target = step.planned.targets_of(earlier.job)[0]
                faults = list(disagreements(step.job, self._results[earlier], other, target))
                if faults and other.interface is None:  # to name the argument, learn its side too
                    self._waiting.appendleft((step, replace(step.job, wants_interface=True)))
                elif faults:
                    self.diagnostics[step], self.has_failed = faults, True
                if faults:
                    return False
        return True

    def _link(self, planned: PlannedUnit) -> None:
        compiled = self._compiled[planned]
        for step in self._steps[planned]:
            result = compiled[step.job.architecture]
            if result.is_relocatable:
                link = link_of(planned, step.job.architecture, self._compiled)
                key = key_of_link(link)
                entry = self._store.find_shared([key], Files(self._request.root))[key]
                if entry is None:
                    self._waiting.appendleft((step, link))
                else:
                    self._take_linked(step, codec.decode(entry.payload))
            else:
                self._try_to_pack(step, result)

    def _take_link(self, step: Step, link: Link, outcome: Compiled | Failed) -> None:
        if isinstance(outcome, Compiled):
            self._store.put(key_of_link(link), {}, codec.encode(outcome), shared=True)
            self._take_linked(step, outcome)
        else:
            self._tell(step, outcome.diagnostics)

    def _take_linked(self, step: Step, linked: Compiled) -> None:
        self._tell(
            step, [*linked.diagnostics, *lost_ptx(step.planned, step.job.architecture, linked)]
        )
        self._try_to_pack(step, linked)

    def _tell(self, step: Step, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics[step] = [*self.diagnostics[step], *diagnostics]
        self.has_failed |= any(diagnostic.severity == "error" for diagnostic in diagnostics)

    def _try_to_pack(self, step: Step, result: Compiled) -> None:
        planned = step.planned
        self._linked[planned][step.job.architecture] = result
        if len(self._linked[planned]) == len(self._steps[planned]) and not self.has_failed:
            linked = self._linked.pop(planned)
            for built in assemble(planned, self._compiled, linked, self._compress, self._store):
                self.built[built.variant].append(built)
            del self._compiled[planned]
