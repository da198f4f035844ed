"""Running a job, with the front end for its source's language."""

from __future__ import annotations

import time
from collections.abc import Callable

from aotc.manifest.model import PTX, TRITON
from aotc.toolchain.cpp import CppFrontEnd
from aotc.toolchain.deps.staleness import StaleInput
from aotc.toolchain.job import Compiled, CompileFailure, Failed, Finished, FrontEnd, Job


def run_job(job: Job, announce: Callable[[str], None] = lambda phase: None) -> Finished[Compiled]:
    """Compile a job and list its inputs. The working directory must be the manifest's folder.

    `announce` is told each phase of the job as it starts.
    """
    start = time.monotonic()
    front_end = _front_end(job, announce)
    try:
        if job.host:
            from aotc.toolchain.cpu import compile_for_cpu  # few builds need the translator

            compiled = compile_for_cpu(job, front_end.compile, announce)
        else:
            compiled = front_end.compile(job)
        inputs = front_end.inputs(compiled)
    except CompileFailure as failure:
        return Finished(Failed(failure.diagnostics), time.monotonic() - start)
    except StaleInput as stale:
        return Finished(compiled, time.monotonic() - start, stale=str(stale))
    return Finished(compiled, time.monotonic() - start, inputs)


def _front_end(job: Job, announce: Callable[[str], None]) -> FrontEnd:
    if job.unit.options.compiler == TRITON:
        from aotc.toolchain.triton.front_end import TritonFrontEnd

        return TritonFrontEnd()
    if job.unit.options.compiler == PTX:
        from aotc.toolchain.assembler import PtxFrontEnd

        return PtxFrontEnd()
    return CppFrontEnd(job, announce)
