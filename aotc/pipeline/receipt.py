"""What a finished build read and wrote. While none of it has changed, there is nothing to do.

Checking that needs no template engine, compiler or worker, so this module imports none of them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from aotc.cache.identity import code_identity
from aotc.cache.store import Store, key_of
from aotc.layout import stale_files
from aotc.pipeline.events import BuildResult, Message
from aotc.pipeline.request import Request
from aotc.toolchain.inputs import Files, Inputs
from aotc.toolchain.installation import find_toolkit


@dataclass(frozen=True)
class Receipt:
    name: str
    out: str  # as the manifest gives it
    outputs: Mapping[str, str]  # each file's hash
    variants: int
    jobs: int
    warnings: Sequence[Message]
    pruned: int


def file_receipt(store: Store, request: Request, inputs: Inputs, receipt: Receipt) -> None:
    store.put(_key(request), inputs, json.dumps(receipt, default=vars).encode())


def redeem_receipt(store: Store, request: Request) -> BuildResult | None:
    """The result of the build, if the package is already what it would write."""
    entry = store.find(_key(request), Files(request.root))
    if entry is None:
        return None
    fields = json.loads(entry.payload)
    receipt = Receipt(
        **fields | {"warnings": [Message(**warning) for warning in fields["warnings"]]}
    )
    package = request.package(receipt.out, receipt.name)
    if not Files(package).are_current(receipt.outputs) or _has_leftovers(package, receipt):
        return None
    return BuildResult(
        package=package,
        root=request.root,
        variants=receipt.variants,
        compiled=0,
        cached=receipt.jobs,
        partial=request.is_partial,
        warnings=receipt.warnings,
        pruned=receipt.pruned,
    )


def _has_leftovers(package: Path, receipt: Receipt) -> bool:
    """As when a build was killed before it had cleaned up."""
    beside = package.parent.glob(f".{package.name}.aotc-*")
    return bool(stale_files(package, receipt.outputs)) or any(beside)


def _key(request: Request) -> str:
    manifest = Files(request.root).state(request.manifest.name)
    selection = request.manifest.name, request.kernels, request.targets
    pruning = [str(path) for path in request.traces], request.drop_losers
    identities = code_identity("."), find_toolkit().identity
    return key_of("receipt", *identities, manifest, selection, pruning)
