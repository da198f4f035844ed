"""The queue of a build's work, and where that work runs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from aotc.pipeline.execute.cluster.report import ClusterReport
from aotc.pipeline.request import Request
from aotc.toolchain.job import Finished, Task, Work

if TYPE_CHECKING:
    from aotc.pipeline.execute.cluster.dispatch import Cluster
    from aotc.pipeline.execute.workers import Workers

Callback = Callable[[Finished[Any]], None]


class Scheduler:
    """Hands work to the workers or the cluster, and each result to the callback of its work."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._waiting: deque[tuple[Work, Callback]] = deque()
        self._running: dict[int, tuple[Work, Callback]] = {}  # by id(work)
        self._executor: Workers | Cluster | None = None
        self._is_stopped = False
        self.cluster = ClusterReport()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._executor:
            self._executor.stop()

    def submit(self, work: Work, callback: Callback, *, is_urgent: bool = False) -> None:
        (self._waiting.appendleft if is_urgent else self._waiting.append)((work, callback))

    def start(self) -> None:
        """Give each free worker something to do, and return at once."""
        if self._waiting:
            self._executor = self._executor or self._new_executor()
            self._executor.fill(self._next)

    def run(self) -> None:
        """Returns once all the work is done, including any that the callbacks submit."""
        self.start()
        for work, finished in self._executor.run(self._next) if self._executor else ():
            _, callback = self._running.pop(id(work))
            callback(finished)

    def note_failure(self) -> None:
        self._is_stopped = not self._request.keep_going

    @property
    def untried(self) -> int:
        """How many compiles and links were left, because another had failed."""
        left = [*self._waiting, *self._running.values()]
        return sum(not isinstance(work, Task) for work, _ in left)

    def _next(self) -> Work | None:
        if self._is_stopped or not self._waiting:
            return None
        work, _ = queued = self._waiting.popleft()
        self._running[id(work)] = queued
        return work

    def _new_executor(self) -> Workers | Cluster:
        """Create the executor, importing it only now: a fully cached build needs none."""
        has_only_tasks = all(isinstance(work, Task) for work, _ in self._waiting)  # which run here
        if self._request.scheduler and not has_only_tasks:
            from aotc.pipeline.execute.cluster.dispatch import Cluster

            return Cluster(self._request, self.cluster)
        from aotc.pipeline.execute.workers import Workers

        return Workers(self._request.root, self._request.limits)
