"""Running jobs in worker processes, so that a crash, hang or memory overrun fails only one job.

A standard process pool would not do: when one worker dies, it fails every pending job.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import psutil

from aotc.pipeline.execute import machine
from aotc.pipeline.request import JobLimits
from aotc.toolchain.job import Diagnostic, Failed, Finished, Task, Work
from aotc.wording import byte_size

_WATCH_SECONDS = 0.1
_START = (
    "import gc, sys; gc.set_threshold(200_000); sys.path[:] = sys.argv[1:]\n"  # see __main__.py
    "from aotc.toolchain.worker import main; main()"
)


class Workers:
    def __init__(self, root: Path, limits: JobLimits) -> None:
        self.root = root  # where the next job runs
        self._count = limits.workers or machine.default_worker_count()
        self._seconds = limits.seconds
        self._memory = limits.memory or machine.default_memory_limit()
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Work] = {}
        self._replies: queue.SimpleQueue[_Reply] = queue.SimpleQueue()
        self._watched = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.stop()

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def run(self, next_job: Callable[[], Work | None]) -> Iterator[tuple[Work, Finished[Any]]]:
        """Asks for a job whenever a worker is free, and ends when none is left or running."""
        while True:
            self.fill(next_job)
            if not self._busy:
                return
            yield from self.collect(_WATCH_SECONDS)

    def fill(self, next_job: Callable[[], Work | None]) -> None:
        while len(self._busy) < self._count and (job := next_job()):
            with _interrupts_held():
                worker = self._idle.pop() if self._idle else _Worker(self._replies)
                self._busy[worker] = job
            worker.submit(self.root, job)

    def collect(self, timeout: float) -> Iterator[tuple[Work, Finished[Any]]]:
        """Yield a job that finishes within `timeout`, if any, and fail those over their limits."""
        with contextlib.suppress(queue.Empty):
            yield from self._take(*self._replies.get(timeout=timeout))
        if time.monotonic() > self._watched + _WATCH_SECONDS and self._replies.empty():
            self._watched = time.monotonic()
            for worker, work in list(self._busy.items()):
                # The limits are on compilers. A task only reads code that one has already made.
                if not isinstance(work, Task) and (fault := self._overrun(worker)):
                    yield self._fail(worker, fault)

    def _take(
        self, worker: _Worker, reply: Finished[Any] | Exception | None
    ) -> Iterator[tuple[Work, Finished[Any]]]:
        if isinstance(reply, Exception):
            raise reply
        if worker not in self._busy:  # it died while it was idle, or we stopped it
            self._idle = [other for other in self._idle if other is not worker]
            worker.stop()
        elif reply is None:
            yield self._fail(worker, _death(worker.stop()))
        else:
            self._idle.append(worker)
            yield self._busy.pop(worker), reply

    def _fail(self, worker: _Worker, fault: Diagnostic) -> tuple[Work, Finished[Any]]:
        worker.stop()
        return self._busy.pop(worker), Finished(Failed((fault,)), worker.seconds())

    def _overrun(self, worker: _Worker) -> Diagnostic | None:
        if worker.seconds() > self._seconds:
            message = f"the compiler was stopped at its time limit of {self._seconds:g} s"
            return Diagnostic("error", message, remedy="Raise --timeout, or simplify the source.")
        if worker.memory() > self._memory:
            message = f"the compiler was stopped at its memory limit of {byte_size(self._memory)}"
            remedy = "Raise --memory-limit, or simplify the source."
            return Diagnostic("error", message, remedy=remedy)
        return None


class _Worker:
    """A worker process, with a thread for its pipes so that the build never blocks on one."""

    def __init__(self, replies: queue.SimpleQueue[_Reply]) -> None:
        command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]
        self._process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._jobs: queue.SimpleQueue[tuple[Path, Work] | None] = queue.SimpleQueue()
        self._since: float | None = None  # starting up does not count towards a job's time
        self._thread = threading.Thread(target=self._converse, args=(replies,), daemon=True)
        self._thread.start()

    def submit(self, root: Path, job: Work) -> None:
        self._since = None
        self._jobs.put((root, job))

    def seconds(self) -> float:
        return time.monotonic() - (self._since or time.monotonic())

    def memory(self) -> int:
        total = 0
        # Listing children scans the whole process table, so skip it for short jobs.
        for process in self._family() if self.seconds() > 1 else [self._process]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def stop(self) -> int:
        """Kill the process and its children, and return its exit status."""
        for process in self._family():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._jobs.put(None)
        self._thread.join()
        return int(self._process.wait())

    def _family(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def _converse(self, replies: queue.SimpleQueue[_Reply]) -> None:
        jobs, results = self._process.stdin, self._process.stdout
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), jobs, results:
            pickle.load(results)
            while job := self._jobs.get():
                self._since = time.monotonic()
                pickle.dump(job, jobs)
                jobs.flush()
                replies.put((self, pickle.load(results)))
        replies.put((self, None))


_Reply = tuple[_Worker, Finished[Any] | Exception | None]  # None once the worker is dead


def _death(status: int) -> Diagnostic:
    if status == -getattr(signal, "SIGKILL", 9):
        return Diagnostic("error", "the compiler was killed", remedy="If memory ran out, lower -j.")
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return Diagnostic("error", f"the compiler crashed ({how})", remedy="Simplify the source.")


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Block SIGINT while a worker starts.

    The worker inherits the mask, so Ctrl-C misses it. We get the signal once we can stop the
    worker.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
