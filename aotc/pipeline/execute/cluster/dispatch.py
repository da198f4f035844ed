"""Deciding where each job runs. The cluster affects a build's time, never its output.

A worker's result is validated like a cache hit: every input that it read must match this machine's.
A job that fails or does not match runs again locally, and only local errors are shown.
"""

from __future__ import annotations

import contextlib
import queue
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from aotc.manifest.model import TRITON
from aotc.pipeline.events import Message, Status
from aotc.pipeline.execute.backlog import NextWork, Vacancy
from aotc.pipeline.execute.cluster import agent
from aotc.pipeline.execute.cluster.connection import SAME_TOOLCHAIN, Connection
from aotc.pipeline.execute.cluster.header_bundle import HeaderBundles
from aotc.pipeline.execute.cluster.report import ClusterReport
from aotc.pipeline.execute.workers import Workers
from aotc.pipeline.request import Request
from aotc.runtime.targets import CPU
from aotc.toolchain.deps.inputs import LISTING, Files, file_of
from aotc.toolchain.job import Failed, Finished, Job, Link, Task, Work
from aotc.toolchain.nvidia.installation import find_toolkit
from aotc.wording import abridged, counted

# One job running and one queued, so that no worker thread waits for this machine.
_JOBS_PER_THREAD = 2
_POLL_SECONDS = 0.02


class Cluster:
    """Runs jobs on a Dask cluster, with the same interface as `Workers`."""

    def __init__(
        self, request: Request, report: ClusterReport, on_status: Callable[[Work, Status], None]
    ) -> None:
        assert request.scheduler
        self._request = request
        self._report = report
        self._dask = Connection(request.scheduler)
        self._local = Workers(request.root, request.limits, on_status)
        self._bundles = HeaderBundles(request.root)
        self._files = Files(request.root)
        self._unsent: deque[Work] = deque()
        self._sent: dict[Future[Finished[Any]], tuple[Work, list[str]]] = {}  # job, allowed workers
        self._replies: queue.SimpleQueue[Future[Finished[Any]]] = queue.SimpleQueue()
        self._for_here: deque[Work] = deque()
        self._rejections: dict[int, str] = {}  # why the cluster's result was rejected, by id(job)
        self._repeated: list[str] = []  # those reasons, for jobs that then succeeded locally
        self._kept_here: set[str] = set()  # sources with a computed `__has_include`
        self._lost_workers = False
        self._has_stopped = False

    def stop(self) -> None:
        self._local.stop()
        self._dask.close()
        for text, remedy in self._warnings():
            self._report.warnings.append(
                Message("warning", self._request.manifest.name, None, text, remedy)
            )

    def run(self, next_job: NextWork) -> Iterator[tuple[Work, Finished[Any]]]:
        while True:
            self.fill(next_job)
            if not self._sent and not self._local.is_busy:
                return
            yield from self._collect_from_cluster(_POLL_SECONDS if self._sent else 0)
            yield from self._collect_from_here(0 if self._sent else _POLL_SECONDS)

    def fill(self, next_job: NextWork) -> None:
        self._dask.refresh()
        self._recall_stranded()
        if not self._has_stopped:
            self._hand_out(lambda v: self._unsent.popleft() if self._unsent else next_job(v))

    def _hand_out(self, next_job: NextWork) -> None:
        room = _JOBS_PER_THREAD * sum(self._dask.threads.values())
        while len(self._sent) < room and (job := next_job(Vacancy())):
            if _depends_on_this_machine(job) or (
                isinstance(job, Job) and job.unit.source in self._kept_here
            ):
                self._for_here.append(job)
            else:
                self._send(job)

        def next_for_here(vacancy: Vacancy) -> Work | None:
            if self._for_here:
                first = self._for_here[0]
                is_too_large = isinstance(first, Job) and first.expected_memory > vacancy.memory
                return None if is_too_large else self._for_here.popleft()
            job = None if room else next_job(vacancy)
            self._lost_workers |= isinstance(job, Job | Link)
            return job

        self._local.fill(next_for_here)

    def _send(self, job: Work) -> None:
        bundle = self._bundles.of(job.unit) if isinstance(job, Job) else None
        workers, limits = list(self._dask.threads), replace(self._request.limits, workers=1)
        try:
            future = self._dask.submit(
                workers, agent.run, job, bundle, limits, self._dask.toolchain
            )
        except Exception:  # the scheduler was lost since the last refresh
            self._for_here.append(job)
            self._lost_workers = True
        else:
            self._sent[future] = job, workers
            future.add_done_callback(self._replies.put)

    def _recall_stranded(self) -> None:
        """Requeue the jobs that may be stuck on lost or silent workers.

        Dask reassigns a dead worker's jobs, but only among the workers that each was submitted to.
        """
        for future, (job, workers) in list(self._sent.items()):
            may_be_stuck = not self._dask.silent.isdisjoint(workers)
            if (
                may_be_stuck or self._dask.threads.keys().isdisjoint(workers)
            ) and not future.done():
                del self._sent[future]
                self._unsent.append(job)

    def _collect_from_cluster(self, timeout: float) -> Iterator[tuple[Work, Finished[Any]]]:
        replies: list[Future[Finished[Any]]] = []
        with contextlib.suppress(queue.Empty):
            while True:
                replies.append(self._replies.get(timeout=0 if replies else timeout))
        for future in filter(self._sent.__contains__, replies):
            job, _ = self._sent.pop(future)
            if future.cancelled():  # losing the scheduler cancels every future
                self._for_here.append(job)
                self._lost_workers = True
            elif rejection := self._rejection(future):
                self._rejections[id(job)] = rejection
                self._for_here.append(job)
            else:
                self._rejections.pop(id(job), None)
                self._report.compiled += isinstance(job, Job)
                yield job, future.result()

    def _rejection(self, future: Future[Finished[Any]]) -> str:
        if error := future.exception():
            return f"{type(error).__name__}: {error}"
        finished = future.result()
        if isinstance(finished.outcome, Failed):
            faults = [d for d in finished.outcome.diagnostics if d.severity == "error"]
            return faults[0].message if faults else "it failed"
        differing = finished.stale or next(self._files.changed(finished.inputs), "")
        return differing and f"it did not see the same {file_of(differing) or 'folder'}"

    def _collect_from_here(self, timeout: float) -> Iterator[tuple[Work, Finished[Any]]]:
        for job, finished in self._local.collect(timeout):
            rejection = self._rejections.pop(id(job), "")
            if isinstance(finished.outcome, Failed):
                self._has_stopped = not self._request.keep_going
            elif (
                rejection
                and isinstance(job, Job)
                and any(name.startswith(LISTING) for name in finished.inputs)
            ):
                self._kept_here.add(job.unit.source)
            elif rejection:
                self._repeated.append(rejection)
                if isinstance(job, Job) and self._bundles.learn(job.unit, finished.inputs):
                    self._unsent += self._for_here  # to try again, with the missing headers
                    self._for_here.clear()
            yield job, finished

    def _warnings(self) -> Iterator[tuple[str, str]]:
        if refused := self._dask.refused:
            yield (
                f"refused {counted(len(refused), 'worker')}:{self._dask.refusals()}",
                SAME_TOOLCHAIN,
            )
        if self._lost_workers:
            text = "the scheduler or all its workers were lost, so jobs ran on this machine"
            yield text, "Check the cluster's logs."
        if self._kept_here:
            sources = ", ".join(abridged(sorted(self._kept_here)))
            text = f"{sources} ran on this machine, since a macro names what __has_include probes"
            yield text, "Write the file's name in __has_include itself."
        if silent := self._dask.silent:
            text = f"{', '.join(abridged(sorted(silent)))} stopped answering, and lost its jobs"
            yield text, "Check the cluster's logs."
        if self._repeated:
            text = f"{counted(len(self._repeated), 'job')} had to run again on this machine"
            remedy = "Workers need their own copy of a header with a `python:` or an absolute path."
            yield f"{text}. On its worker: {self._repeated[0]}", remedy


def _depends_on_this_machine(job: Work) -> bool:
    # Running a pack or an analysis locally is quicker than sending its code.
    if isinstance(job, Task) or job.architecture == CPU:
        return True
    if isinstance(job, Link):
        return False
    options = job.unit.options
    holds_file_times = options.lineinfo and find_toolkit().version < (13, 0)
    return options.compiler in ("nvcc", TRITON) or options.debug or holds_file_times
