"""What aotc does, as functions. They never print or exit; a fault raises an `aotc.Error`.

Each imports what it needs when it is called, so that no command pays for another's libraries.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aotc.errors import InputError
from aotc.wording import shown

if TYPE_CHECKING:
    from aotc.manifest.model import Manifest
    from aotc.pipeline.events import BuildResult, Progress
    from aotc.report.inspection import Report

StrPath = str | os.PathLike[str]

DEFAULT_MANIFEST = "kernels.toml"


def build(
    manifest: StrPath = DEFAULT_MANIFEST,
    *,
    out: StrPath | None = None,
    jobs: int | None = None,
    kernels: Sequence[str] = (),
    targets: Sequence[str] = (),
    progress: Progress | None = None,
) -> BuildResult:
    """Build a manifest's package into `out`, with up to `jobs` compilers at once."""
    from aotc.manifest.load import load_manifest
    from aotc.pipeline.build import run_build
    from aotc.pipeline.events import Progress
    from aotc.pipeline.plan import make_plan
    from aotc.pipeline.workers import default_worker_count
    from aotc.toolchain.installation import find_toolkit
    from aotc.toolchain.nvrtc import supported_capabilities

    loaded = load_manifest(Path(manifest))
    supported, compiler = supported_capabilities(), find_toolkit().compiler
    plan = make_plan(loaded, supported, compiler, kernels=kernels, targets=targets)
    package = _package_folder(loaded, out)
    return run_build(plan, package, jobs or default_worker_count(), progress or Progress())


def inspect(path: StrPath = DEFAULT_MANIFEST) -> Report:
    """Read a package, given its folder, its manifest, or the folder that holds either."""
    from aotc.report.inspection import inspect_package

    return inspect_package(_find_package(Path(path)))


def render(
    kernel: str,
    params: Mapping[str, object] | None = None,
    *,
    manifest: StrPath = DEFAULT_MANIFEST,
) -> tuple[str, str]:
    """The name and CUDA source of the first variant that has `params`, or else the defaults."""
    from aotc.manifest.load import load_manifest
    from aotc.manifest.render import Renderer
    from aotc.manifest.variants import expand, pick
    from aotc.pipeline.plan import select_kernels

    loaded = load_manifest(Path(manifest))
    (chosen,) = select_kernels(loaded, [kernel])
    variant = pick(expand(chosen), params or {})
    return variant.name, Renderer(loaded).render(variant).text


def _package_folder(manifest: Manifest, out: StrPath | None) -> Path:
    folder = manifest.out if out is None else out
    return Path(os.path.abspath(folder)).joinpath(*manifest.name.split("."))


def _find_package(path: Path) -> Path:
    from aotc.manifest.load import load_manifest
    from aotc.report.record import is_package

    if is_package(path):
        return path
    if path.suffix == ".toml" or (path / DEFAULT_MANIFEST).is_file():
        package = _package_folder(load_manifest(path), None)
        if not is_package(package):
            raise InputError(shown(package), "has not been built", "Run `aotc build`.")
        return package
    if not path.exists():
        raise InputError(shown(path), "there is no such file or folder", "Check the path.")
    inside = sorted(child.name for child in path.glob("[!.]*") if is_package(child))
    if len(inside) == 1:
        return path / inside[0]
    if inside:
        raise InputError(shown(path), "holds several packages", f"Name one: {', '.join(inside)}.")
    raise InputError(
        shown(path), "is not a package that aotc built", "Pass a package's folder, or its manifest."
    )
