"""The queue of a build's work, and where that work runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from aotc.pipeline.events import Status
from aotc.pipeline.execute.backlog import Backlog, Vacancy
from aotc.pipeline.execute.cluster.report import ClusterReport
from aotc.pipeline.execute.costs import Cost
from aotc.pipeline.execute.spawning import Spawner
from aotc.pipeline.request import Request
from aotc.toolchain.job import Finished, Task, Work

if TYPE_CHECKING:
    from aotc.pipeline.execute.cluster.dispatch import Cluster
    from aotc.pipeline.execute.workers import Workers

Callback = Callable[[Finished[Any]], None]

_NO_COST = Cost()


class _Callbacks(NamedTuple):
    on_finished: Callback
    on_status: Callable[[Status], None] | None


class Scheduler:
    """Hands work to the workers or the cluster, and each result to the callback of its work."""

    def __init__(self, request: Request, spawner: Spawner) -> None:
        self._request, self._spawner = request, spawner
        self._waiting = Backlog()
        self._callbacks: dict[int, _Callbacks] = {}  # by id(work), whether it waits or runs
        self._running: dict[int, Work] = {}  # likewise
        self._executor: Workers | Cluster | None = None
        self._is_stopped = False
        self.cluster = ClusterReport()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._executor:
            self._executor.stop()

    def submit(
        self,
        work: Work,
        callback: Callback,
        *,
        cost: Cost = _NO_COST,
        on_status: Callable[[Status], None] | None = None,
        is_urgent: bool = False,
    ) -> None:
        self._waiting.add(work, cost, is_urgent=is_urgent)
        self._callbacks[id(work)] = _Callbacks(callback, on_status)

    def start(self) -> None:
        """Give each free worker something to do, and return at once."""
        if self._waiting:
            self._executor = self._executor or self._new_executor()
            self._executor.fill(self._next)

    def run(self) -> None:
        """Returns once all the work is done, including any that the callbacks submit."""
        self.start()
        for work, finished in self._executor.run(self._next) if self._executor else ():
            del self._running[id(work)]
            self._waiting.learn(work, finished.peak_memory)
            self._callbacks.pop(id(work)).on_finished(finished)

    def note_failure(self) -> None:
        self._is_stopped = not self._request.keep_going

    @property
    def is_drained(self) -> bool:
        """Whether no work waits, so that a worker that finishes has nothing more to do."""
        return not self._waiting

    @property
    def untried(self) -> int:
        """How many compiles and links were left, because another had failed."""
        left = [*self._waiting, *self._running.values()]
        return sum(not isinstance(work, Task) for work in left)

    def _next(self, vacancy: Vacancy) -> Work | None:
        taken = None if self._is_stopped else self._waiting.take(vacancy)
        if taken is None:
            return None
        submitted, work = taken
        self._running[id(work)] = work
        self._callbacks[id(work)] = self._callbacks.pop(id(submitted))
        return work

    def _show(self, work: Work, status: Status) -> None:
        if on_status := self._callbacks[id(work)].on_status:
            on_status(status)

    def _new_executor(self) -> Workers | Cluster:
        """Create the executor, importing it only now: a fully cached build needs none."""
        has_only_tasks = all(isinstance(work, Task) for work in self._waiting)  # which run here
        if self._request.scheduler and not has_only_tasks:
            from aotc.pipeline.execute.cluster.dispatch import Cluster

            return Cluster(self._request, self.cluster, self._show)
        from aotc.pipeline.execute.workers import Workers

        return Workers(self._request.root, self._request.limits, self._show, self._spawner)
