"""Holding a job's signatures to those of a -G compile of its whole source."""

import contextlib
from dataclasses import replace
from unittest import mock

from aotc.cache.store import Store
from aotc.manifest.load import load_manifest
from aotc.pipeline.plan.compilers import Compilers
from aotc.pipeline.plan.units import make_plan
from aotc.toolchain import compile, cpp
from aotc.toolchain.job import Compiled
from aotc.toolchain.reflect.signatures import Signatures


def passes_of(job):
    """The job's result, and the debug passes that it took: each is `twin` or `whole`."""
    with mock.patch.object(cpp, "invoke", wraps=cpp.invoke) as invoke:
        result = compile.run_job(job).outcome
    assert isinstance(result, Compiled), result
    units = [call.args[0] for call in invoke.call_args_list if call.args[1].startswith("compute")]
    return result, ["twin" if unit.is_twin else "whole" for unit in units if unit.options.debug]


def checked(job):
    """`passes_of`, once the result is seen to equal the one from the whole source."""
    result, passes = passes_of(job)
    with mock.patch.object(Signatures, "_preprocessed", None):
        expected, _ = passes_of(job)
    assert result.interface.signatures == expected.interface.signatures
    assert spellings(result) == spellings(expected)
    assert result.interface.variables == expected.interface.variables
    assert (result.entries, result.constants) == (expected.entries, expected.constants)
    return result, passes


def spellings(result):
    return [
        [f"{a.spelling} {a.name}".strip() for a in each] for each in result.interface.signatures
    ]


def check_manifest(folder):
    """Check the first job of each of its units. Returns how many kernels that was."""
    plan = make_plan(load_manifest(folder), Compilers(Store(None)), (), (), lambda v: True, ())
    with contextlib.chdir(folder):
        jobs = [replace(unit.jobs[0], host=None) for unit in plan.units]
        jobs = [replace(job, architecture=job.architecture.replace("cpu", "80")) for job in jobs]
        return sum(len(checked(job)[0].entries) for job in jobs)
