"""A whole build. `--plan`, `--check` and the build itself all follow the same steps."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aotc.cache.store import Store, key_of
from aotc.codegen.package import package_files
from aotc.errors import BuildError
from aotc.layout import is_package
from aotc.manifest.load import load_manifest
from aotc.pipeline.checks import check_kernel
from aotc.pipeline.events import BuildResult, Message, Progress
from aotc.pipeline.findings import CompileError, merge
from aotc.pipeline.lookup import History, look_up
from aotc.pipeline.plan import Plan, make_plan
from aotc.pipeline.publish import check_destination, differences, publish
from aotc.pipeline.receipt import Receipt, file_receipt
from aotc.pipeline.request import Request
from aotc.pipeline.run import Run
from aotc.report.record import read_record, record_of
from aotc.toolchain.inputs import digest, file_of
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.nvfatbin import default_compression
from aotc.toolchain.nvrtc import supported_capabilities
from aotc.wording import counted, shown

_SLOWEST = 3
_MOST_DIFFERENCES = 5


def run_build(request: Request, store: Store, progress: Progress) -> BuildResult:
    manifest, toolkit = load_manifest(request.manifest), find_toolkit()
    package = request.package(manifest.out, manifest.name)
    check_destination(package)
    if request.mode == "check":
        _check_kind(package, request)
    plan = make_plan(
        manifest, _supported(store), toolkit.compiler, request.kernels, request.targets
    )
    history = History(store, manifest)
    steps = look_up(plan, store, history)
    compiles = [step.compile for step in steps if step.entry is None]
    result = BuildResult(
        package=package,
        root=manifest.root,
        variants=len(plan.variants),
        compiled=len(compiles),
        cached=len(steps) - len(compiles),
        partial=request.is_partial,
        compiles=compiles,
    )
    if request.mode == "plan":
        return result

    progress.started(compiles)
    run = Run(request, manifest.compress or default_compression(toolkit), store, history, progress)
    try:
        run.run(steps)
        messages = [*plan.warnings, *merge((step, run.diagnostics.get(step, ())) for step in steps)]
        if run.untried:
            text = f"stopped with {counted(run.untried, 'job')} untried; --keep-going runs them all"
            messages.append(Message("remark", manifest.file, None, text))
        if run.has_failed:
            raise CompileError(manifest.root, messages)
        files = _files(plan, run, request)
        changes = differences(package, files)
        if request.mode == "build":
            publish(package, files)
        elif changes:
            raise _out_of_date(package, changes)
        run.add_inputs(plan.inputs)
        if not run.unsettled:
            outputs = {name: digest(data) for name, data in files.items()}
            receipt = Receipt(
                manifest.name, manifest.out, outputs, result.variants, len(steps), messages
            )
            file_receipt(store, request, run.inputs, receipt)
    finally:
        if compiles:
            history.save(forget_others=not request.is_partial)
        if store.has_grown:
            store.prune(store.max_size)
    return replace(
        result,
        warnings=[*messages, *_mishaps(run, store)],
        slowest=[(planned.label, time) for planned, time in run.slowest(_SLOWEST)],
        changed=bool(changes),
    )


def _supported(store: Store) -> Sequence[int]:
    """Kept in the cache, so that a build which compiles nothing need not load NVRTC."""
    key = key_of("capabilities", find_toolkit().identity)
    for entry in store.entries(key):
        return tuple(json.loads(entry.payload))
    supported = supported_capabilities()
    store.put(key, {}, json.dumps(supported).encode())
    return supported


def _files(plan: Plan, run: Run, request: Request) -> Mapping[str, bytes]:
    variants = [run.built[variant] for variant in plan.variants]
    for kernel in plan.manifest.kernels.values():
        if own := [built for built in variants if built.variant.kernel is kernel]:
            check_kernel(kernel, own)
    toolkit = find_toolkit()
    record = record_of(plan.manifest.name, toolkit.compiler, request.is_partial, variants)
    return package_files(variants, record.to_json(), toolkit.version, run.ptx_version)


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


def _mishaps(run: Run, store: Store) -> list[Message]:
    remedy = "Build again, to be sure of having its latest contents."
    mishaps = [
        Message("warning", file_of(name), None, "changed during the build", remedy)
        for name in sorted(run.unsettled)
    ]
    if store.fault:
        text = f"the cache cannot be written: {store.fault.strerror}"
        remedy = "Free some space, or pass another --cache-dir."
        mishaps.append(Message("warning", str(store.folder), None, text, remedy))
    return mishaps
