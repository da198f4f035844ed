"""aotc's Python API. The functions never print or exit; they raise `aotc.Error` on failure.

Each function imports its dependencies when called, so that a command loads only what it uses.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aotc.errors import InputError, scratch_space
from aotc.layout import is_package
from aotc.manifest.files import DEFAULT_MANIFEST, manifest_file
from aotc.pipeline.request import (
    DEFAULT_REMOTE_TIMEOUT,
    DEFAULT_TIMEOUT,
    JobLimits,
    RemoteCache,
    Request,
    Shard,
    package_folder,
)
from aotc.wording import shown

if TYPE_CHECKING:
    from aotc.pipeline.events import BuildResult, Progress
    from aotc.report.diff import Diff
    from aotc.report.model import Report

StrPath = str | os.PathLike[str]


@scratch_space()
def build(
    manifest: StrPath = DEFAULT_MANIFEST,
    *,
    out: StrPath | None = None,
    jobs: int | None = None,
    kernels: Sequence[str] = (),
    targets: Sequence[str] = (),
    only_traced: StrPath | Sequence[StrPath] = (),
    drop_losers: bool = False,
    plan: bool = False,
    check: bool = False,
    keep_going: bool = False,
    cache: bool = True,
    cache_dir: StrPath | None = None,
    cache_size: int | None = None,
    remote_cache: StrPath | None = None,
    remote_read_only: bool = False,
    remote_timeout: float = DEFAULT_REMOTE_TIMEOUT,
    scheduler: str | None = None,
    shard: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory_limit: int | None = None,
    progress: Progress | None = None,
) -> BuildResult:
    """Compile a manifest's kernels and write their Python package, as `aotc build` does.

    `manifest` is the TOML file or its folder. The keywords are the options of `aotc build`, with
    sizes in bytes and times in seconds. `cache=False` is `--no-cache`, and `progress` is notified
    as jobs finish. With `plan`, `check` or `shard`, no package is written.

    Returns a `BuildResult` with the package's path, the job counts and the warnings.

    Raises `InputError` if the manifest, a file or an option is wrong. Raises `BuildError` if a
    compile, link or limit fails, the package cannot be written, or `check` finds it out of date.
    """
    from aotc.cache.settings import is_switched_on, open_store
    from aotc.cache.store import Store
    from aotc.pipeline.events import Progress
    from aotc.pipeline.package.stamp import check_stamp, has_stamp
    from aotc.toolchain.deps.inputs import Files

    if not cache and (remote_cache or shard):
        option = "--shard" if shard else "--remote-cache"
        raise InputError(option, "works through the cache, which is off", "Leave out --no-cache.")
    remote = None
    if cache and (url := remote_cache or os.environ.get("AOTC_REMOTE_CACHE")):
        read_only = remote_read_only or is_switched_on("AOTC_REMOTE_READ_ONLY")
        remote = RemoteCache(os.fspath(url), read_only, remote_timeout)
    traces = [only_traced] if isinstance(only_traced, str | os.PathLike) else only_traced
    request = Request(
        manifest=manifest_file(Path(manifest)),
        out=None if out is None else Path(out),
        kernels=_several(kernels),
        targets=_several(targets),
        mode="plan" if plan else "check" if check else "build",
        keep_going=keep_going,
        limits=JobLimits(jobs, timeout, memory_limit),
        remote=remote,
        scheduler=scheduler or os.environ.get("AOTC_SCHEDULER"),
        shard=None if shard is None else Shard.parse(shard),
        traces=tuple(Path(os.path.abspath(path)) for path in traces),
        drop_losers=drop_losers,
    )
    store = open_store(cache_dir, cache_size) if cache else Store(None)
    files = Files(request.root)
    if not request.shard and (result := check_stamp(store, request, files)):
        return result
    from aotc.pipeline.execute.spawning import Spawner

    with Spawner() as spawner:
        if not (plan or request.scheduler or has_stamp(store, request, files)):
            spawner.start_ahead()  # there is probably something to compile
        from aotc.pipeline.build import run_build

        return run_build(request, store, files, progress or Progress(), spawner)


@scratch_space()
def inspect(
    path: StrPath = DEFAULT_MANIFEST,
    *,
    kernels: Sequence[str] = (),
    targets: Sequence[str] = (),
    gpu: str | None = None,
    driver: str | None = None,
    block: int | None = None,
    shared: int | None = None,
    sort: str | None = None,
    reverse: bool = False,
    top: int | None = None,
    jobs: int = 1,
) -> Report:
    """Report the arguments, resource use, occupancy, sizes and GPU coverage of compiled kernels.

    `path` is a package or its manifest, or a fatbin, cubin, PTX file, object, library, executable
    or wheel. The keywords are the options of `aotc inspect`, with `shared` in bytes.

    Returns a `Report`. Raises `InputError` if the file is missing, damaged or has no CUDA code, or
    if an option is invalid or matches no kernel or target.
    """
    from aotc.report.gpus import parse_driver, parse_gpu
    from aotc.report.inspection import read_report
    from aotc.report.selection import Query

    query = Query(
        kernels=_several(kernels),
        targets=_several(targets),
        gpu=None if gpu is None else parse_gpu(str(gpu)),
        driver=None if driver is None else parse_driver(str(driver)),
        block=block,
        shared=shared,
        sort=sort,
        reverse=reverse,
        top=top,
    )
    return read_report(locate(path), query, jobs)


@scratch_space()
def diff(
    old: StrPath,
    new: StrPath,
    *,
    fail_on: Sequence[str] = (),
    kernels: Sequence[str] = (),
    targets: Sequence[str] = (),
) -> Diff:
    """Compare the kernels of two builds, as `aotc diff` does.

    `old` and `new` are anything that `inspect` reads, or a report saved as JSON. `fail_on` lists
    the checks that count as regressions, such as "registers", "size=5%" or "interface". `kernels`
    and `targets` narrow the comparison.

    Returns a `Diff`. A regression raises nothing: it is counted in `Diff.regressions`. Raises
    `InputError` if a side cannot be read, an option is invalid, or the two cannot be compared.
    """
    from aotc.report.diff import compare, parse_checks
    from aotc.report.snapshot import take_snapshot

    checks = parse_checks(_several(fail_on))
    old, new = locate(old), locate(new)
    after = take_snapshot(new)
    before = take_snapshot(old, after.params)
    return compare(before, after, checks, _several(kernels), _several(targets))


def render(
    kernel: str,
    params: Mapping[str, object] | None = None,
    *,
    manifest: StrPath = DEFAULT_MANIFEST,
) -> tuple[str, str]:
    """Render the CUDA source of one variant of a kernel, without compiling it.

    `kernel` names a kernel or module of `manifest`. The first variant that matches `params` is
    rendered; for omitted params, the manifest's defaults are preferred.

    Returns the variant's name and its source. Raises `InputError` if the manifest or the template
    is wrong, or no such kernel or variant exists.
    """
    from aotc.manifest.render import Renderer
    from aotc.manifest.variants import expand, pick
    from aotc.pipeline.plan.jit_functions import load_with_variants
    from aotc.pipeline.plan.units import select_kernels

    loaded = load_with_variants(Path(manifest))
    (chosen,) = select_kernels(loaded, [kernel])
    variant = pick(expand(chosen), params or {})
    return variant.name, Renderer(loaded).render(variant).text


def _several(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def locate(place: StrPath) -> Path:
    """Resolve a path given to `inspect` or `diff` to a file or a package's folder.

    `place` is a file, a package, a manifest, or a folder that holds a manifest or one package.
    Raises `InputError` if it does not exist, or does not lead to exactly one built package.
    """
    path = Path(place)
    if is_package(path):
        return path
    if path.suffix == ".toml" or os.path.isfile(path / DEFAULT_MANIFEST):
        from aotc.manifest.load import load_manifest

        manifest = load_manifest(path)
        package = package_folder(manifest.root / manifest.out, manifest.name)
        if not is_package(package):
            raise InputError(shown(package), "has not been built", "Run `aotc build`.")
        return package
    if not os.path.exists(path):
        raise InputError(shown(path), "there is no such file or folder", "Check the path.")
    if not path.is_dir():
        return path
    inside = sorted(child.name for child in path.glob("[!.]*") if is_package(child))
    if len(inside) == 1:
        return path / inside[0]
    if inside:
        raise InputError(shown(path), "holds several packages", f"Name one: {', '.join(inside)}.")
    remedy = "Pass a package's folder, its manifest, or one binary."
    raise InputError(shown(path), "is not a package that aotc built", remedy)
