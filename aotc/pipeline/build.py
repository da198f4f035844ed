"""A whole build: run a plan's jobs, and publish what they made."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from aotc.binary.ptx import isa_version
from aotc.codegen.model import BuiltVariant
from aotc.codegen.package import package_files
from aotc.manifest.variants import Variant
from aotc.pipeline.agreement import disagreements
from aotc.pipeline.assemble import assemble
from aotc.pipeline.checks import check_kernel
from aotc.pipeline.events import BuildResult, Progress
from aotc.pipeline.findings import CompileError, merge
from aotc.pipeline.plan import Plan, PlannedUnit
from aotc.pipeline.publish import check_destination, publish
from aotc.pipeline.workers import Finished, Workers
from aotc.report.record import record_of
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.job import Compiled, Job
from aotc.toolchain.log import Diagnostic
from aotc.toolchain.nvfatbin import default_compression


def run_build(plan: Plan, package: Path, worker_count: int, progress: Progress) -> BuildResult:
    check_destination(package)
    toolkit, manifest = find_toolkit(), plan.manifest
    run = _Run(plan, manifest.compress or default_compression(toolkit), progress)
    with Workers(manifest.root, worker_count) as workers:
        for finished in workers.run(run.next_job):
            run.take(finished)
    findings = merge(manifest.root, run.reports())
    if run.has_failed:
        raise CompileError(findings)
    variants = [run.built[variant] for variant in plan.variants]
    for kernel in manifest.kernels.values():
        if own := [built for built in variants if built.variant.kernel is kernel]:
            check_kernel(kernel, own)
    record = record_of(manifest.name, toolkit.compiler, plan.partial, variants)
    publish(package, package_files(variants, record.to_json(), toolkit.version, run.ptx_version))
    return BuildResult(package, len(variants), run.compiled, 0, plan.partial, findings)


class _Run:
    """Hands out jobs, and packs each unit as soon as its last job is in, to free the memory."""

    def __init__(self, plan: Plan, compress: str, progress: Progress) -> None:
        self._plan = plan
        self._compress = compress
        self._progress = progress
        self._waiting = deque(job for planned in plan.units for job in planned.jobs)
        self._planned = {id(planned.unit): planned for planned in plan.units}
        self._results: dict[PlannedUnit, dict[str, Compiled]] = {p: {} for p in plan.units}
        self._diagnostics: dict[tuple[PlannedUnit, str], Sequence[Diagnostic]] = {}
        self.built: dict[Variant, BuiltVariant] = {}
        self.compiled = 0
        self.has_failed = False
        self.ptx_version = ""
        progress.started(len(self._waiting))

    def next_job(self) -> Job | None:
        return self._waiting.popleft() if self._waiting and not self.has_failed else None

    def take(self, finished: Finished) -> None:
        job, outcome = finished.job, finished.outcome
        planned = self._planned[id(job.unit)]
        failed = not isinstance(outcome, Compiled)
        self.compiled += 1
        self.has_failed |= failed
        self._progress.finished(planned.label, planned.targets_of(job), finished.seconds, failed)
        self._diagnostics[planned, job.architecture] = outcome.diagnostics
        if isinstance(outcome, Compiled):
            self.ptx_version = isa_version(outcome.ptx)
            self._results[planned][job.architecture] = outcome
            if len(self._results[planned]) == len(planned.jobs):
                self._complete(planned)

    def reports(self) -> list[tuple[PlannedUnit, Job, Sequence[Diagnostic]]]:
        """In the plan's order, whichever order the jobs finished in."""
        return [
            (planned, job, self._diagnostics.get((planned, job.architecture), ()))
            for planned in self._plan.units
            for job in planned.jobs
        ]

    def _complete(self, planned: PlannedUnit) -> None:
        results = self._results[planned]
        first, *others = planned.jobs
        for job in others:
            other = results[job.architecture]
            faults = list(
                disagreements(job, results[first.architecture], other, planned.targets[0])
            )
            if faults and other.interface is None:  # to name the argument, learn its side too
                del results[job.architecture]
                self._waiting.appendleft(replace(job, wants_interface=True))
                return
            if faults:
                self._diagnostics[planned, job.architecture] = faults
                self.has_failed = True
                return
        self.built.update((b.variant, b) for b in assemble(planned, results, self._compress))
        results.clear()
