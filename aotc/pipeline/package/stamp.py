"""The stamp: what a finished build read and wrote. If none of it changed, a build is a no-op.

Checking it needs no template engine, compiler or worker, so this module imports none of them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aotc.cache.identity import code_identity
from aotc.cache.store import Store, key_of
from aotc.layout import stale_files
from aotc.pipeline.events import BuildResult, Message
from aotc.pipeline.request import Request
from aotc.toolchain.deps.inputs import Files, Inputs
from aotc.toolchain.nvidia.installation import find_toolkit


class Stamp(NamedTuple):
    name: str
    out: str  # as the manifest gives it
    outputs: Mapping[str, str]  # each file's hash
    variants: int
    jobs: int
    pruned: int
    warnings: Sequence[Message]


def write_stamp(store: Store, request: Request, inputs: Inputs, stamp: Stamp) -> None:
    store.put(_key(request), inputs, json.dumps(stamp).encode())


def check_stamp(store: Store, request: Request, files: Files) -> BuildResult | None:
    """The result of the build, if the package is already what it would write."""
    entry = store.find(_key(request), files)
    if entry is None:
        return None
    stamp = Stamp(*json.loads(entry.payload))
    package = request.package(stamp.out, stamp.name)
    if not Files(package).are_current(stamp.outputs) or _has_leftovers(package, stamp):
        return None
    return BuildResult(
        package=package,
        root=request.root,
        variants=stamp.variants,
        compiled=0,
        cached=stamp.jobs,
        partial=request.is_partial,
        warnings=[Message(*fields) for fields in stamp.warnings],
        pruned=stamp.pruned,
    )


def has_stamp(store: Store, request: Request, files: Files) -> bool:
    """Whether these inputs were built before, even if their package is gone."""
    return store.find(_key(request), files) is not None


def _has_leftovers(package: Path, stamp: Stamp) -> bool:
    """Whether stale files or staging folders remain, as after a build that was killed."""
    beside = package.parent.glob(f".{package.name}.aotc-*")
    return bool(stale_files(package, stamp.outputs)) or any(beside)


def _key(request: Request) -> str:
    manifest = Files(request.root).state(request.manifest.name)
    selection = request.manifest.name, request.kernels, request.targets
    pruning = [str(path) for path in request.traces], request.drop_losers
    identities = code_identity("."), find_toolkit().identity
    return key_of("stamp", *identities, manifest, selection, pruning)
