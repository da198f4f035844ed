"""Spreading the images of a large file over several processes."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PIPE_SIZE = 1 << 20  # how far a worker can run ahead


def mapped(
    function: Callable[[Item], Result], items: Callable[[], Iterable[Item]], workers: int
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order. Every process lists the items for itself.

    Workers only save time. What one does not deliver is done here, and so raises its error here.
    """
    pipes: dict[int, IO[bytes]] = {}
    try:
        for first in range(workers if workers > 1 and sys.platform == "linux" else 0):
            share = map(function, itertools.islice(items(), first, None, workers))
            pid, pipe = _fork(share, pipes.values())
            pipes[pid] = pipe
    except OSError:  # no more processes may be started
        _stop(pipes)
    try:
        for item, source in zip(items(), itertools.cycle([*pipes.values()] or [None])):
            try:
                result = pickle.load(source) if source else function(item)
            except (EOFError, pickle.UnpicklingError):
                result = function(item)
            yield item, result
    finally:
        _stop(pipes)


def _fork(results: Iterable[object], others: Iterable[IO[bytes]]) -> tuple[int, IO[bytes]]:
    import fcntl

    reading, writing = os.pipe()
    with open(writing, "wb") as sink:
        source = open(reading, "rb")  # noqa: SIM115 (_stop closes it)
        with contextlib.suppress(OSError):
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        if pid := os.fork():
            return pid, source
        try:
            # With no reader left but the parent, a write fails once that is gone.
            for pipe in (source, *others):
                pipe.close()
            for result in results:
                sink.write(pickle.dumps(result))
                sink.flush()
        finally:
            os._exit(0)


def _stop(pipes: dict[int, IO[bytes]]) -> None:
    while pipes:
        pid, pipe = pipes.popitem()
        pipe.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD may be ignored
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
