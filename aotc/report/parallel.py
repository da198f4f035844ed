"""Spreading the images of a large file over several processes."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_CHUNKS_PER_WORKER = 16

_function: Callable[[int], Any]  # set only in a worker


def mapped(function: Callable[[int], Result], count: int, workers: int) -> Iterator[Result]:
    """`map(function, range(count))`. The workers are forked, so `function` is never pickled.

    They only save time. If one dies or cannot start, this process does what is left.
    """
    done, others = 0, set(multiprocessing.active_children())
    try:
        pool = ProcessPoolExecutor(
            workers, multiprocessing.get_context("fork"), _start, (function,)
        )
        try:
            chunk = 1 + count // (workers * _CHUNKS_PER_WORKER)
            for result in pool.map(_call, range(count), chunksize=chunk):
                yield result
                done += 1
        finally:
            pool.shutdown(cancel_futures=True)
    except (BrokenExecutor, NotImplementedError, OSError):
        # If a fork failed, the pool leaves the earlier workers waiting, and Python waits for them.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
            worker.join()
        yield from map(function, range(done, count))


def _start(function: Callable[[int], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _call(index: int) -> Any:
    return _function(index)


def _end_with_the_parent() -> None:
    """The pool's workers would otherwise outlive a parent that is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
