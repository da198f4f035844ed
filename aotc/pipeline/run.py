"""Turning a plan's steps into built variants, from the cache or from the compiler."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from aotc.binary.ptx import isa_version
from aotc.cache import codec
from aotc.cache.store import Store
from aotc.codegen.model import BuiltVariant
from aotc.manifest.variants import Variant
from aotc.pipeline.agreement import disagreements
from aotc.pipeline.assemble import assemble
from aotc.pipeline.events import Progress
from aotc.pipeline.lookup import History, Step, longest_first
from aotc.pipeline.plan import PlannedUnit
from aotc.pipeline.request import Request
from aotc.toolchain.inputs import Inputs
from aotc.toolchain.job import Compiled, Finished, Job
from aotc.toolchain.log import Diagnostic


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
        self._waiting: deque[tuple[Step, Job]] = deque()
        self._running: dict[int, Step] = {}  # by the job's identity
        self._results: dict[Step, Compiled] = {}
        self.built: dict[Variant, BuiltVariant] = {}
        self.diagnostics: dict[Step, Sequence[Diagnostic]] = {}
        self._seconds: defaultdict[PlannedUnit, float] = defaultdict(float)
        self.inputs: dict[str, str | None] = {}
        self.unsettled: set[str] = set()  # inputs that changed during the build
        self.has_failed = False
        self.ptx_version = ""

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._steps.setdefault(step.planned, []).append(step)
            self.add_inputs(step.entry.inputs if step.entry else {})
        self._waiting += [(step, step.job) for step in longest_first(steps) if not step.entry]
        for planned in self._steps:
            self._try_to_complete(planned)
        if self._waiting:
            from aotc.pipeline.workers import Workers

            self._store.create()  # now, since a new folder could look like an edit to a compile
            with Workers(self._request.root, self._request.limits) as workers:
                for job, finished in workers.run(self._next_job):
                    self._take(self._running.pop(id(job)), job, finished)

    @property
    def untried(self) -> int:
        """The jobs that were left, because another had failed."""
        return len(self._waiting)

    def slowest(self, count: int) -> list[tuple[PlannedUnit, float]]:
        return sorted(self._seconds.items(), key=lambda pair: -pair[1])[:count]

    def add_inputs(self, inputs: Inputs) -> None:
        self.unsettled.update(
            n for n, state in inputs.items() if self.inputs.setdefault(n, state) != state
        )

    def _next_job(self) -> Job | None:
        if not self._waiting or (self.has_failed and not self._request.keep_going):
            return None
        step, job = self._waiting.popleft()
        self._running[id(job)] = step
        return job

    def _take(self, step: Step, job: Job, finished: Finished) -> None:
        outcome = finished.outcome
        if isinstance(outcome, Compiled) and not finished.unsettled:
            self._store.put(step.recipe.key, finished.inputs, codec.encode(outcome))
            self._history.note(step, finished.seconds)
        self.add_inputs(finished.inputs)
        self.unsettled.update(filter(None, [finished.unsettled]))
        self._seconds[step.planned] += finished.seconds
        self.diagnostics[step] = outcome.diagnostics
        if job is step.job:
            self._progress.finished(
                step.compile, finished.seconds, not isinstance(outcome, Compiled)
            )
        if isinstance(outcome, Compiled):
            self._results[step] = outcome
            self._try_to_complete(step.planned)
        else:
            self.has_failed = True

    def _try_to_complete(self, planned: PlannedUnit) -> None:
        steps = self._steps[planned]
        if not all(step.entry or step in self._results for step in steps):
            return
        for step in steps:
            if step.entry and step not in self._results:
                self._results[step] = codec.decode(step.entry.payload)
                self.diagnostics[step] = self._results[step].diagnostics
        first = self._results[steps[0]]
        for step in steps[1:]:
            other = self._results[step]
            faults = list(disagreements(step.job, first, other, planned.targets[0]))
            if faults and other.interface is None:  # to name the argument, learn its side too
                self._waiting.appendleft((step, replace(step.job, wants_interface=True)))
                return
            if faults:
                self.diagnostics[step], self.has_failed = faults, True
                return
        self.ptx_version = isa_version(first.ptx)
        results = {step.job.architecture: self._results.pop(step) for step in steps}
        self.built.update((b.variant, b) for b in assemble(planned, results, self._compress))
