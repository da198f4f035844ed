"""A worker process. It reads jobs from its standard input, and writes back their results.

Before a result it may write strings, each of which names a phase of the job.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from aotc.toolchain.job import Finished, Job, Link, Pack, Work
from aotc.toolchain.pipes import take_standard_streams
from aotc.toolchain.platforms import run_with_a_deep_stack


def main(*, prepare: bool) -> None:
    """With `prepare`, load the compiler at once. Otherwise it waits for a job that needs it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    # If Linux must kill a process for memory, a worker is the one whose job can be run again.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    requests, results = take_standard_streams()
    threading.Thread(target=_receive, args=(requests, jobs), daemon=True).start()
    run_with_a_deep_stack(lambda: _serve(jobs, results, prepare))


def _serve(jobs: queue.SimpleQueue[Any], results: IO[bytes], prepare: bool) -> None:
    with results:

        def reply(message: object) -> None:
            pickle.dump(message, results)
            results.flush()

        if prepare:
            _load_the_compiler()
        result: object = os.getpid()  # the first reply says that the worker is ready
        while True:
            reply(result)
            try:
                root, job = jobs.get()
                os.chdir(root)
                result = _run(job, reply)
            except Exception as error:
                import traceback

                error.add_note(traceback.format_exc())
                result = error


def _load_the_compiler() -> None:
    with contextlib.suppress(Exception):  # the first job will meet it again, and report it
        importlib.import_module("aotc.toolchain.compile")
        importlib.import_module("aotc.toolchain.nvidia.nvrtc").supported_capabilities()


def _run(work: Work, announce: Callable[[str], None]) -> Finished[Any]:
    """Run one piece of work. Imports are lazy, since a short build waits for workers to start."""
    if isinstance(work, Job):
        from aotc.toolchain.compile import run_job

        return run_job(work, announce)
    if isinstance(work, Link):
        from aotc.toolchain.link import run_link

        return run_link(work)
    start = time.monotonic()
    if isinstance(work, Pack):
        from aotc.toolchain.nvidia.nvfatbin import pack

        return Finished(pack(work), time.monotonic() - start)
    from aotc.toolchain.reflect.analysis import analyse

    return Finished(analyse(work), time.monotonic() - start)


def _receive(requests: IO[bytes], jobs: queue.SimpleQueue[Any]) -> None:
    """Queue incoming jobs. The input closes when the parent dies; then kill children and exit."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            jobs.put(pickle.load(requests))
    import psutil

    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    os._exit(1)
