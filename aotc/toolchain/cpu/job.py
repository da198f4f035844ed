"""The job for the `cpu` target.

Each source is first compiled for a GPU. That gives the signatures, the symbols and the limits, and
holds the source to CUDA's rules, which the host compiler does not know.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from aotc.toolchain.cpu import obstacles
from aotc.toolchain.cpu.library import Listings, build_library
from aotc.toolchain.cpu.source import Source
from aotc.toolchain.job import Compiled, Job, Refusal, Unit


def compile_for_cpu(job: Job, for_gpu: Callable[[Job], Compiled], listings: Listings) -> Compiled:
    """`listings` gains the headers that each compile read, those by `for_gpu` included."""
    assert job.host is not None
    sources = []
    for unit in map(_marked, job.units):
        compiled = for_gpu(Job(unit, str(job.host.capability), wants_interface=True))
        source = Source(unit, compiled, listings[unit.source][-1])
        faults = [*obstacles.in_headers(source)] or [*obstacles.in_code(source)]
        if faults:
            raise Refusal(*faults)
        sources.append(source)
    return _merged(sources, build_library(sources, job.host.capability, listings))


def _marked(unit: Unit) -> Unit:
    defines = (*unit.options.defines, (obstacles.MACRO, "1"))
    return replace(unit, options=replace(unit.options, defines=defines))


def _merged(sources: Sequence[Source], library: bytes) -> Compiled:
    results = [source.compiled for source in sources]
    assert results[0].interface is not None
    variables = [v for result in results if result.interface for v in result.interface.variables]
    return Compiled(
        cubin=library,
        ptx="\n".join(result.ptx for result in results),  # which stands for the code in tuning
        entries=results[0].entries,
        variable_sizes={k: v for result in results for k, v in result.variable_sizes.items()},
        interface=replace(results[0].interface, variables=tuple(variables)),
        diagnostics=tuple(found for result in results for found in result.diagnostics),
    )
