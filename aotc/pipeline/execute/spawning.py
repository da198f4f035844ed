"""Starting worker processes. This imports little, so that a build can start one before it plans."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Self

_START = (
    "import gc, sys; gc.set_threshold(200_000); sys.path[:] = sys.argv[1:]\n"  # see __main__.py
    "from aotc.toolchain.worker import main; main(prepare={})"
)


class Spawner:
    """Gives out processes. One may be started ahead, to load its compiler in the meantime."""

    def __init__(self) -> None:
        self._spare: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._spare:
            with self._spare:
                self._spare.kill()

    def start_ahead(self) -> None:
        with interrupts_held():
            self._spare = _start(prepare=True)

    def take(self) -> subprocess.Popen[bytes]:
        spare, self._spare = self._spare, None
        return spare or _start(prepare=False)


def _start(*, prepare: bool) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", _START.format(prepare), *map(os.path.abspath, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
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
