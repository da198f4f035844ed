"""A whole build. `--plan`, `--check` and the build itself all follow the same steps."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

from aotc.cache.store import Store
from aotc.codegen.model import BuiltVariant
from aotc.codegen.package import package_files
from aotc.errors import BuildError
from aotc.layout import is_package
from aotc.manifest.load import load_manifest
from aotc.pipeline.events import BuildResult, Message, Progress
from aotc.pipeline.execute.diagnostics import CompileError, merge
from aotc.pipeline.execute.lookup import History, look_up
from aotc.pipeline.execute.scheduler import Run
from aotc.pipeline.package.modules import empty_module, into_kernels
from aotc.pipeline.package.publish import check_destination, differences, publish
from aotc.pipeline.package.stamp import Stamp, write_stamp
from aotc.pipeline.plan.compilers import Compilers
from aotc.pipeline.plan.prune import Pruner
from aotc.pipeline.plan.units import Plan, make_plan
from aotc.pipeline.request import Request
from aotc.pipeline.verify.kernels import check_kernel
from aotc.pipeline.verify.limits import review
from aotc.pipeline.verify.shared_variables import share_variables, wrongly_split
from aotc.report.record import read_record, record_of
from aotc.toolchain.deps.inputs import digest, file_of
from aotc.toolchain.job import Unit
from aotc.toolchain.nvidia.installation import find_toolkit
from aotc.toolchain.nvidia.nvfatbin import default_compression
from aotc.wording import counted, shown

_SLOWEST = 3
_MOST_DIFFERENCES = 5


def run_build(request: Request, store: Store, progress: Progress) -> BuildResult:
    if remote := request.remote:
        from aotc.cache.remote import Remote

        store.remote = Remote(remote.url, read_only=remote.read_only, timeout=remote.timeout)
    try:
        manifest = load_manifest(request.manifest)
        return _build(request, store, progress, Pruner(manifest, request.traces))
    finally:
        if store.remote:
            store.remote.close()
        if store.has_grown:
            store.prune(store.max_size)


def _build(
    request: Request,
    store: Store,
    progress: Progress,
    pruner: Pruner,
    whole: Set[Unit] = frozenset(),
) -> BuildResult:
    manifest = pruner.manifest
    package = request.package(manifest.out, manifest.name)
    check_destination(package)
    if request.mode == "check":
        _check_kind(package, request)
    compilers = Compilers(store)
    plan = make_plan(manifest, compilers, request.kernels, request.targets, pruner.keeps, whole)
    if not plan.variants:
        raise pruner.nothing_left()
    history = History(store, manifest)
    steps = look_up(plan, store, history, request.shard)
    compiles = [step.compile for step in steps if step.entry is None]
    fetched = store.remote.fetched if store.remote else ()
    result = BuildResult(
        package=package,
        root=manifest.root,
        variants=len(plan.variants),
        compiled=len(compiles),
        cached=len(steps) - len(compiles),
        partial=request.is_partial,
        compiles=compiles,
        pruned=len(plan.left_out),
        downloaded=sum(step.entry.key in fetched for step in steps if step.entry),
    )
    if request.mode == "plan":
        return replace(result, warnings=_flush_cache(store))

    progress.started(compiles)
    if request.shard and store.remote:  # the build that follows may have no other source
        for step in steps:
            if step.entry and step.entry.key not in fetched:
                store.remote.send(step.entry)
    compress = manifest.compress or default_compression(find_toolkit())
    run = Run(request, compress, store, history, progress)
    run.add_inputs(plan.inputs)
    run.add_inputs(pruner.inputs)
    try:
        run.run(steps)
    finally:
        if compiles:
            history.save(forget_others=not (request.is_partial or request.shard))
    mishaps = [*_stale(run), *run.cluster.warnings, *_flush_cache(store)]
    messages = [*plan.warnings, *merge((step, run.diagnostics.get(step, ())) for step in steps)]
    if run.untried:
        text = f"stopped with {counted(run.untried, 'job')} untried; --keep-going runs them all"
        messages.append(Message("remark", manifest.file, None, text))
    if run.has_failed:
        raise CompileError(manifest.root, [*mishaps, *messages])
    result = replace(
        result,
        warnings=messages,
        slowest=[(planned.label, time) for planned, time in run.slowest(_SLOWEST)],
        on_cluster=run.cluster.compiled,
    )
    if request.shard and store.remote and store.remote.read_only:
        text = "is read-only, so no other machine gets this shard's work"
        mishaps.append(Message("warning", store.remote.name, None, text, "Let shards write."))
    if not request.shard:
        built = [each for variant in plan.variants for each in run.built[variant]]
        if split := wrongly_split(plan, built) - whole:
            pruner.inputs |= run.inputs
            return _together(result, _build(request, store, progress, pruner, whole | split))
        variants = _checked_variants(plan, share_variables(plan, built))
        # Which results hold is known only from the code, and a loser may share its fatbin.
        if request.drop_losers and pruner.drop_losers(variants):
            pruner.inputs |= run.inputs
            final = _build(request, store, progress, pruner, whole)
            return _together(result, final)
        result = _write_package(request, store, plan, compilers, run, result, pruner, variants)
    return replace(result, warnings=[*result.warnings, *mishaps])


def _together(first: BuildResult, final: BuildResult) -> BuildResult:
    compiles = [*first.compiles, *final.compiles]
    return replace(final, compiled=len(compiles), compiles=compiles)


def _write_package(
    request: Request,
    store: Store,
    plan: Plan,
    compilers: Compilers,
    run: Run,
    result: BuildResult,
    pruner: Pruner,
    variants: Sequence[BuiltVariant],
) -> BuildResult:
    manifest, package = plan.manifest, result.package
    names = {choice: compiler.name for choice, compiler in sorted(compilers.used.items())}
    record = record_of(manifest.name, names, request.is_partial, variants)
    messages = [*result.warnings, *review(manifest, variants, record)]
    if any(message.severity == "error" for message in messages):
        raise CompileError(manifest.root, messages)
    pruning = pruner.pruning(variants, plan.left_out)
    files = package_files(variants, record.to_json(), find_toolkit().version, pruning)
    messages += pruner.messages(variants, plan)
    changes = differences(package, files)
    if request.mode == "build":
        publish(package, files)
    elif changes:
        raise _out_of_date(package, changes)
    if not run.stale:
        outputs = {name: digest(data) for name, data in files.items()}
        jobs = result.compiled + result.cached
        stamp = Stamp(
            manifest.name, manifest.out, outputs, len(variants), jobs, messages, result.pruned
        )
        write_stamp(store, request, run.inputs, stamp)
    return replace(result, variants=len(variants), warnings=messages, changed=bool(changes))


def _checked_variants(plan: Plan, variants: Sequence[BuiltVariant]) -> list[BuiltVariant]:
    by_table: dict[str, list[BuiltVariant]] = {}
    for built in variants:
        by_table.setdefault(built.variant.kernel.name, []).append(built)
    with_kernels = {built.variant for built in variants}
    for variant in plan.variants:
        if variant not in with_kernels:
            unit = next(p.unit for p in plan.units if p.has_kernels and variant in p.variants[0])
            raise empty_module(variant, unit.text)
    by_kernel: dict[str, list[BuiltVariant]] = {}
    for name, own in by_table.items():
        table = plan.manifest.kernels[name]
        for built in into_kernels(table, own) if table.is_module else own:
            by_kernel.setdefault(built.variant.kernel.name, []).append(built)
    for own in by_kernel.values():
        check_kernel(own[0].variant.kernel, own)
    return [built for own in by_kernel.values() for built in own]


def _check_kind(package: Path, request: Request) -> None:
    """What `--check` can tell without compiling."""
    if not is_package(package):
        raise BuildError(shown(package), "has not been built", "Run `aotc build`.")
    if not request.is_partial and read_record(package).partial:
        cause = "is partial: it was built with --kernel or --target"
        raise BuildError(shown(package), cause, "Run `aotc build` without them.")


def _out_of_date(package: Path, changes: Sequence[str]) -> BuildError:
    rest = len(changes) - _MOST_DIFFERENCES
    listed = ", ".join(changes[:_MOST_DIFFERENCES]) + (f" and {rest} more" if rest > 0 else "")
    return BuildError(
        shown(package), f"is out of date: a build would change {listed}", "Run `aotc build`."
    )


def _stale(run: Run) -> list[Message]:
    remedy = "Build again, to be sure of having its latest contents."
    return [
        Message("warning", file_of(name), None, "changed during the build", remedy)
        for name in sorted(run.stale)
    ]


def _flush_cache(store: Store) -> list[Message]:
    """Wait for the uploads, and tell of what went wrong."""
    warnings = []
    if store.fault:
        text = f"the cache cannot be written: {store.fault.strerror}"
        remedy = "Free some space, or pass another --cache-dir."
        warnings.append(Message("warning", str(store.folder), None, text, remedy))
    if remote := store.remote:
        remote.finish()
        if fault := remote.fault:
            text = f"the remote cache {fault.cause}"
            warnings.append(Message("warning", remote.name, None, text, fault.remedy))
    return warnings
