"""Running jobs in worker processes, so that a compiler's crash takes only its own job."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import loky

from aotc.toolchain.compile import run_job
from aotc.toolchain.job import Compiled, Failed, Job
from aotc.toolchain.log import Diagnostic

_Result = tuple[Compiled | Failed, float]


@dataclass(frozen=True)
class Finished:
    job: Job
    outcome: Compiled | Failed
    seconds: float


def default_worker_count() -> int:
    return int(loky.cpu_count())


class Workers:
    """Each worker has an executor to itself, since a death fails all that its executor holds."""

    def __init__(self, root: Path, count: int) -> None:
        self._root = root
        self._count = count
        self._idle: list[Any] = []
        self._busy: dict[Future[_Result], tuple[Any, Job]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for executor in [*self._idle, *(executor for executor, _ in self._busy.values())]:
            executor.shutdown(kill_workers=True)

    def run(self, next_job: Callable[[], Job | None]) -> Iterator[Finished]:
        """Asks for a job whenever a worker is free, and ends when none is left or running."""
        while True:
            while len(self._busy) < self._count and (job := next_job()):
                executor = self._idle.pop() if self._idle else self._start()
                self._busy[executor.submit(_work, job)] = executor, job
            if not self._busy:
                return
            for future in wait(self._busy, return_when=FIRST_COMPLETED).done:
                yield self._collect(future)

    def _start(self) -> Any:
        return loky.ProcessPoolExecutor(1, initializer=_prepare, initargs=(self._root, os.getpid()))

    def _collect(self, future: Future[_Result]) -> Finished:
        executor, job = self._busy.pop(future)
        if isinstance(future.exception(), loky.BrokenProcessPool):
            executor.shutdown()
            remedy = "If memory ran out, lower -j. Otherwise simplify the source."
            crash = Diagnostic("error", "the compiler crashed, or was killed", remedy=remedy)
            return Finished(job, Failed((crash,)), 0.0)
        self._idle.append(executor)
        return Finished(job, *future.result())


def _prepare(root: Path, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    os.chdir(root)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _work(job: Job) -> _Result:
    start = time.monotonic()
    return run_job(job), time.monotonic() - start
