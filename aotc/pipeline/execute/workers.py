"""Running jobs in worker processes, so that a crash, hang or memory overrun fails only one job.

A standard process pool would not do: when one worker dies, it fails every pending job.

A job starts only if the memory that it is expected to need is free. If memory runs short all the
same, the youngest job is stopped and waits for more. The oldest never is, so the build advances.
"""

from __future__ import annotations

import contextlib
import math
import queue
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from aotc.pipeline.events import Status
from aotc.pipeline.execute import machine
from aotc.pipeline.execute.backlog import NextWork, Vacancy
from aotc.pipeline.execute.spawning import Spawner, interrupts_held
from aotc.pipeline.execute.worker_process import Reply, WorkerProcess
from aotc.pipeline.request import JobLimits
from aotc.toolchain.job import Diagnostic, Failed, Finished, Job, Task, Work
from aotc.wording import byte_size

_WATCH_SECONDS = 0.1
# Left free for each running job: what a compiler can take between two looks, and some more.
_MARGIN = 128 << 20
_ALL_MEMORY = math.inf  # so the work runs alone
_KILLED = -getattr(signal, "SIGKILL", 9)

Done = Iterator[tuple[Work, Finished[Any]]]


@dataclass
class _Run:
    work: Work
    expected_memory: float
    may_precompile: bool = True
    memory: int = 0  # at the last look
    peak_memory: int = 0


class Workers:
    def __init__(
        self,
        root: Path,
        limits: JobLimits,
        on_status: Callable[[Work, Status], None] = lambda work, status: None,
        spawner: Spawner | None = None,
    ) -> None:
        self.root = root  # where the next job runs
        self._count = limits.workers or machine.usable_cores()
        self._seconds = limits.seconds
        self._memory = limits.memory or machine.default_memory_limit()
        self._on_status = on_status
        self._spawner = spawner or Spawner()
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, _Run] = {}  # from the oldest
        self._postponed: deque[_Run] = deque()
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._watched = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        workers = [*self._idle, *self._busy]
        for worker in workers:  # all first, since each takes a while to give its memory back
            worker.kill()
        for worker in workers:
            worker.stop()

    @property
    def is_busy(self) -> bool:
        return bool(self._busy or self._postponed)

    def run(self, next_work: NextWork) -> Done:
        """Asks for work whenever a worker is free, and ends when none is left or running."""
        while True:
            self.fill(next_work)
            if not self._busy:
                return
            yield from self.collect(_WATCH_SECONDS)

    def fill(self, next_work: NextWork) -> None:
        while len(self._busy) < self._count and (run := self._next_run(next_work)):
            work = run.work
            if not run.may_precompile:
                self._stop_idle()  # they may hold precompiled headers, and so memory
                work = replace(work, shared_opening="") if isinstance(work, Job) else work
            with interrupts_held():
                worker = self._idle.pop() if self._idle else self._new_worker()
                self._busy[worker] = run
            worker.submit(self.root, work)

    def collect(self, timeout: float) -> Done:
        """Yield a job that finishes within `timeout`, if any, and fail those over their limits."""
        with contextlib.suppress(queue.Empty):
            yield from self._take(*self._replies.get(timeout=timeout))
        if time.monotonic() > self._watched + _WATCH_SECONDS and self._replies.empty():
            self._watched = time.monotonic()
            for worker in list(self._busy):
                yield from self._watch(worker)
            self._relieve_memory()

    def _new_worker(self) -> WorkerProcess:
        return WorkerProcess(self._spawner.take(), self._replies)

    def _next_run(self, next_work: NextWork) -> _Run | None:
        memory = self._unclaimed_memory()
        if self._postponed:  # nothing may pass these, or they might never have room
            return (
                self._postponed.popleft() if self._postponed[0].expected_memory <= memory else None
            )
        opening = self._idle[-1].opening if self._idle else ""
        work = next_work(Vacancy(memory, opening, [w.opening for w in self._busy], self._count))
        if work is None:
            return None
        return _Run(work, work.expected_memory if isinstance(work, Job) else 0)

    def _unclaimed_memory(self) -> float:
        """What one more job may take. A first job may take all that it can get."""
        if not self._busy:
            return _ALL_MEMORY
        to_come = sum(max(0, run.expected_memory - run.memory) for run in self._busy.values())
        return machine.free_memory() - to_come - _MARGIN * (len(self._busy) + 1)

    def _watch(self, worker: WorkerProcess) -> Done:
        run = self._busy[worker]
        run.memory = worker.memory()
        run.peak_memory = max(run.peak_memory, run.memory)
        # The limits are on compilers. A task only reads code that one has already made.
        is_limited = not isinstance(run.work, Task)
        if is_limited and worker.seconds() > self._seconds:
            yield self._fail(worker, _over_time(self._seconds))
        elif is_limited and run.memory > self._memory:
            yield from self._fail_or_retry(worker, _over_memory(self._memory))
        else:
            self._on_status(run.work, Status(worker.phase, worker.seconds(), run.memory))

    def _relieve_memory(self) -> None:
        while len(self._idle) + len(self._busy) > 1:
            if machine.free_memory() > _MARGIN * len(self._busy):
                return
            if self._idle:
                self._stop_idle()
            else:
                youngest, run = self._busy.popitem()
                youngest.stop()
                self._postpone(run, max(run.expected_memory, 2 * run.peak_memory))

    def _take(self, worker: WorkerProcess, reply: Finished[Any] | Exception | None) -> Done:
        if isinstance(reply, Exception):
            raise reply
        if worker not in self._busy:  # it died while it was idle, or we stopped it
            self._idle = [other for other in self._idle if other is not worker]
            worker.stop()
        elif reply is not None:
            run = self._busy.pop(worker)
            self._idle.append(worker)
            yield run.work, replace(reply, peak_memory=run.peak_memory)
        elif (status := worker.stop()) == _KILLED and self._may_run_alone(self._busy[worker]):
            self._postpone(self._busy.pop(worker), _ALL_MEMORY)  # it may have run out
        else:
            yield from self._fail_or_retry(worker, _death(status))

    def _may_run_alone(self, run: _Run) -> bool:
        """Whether it had to share the machine, and so might do better with all of it."""
        return self._count > 1 and run.expected_memory != _ALL_MEMORY

    def _fail_or_retry(self, worker: WorkerProcess, fault: Diagnostic) -> Done:
        if not worker.opening:
            yield self._fail(worker, fault)
            return
        # A precompiled header takes memory, even after its jobs. No job may fail for that.
        worker.stop()
        run = self._busy.pop(worker)
        self._postpone(run, run.expected_memory)

    def _fail(self, worker: WorkerProcess, fault: Diagnostic) -> tuple[Work, Finished[Any]]:
        worker.stop()
        return self._busy.pop(worker).work, Finished(Failed((fault,)), worker.seconds())

    def _postpone(self, run: _Run, expected_memory: float) -> None:
        self._postponed.append(_Run(run.work, expected_memory, may_precompile=False))

    def _stop_idle(self) -> None:
        while self._idle:
            self._idle.pop().stop()


def _over_time(limit: float) -> Diagnostic:
    message = f"the compiler was stopped at its time limit of {limit:g} s"
    return Diagnostic("error", message, remedy="Raise --timeout, or simplify the source.")


def _over_memory(limit: int) -> Diagnostic:
    message = f"the compiler was stopped at its memory limit of {byte_size(limit)}"
    return Diagnostic("error", message, remedy="Raise --memory-limit, or simplify the source.")


def _death(status: int) -> Diagnostic:
    if status == _KILLED:
        remedy = "If memory ran out, this one job needs more than the machine had free."
        return Diagnostic("error", "the compiler was killed", remedy=remedy)
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return Diagnostic("error", f"the compiler crashed ({how})", remedy="Simplify the source.")
