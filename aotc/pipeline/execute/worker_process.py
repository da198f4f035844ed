"""One worker process, as the build sees it. Its own side is toolchain/worker.py."""

from __future__ import annotations

import contextlib
import pickle
import queue
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from aotc.toolchain.job import Finished, Job, Link, Work


class WorkerProcess:
    """A worker process, with a thread for its pipes so that the build never blocks on one."""

    def __init__(self, process: subprocess.Popen[bytes], replies: queue.SimpleQueue[Reply]) -> None:
        self._process = process
        self._watched = psutil.Process(process.pid)
        self._jobs: queue.SimpleQueue[tuple[Path, Work] | None] = queue.SimpleQueue()
        self._since: float | None = None  # starting up does not count towards a job's time
        self._may_have_children = False
        self.phase = ""
        self.opening = ""  # the `shared_opening` that it has precompiled
        self._thread = threading.Thread(target=self._converse, args=(replies,), daemon=True)
        self._thread.start()

    def submit(self, root: Path, job: Work) -> None:
        self._since, self.phase = None, "compiling"
        self._may_have_children |= _runs_programs(job)
        if isinstance(job, Job) and job.shared_opening:
            self.opening = job.shared_opening
        self._jobs.put((root, job))

    def seconds(self) -> float:
        return time.monotonic() - (self._since or time.monotonic())

    def memory(self) -> int:
        total = 0
        # Listing children scans the whole process table, so skip it for short jobs.
        for process in self._family() if self.seconds() > 1 else [self._watched]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def kill(self) -> None:
        """Kill the process and its children, without waiting for them to end."""
        for process in self._family():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def stop(self) -> int:
        """`kill`, and return the process's exit status."""
        self.kill()
        self._jobs.put(None)
        self._thread.join()
        return self._process.wait()

    def _family(self) -> list[psutil.Process]:
        if not self._may_have_children:
            return [self._watched]
        with contextlib.suppress(psutil.Error):
            return [self._watched, *self._watched.children(recursive=True)]
        return []

    def _converse(self, replies: queue.SimpleQueue[Reply]) -> None:
        jobs, results = self._process.stdin, self._process.stdout
        assert jobs and results
        errors = EOFError, OSError, pickle.UnpicklingError, psutil.Error
        with contextlib.suppress(*errors), jobs, results:
            # In a venv on Windows, the process that we started only launches the worker.
            self._watched = psutil.Process(pickle.load(results))
            while job := self._jobs.get():
                self._since = time.monotonic()
                pickle.dump(job, jobs)
                jobs.flush()
                while isinstance(reply := pickle.load(results), str):
                    self.phase = reply
                replies.put((self, reply))
        replies.put((self, None))


Reply = tuple[WorkerProcess, Finished[Any] | Exception | None]  # None once the worker is dead


def _runs_programs(work: Work) -> bool:
    if isinstance(work, Job):
        return bool(work.host) or work.unit.options.compiler != "nvrtc"
    return isinstance(work, Link)
