"""A whole build. `--plan`, `--check` and the build itself all follow the same steps."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aotc.cache.store import Store
from aotc.codegen import templates
from aotc.codegen.model import BuiltVariant, CheckedVariant
from aotc.codegen.package import package_files
from aotc.errors import Problems
from aotc.manifest.load import read_manifest
from aotc.manifest.model import Manifest
from aotc.pipeline.events import BuildResult, Compile, Message, Progress
from aotc.pipeline.execute.compiles import Compiles, Following
from aotc.pipeline.execute.context import Context
from aotc.pipeline.execute.diagnostics import CompileError, merge
from aotc.pipeline.execute.links import Links
from aotc.pipeline.execute.log import InputLog, StepLog
from aotc.pipeline.execute.lookup import History, Step, by_unit, look_up
from aotc.pipeline.execute.scheduler import Scheduler
from aotc.pipeline.execute.spawning import Spawner
from aotc.pipeline.package.assemble import Assembler
from aotc.pipeline.package.check import check_kind, out_of_date
from aotc.pipeline.package.publish import check_destination, differences, publish
from aotc.pipeline.package.stamp import Stamp, write_stamp
from aotc.pipeline.plan.compilers import Compilers
from aotc.pipeline.plan.jit_functions import JitFunctions
from aotc.pipeline.plan.prune import Pruner
from aotc.pipeline.plan.units import Plan, make_plan
from aotc.pipeline.request import Request
from aotc.pipeline.verify.contracts import check_before_compiling
from aotc.pipeline.verify.hopper import review_hopper
from aotc.pipeline.verify.limits import review
from aotc.pipeline.verify.shared_variables import wrongly_split
from aotc.pipeline.verify.variants import checked_variants
from aotc.report.record import record_of
from aotc.toolchain.deps.inputs import Files, digest, file_of
from aotc.toolchain.job import Unit
from aotc.toolchain.nvidia.installation import find_toolkit
from aotc.wording import counted

_SLOWEST = 3
_KEEP_GOING = "--keep-going runs them all"


def run_build(
    request: Request, store: Store, files: Files, progress: Progress, spawner: Spawner
) -> BuildResult:
    with _connected(store, request):
        return _Build(request, store, files, progress, spawner).run()


class _Build:
    """One build. It plans and compiles, and repeats that if the compiled code changes the plan."""

    def __init__(
        self, request: Request, store: Store, files: Files, progress: Progress, spawner: Spawner
    ) -> None:
        self._request, self._store, self._files, self._progress = request, store, files, progress
        self._spawner = spawner
        self._compilers = Compilers(store)
        self._functions = JitFunctions(store, files, request.root)
        self._manifest = _checked_manifest(request, self._compilers, self._functions)
        self._pruner = Pruner(self._manifest, request.traces)
        self._package = request.package(self._manifest.out, self._manifest.name)
        self._history = History(store, self._manifest)
        self._inputs = InputLog()
        self._whole: set[Unit] = set()  # the sources that must not be split
        self._notices: list[Message] = []  # warnings for this run only, kept out of the stamp
        self._result = BuildResult(self._package, self._manifest.root, 0, 0, 0, request.is_partial)

    def run(self) -> BuildResult:
        request = self._request
        check_destination(self._package)
        if request.mode == "check":
            check_kind(self._package, request)
        if request.mode == "plan":
            self._plan()
            self._flush_cache()
        elif request.shard:
            self._compile_shard()
        else:
            plan, variants = self._build_variants()
            # Only the compiled code shows which tuning results are valid. Dropping a loser then
            # needs a second pass, since it may share a fatbin with other variants.
            if request.drop_losers and self._pruner.drop_losers(variants):
                plan, variants = self._build_variants()
            self._write_package(plan, variants)
        return replace(self._result, warnings=[*self._result.warnings, *self._all_notices()])

    def _build_variants(self) -> tuple[Plan, list[CheckedVariant]]:
        while True:
            plan, steps = self._plan()
            problems = Problems()
            built = self._compile(plan, steps, problems)
            split = wrongly_split(plan, built) - self._whole
            if not split:
                return plan, checked_variants(plan, built, problems)
            self._whole |= split

    def _compile_shard(self) -> None:
        plan, steps = self._plan()
        if remote := self._store.remote:  # upload local hits too: the final build may need them
            for step in steps:
                if step.entry and step.entry.key not in remote.fetched:
                    remote.send(step.entry)
        self._compile(plan, steps, Problems())
        if remote and remote.read_only:
            text = "is read-only, so no other machine gets this shard's work"
            self._notices.append(Message("warning", remote.name, None, text, "Let shards write."))

    def _plan(self) -> tuple[Plan, list[Step]]:
        request, pruner, remote = self._request, self._pruner, self._store.remote
        selection = request.kernels, request.targets, pruner.keeps
        plan = make_plan(self._manifest, self._compilers, *selection, self._whole)
        if not plan.variants:
            raise pruner.nothing_left()
        self._inputs.add(plan.inputs)
        self._inputs.add(self._functions.inputs)
        self._inputs.stale |= self._functions.stale
        self._inputs.add(pruner.inputs)
        steps = look_up(plan, self._store, self._files, self._history, request.shard)
        hits = [step.entry.key for step in steps if step.entry]
        compiles = [*self._result.compiles, *_misses(steps)]
        self._result = replace(
            self._result,
            variants=len(plan.variants),
            compiled=len(compiles),
            cached=len(hits),
            compiles=compiles,
            pruned=len(plan.left_out),
            downloaded=sum(key in remote.fetched for key in hits) if remote else 0,
        )
        return plan, steps

    def _compile(self, plan: Plan, steps: Sequence[Step], problems: Problems) -> list[BuiltVariant]:
        """Compiles, links and assembles each unit. A shard only compiles, and so returns none."""
        request, manifest, misses = self._request, self._manifest, _misses(steps)
        self._progress.started(misses)
        with Scheduler(request, self._spawner) as scheduler:
            log = StepLog(on_failure=scheduler.note_failure)
            context = Context(by_unit(steps), scheduler, self._store, log)
            compress = manifest.compress or find_toolkit().default_compression
            assembler = Assembler(context, compress, problems)
            links = Links(context, assembler.add)
            following = None if request.shard else Following(links.add, assembler.start_ahead)
            try:
                Compiles(context, self._history, self._inputs, self._progress, following).start()
                if following and misses:
                    templates.compile_all()  # while the compilers run
                scheduler.run()
            finally:
                if misses:
                    self._history.save(forget_others=not (request.is_partial or request.shard))
        self._notices += scheduler.cluster.warnings
        self._flush_cache()  # now, so that the uploads arrive even if a later check fails
        messages = [*plan.warnings, *merge((step, log.diagnostics[step]) for step in steps)]
        if scheduler.untried:
            text = f"stopped with {counted(scheduler.untried, 'job')} untried"
            messages.append(Message("remark", manifest.file, None, f"{text}; {_KEEP_GOING}"))
        if log.has_failed:
            raise CompileError(manifest.root, [*self._all_notices(), *messages])
        on_cluster = self._result.on_cluster + scheduler.cluster.compiled
        self._result = replace(
            self._result, warnings=messages, slowest=log.slowest(_SLOWEST), on_cluster=on_cluster
        )
        return [built for variant in plan.variants for built in assembler.built[variant]]

    def _write_package(self, plan: Plan, variants: Sequence[CheckedVariant]) -> None:
        request, manifest, result = self._request, self._manifest, self._result
        names = {choice: each.name for choice, each in sorted(self._compilers.used.items())}
        record = record_of(manifest.name, names, request.is_partial, variants)
        messages = [*result.warnings, *review(manifest, variants, record)]
        messages += review_hopper(manifest, variants, is_partial=record.partial)
        if any(message.severity == "error" for message in messages):
            raise CompileError(manifest.root, messages)
        pruning = self._pruner.pruning(variants, plan.left_out)
        files = package_files(variants, record.to_json(), find_toolkit().version, pruning)
        messages += self._pruner.messages(variants, plan)
        changes = differences(self._package, files)
        if request.mode == "build":
            publish(self._package, files)
        elif changes:
            raise out_of_date(self._package, changes)
        if not self._inputs.stale:
            outputs = {name: digest(data) for name, data in files.items()}
            counts = len(variants), sum(len(unit.jobs) for unit in plan.units), result.pruned
            stamp = Stamp(manifest.name, manifest.out, outputs, *counts, messages)
            write_stamp(self._store, request, self._inputs.states, stamp)
        self._result = replace(
            result, variants=len(variants), warnings=messages, changed=bool(changes)
        )

    def _flush_cache(self) -> None:
        """Wait for the uploads, and note any fault of the local or the remote cache."""
        store = self._store
        if store.fault:
            text = f"the cache cannot be written: {store.fault.strerror}"
            remedy = "Free some space, or pass another --cache-dir."
            self._notices.append(Message("warning", str(store.folder), None, text, remedy))
        if remote := store.remote:
            remote.finish()
            if fault := remote.fault:
                text = f"the remote cache {fault.cause}"
                self._notices.append(Message("warning", remote.name, None, text, fault.remedy))

    def _all_notices(self) -> list[Message]:
        remedy = "Build again, to be sure of having its latest contents."
        stale = [
            Message("warning", file_of(name), None, "changed during the build", remedy)
            for name in sorted(self._inputs.stale)
        ]
        return [*stale, *dict.fromkeys(self._notices)]


def _checked_manifest(request: Request, compilers: Compilers, functions: JitFunctions) -> Manifest:
    """Read the manifest. Raises one error for all its mistakes that need no compile to find."""
    problems = Problems()
    with functions:
        manifest = read_manifest(request.manifest, problems, functions.describe)
    names = [name for name in manifest.kernels if name in request.kernels or not request.kernels]
    for name in names:
        check_before_compiling(manifest.kernels[name], problems)
    if problems and (sound := [name for name in names if manifest.kernels[name].can_be_planned]):
        with problems.noting():  # planning finds the errors in variants, templates and targets
            make_plan(manifest, compilers, sound, request.targets, lambda variant: True, ())
    problems.raise_all()
    return manifest


def _misses(steps: Sequence[Step]) -> list[Compile]:
    return [step.compile for step in steps if step.entry is None]


@contextlib.contextmanager
def _connected(store: Store, request: Request) -> Iterator[None]:
    """Connects the store to any remote cache, and prunes it afterwards."""
    if remote := request.remote:
        from aotc.cache.remote import Remote

        store.remote = Remote(remote.url, read_only=remote.read_only, timeout=remote.timeout)
    try:
        yield
    finally:
        if store.remote:
            store.remote.close()
        store.prune_if_grown()
