"""What runs inside a Dask worker. Each of its threads keeps a compiler process of its own."""

from __future__ import annotations

import functools
import threading
from pathlib import Path
from typing import Any

from aotc.cache.identity import code_identity, toolchain_identity
from aotc.pipeline.execute.cluster.header_bundle import Unpacked
from aotc.pipeline.execute.workers import Workers
from aotc.pipeline.request import JobLimits
from aotc.toolchain.job import Finished, Work
from aotc.toolchain.nvidia.installation import find_toolkit

Toolchain = dict[str, str]


class _Compilers(threading.local):
    limits: JobLimits | None = None
    workers: Workers | None = None

    def within(self, limits: JobLimits) -> Workers:
        if self.workers is None or self.limits != limits:
            if self.workers:
                self.workers.stop()
            self.limits, self.workers = limits, Workers(Path.cwd(), limits)
        return self.workers


_compilers = _Compilers()


def toolchain() -> Toolchain:
    """Identify this toolchain. Every aotc version must keep this name and return a dict."""
    toolkit = find_toolkit()
    return {
        "compiler": toolkit.compiler,
        "libraries": toolkit.identity,
        "aotc": toolchain_identity() + code_identity("pipeline"),
    }


def run(job: Work, bundle: bytes | None, limits: JobLimits, wanted: Toolchain) -> Finished[Any]:
    if toolchain() != wanted:  # a new worker took over a checked worker's address
        raise RuntimeError("the worker's toolchain has changed")
    workers, jobs = _compilers.within(limits), [job]
    files = _unpack(bundle) if bundle else None
    workers.root = files.root if files else Path(_scratch())
    ((_, finished),) = workers.run(lambda vacancy: jobs.pop() if jobs else None)
    return finished


@functools.lru_cache(maxsize=32)
def _unpack(bundle: bytes) -> Unpacked:
    return Unpacked(bundle, _scratch())


def _scratch() -> str:
    """The worker's own folder, which Dask clears after a crash."""
    from distributed import get_worker

    return str(get_worker().local_directory)
