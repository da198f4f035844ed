"""Describing a manifest's Triton functions: from the cache, or by importing them in a process."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Self

from aotc.cache.identity import toolchain_identity
from aotc.cache.settings import open_store
from aotc.cache.store import Store, key_of
from aotc.errors import BuildError
from aotc.manifest.files import manifest_file
from aotc.manifest.jit_function import JitFunction, Lookup
from aotc.manifest.load import load_manifest
from aotc.manifest.model import Manifest
from aotc.pipeline.events import Message
from aotc.toolchain.deps.inputs import Files
from aotc.toolchain.deps.staleness import StaleInput
from aotc.toolchain.job import CompileFailure

if TYPE_CHECKING:
    from aotc.toolchain.triton.client import Importers


def load_with_variants(path: Path) -> Manifest:
    """`load_manifest`, for a command that needs the variants of Triton kernels too."""
    root = manifest_file(path).absolute().parent
    with JitFunctions(open_store(), Files(root), root) as functions:
        return load_manifest(path, functions.describe)


class JitFunctions:
    """Use it as a context manager, which ends its processes. `inputs` has all that they read."""

    def __init__(self, store: Store, files: Files, root: Path) -> None:
        self._store, self._files, self._root = store, files, root
        self._importers: Importers | None = None
        self.inputs: dict[str, str | None] = {}
        self.stale: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._importers:
            self._importers.close()

    def describe(self, lookup: Lookup) -> JitFunction:
        """Raises BuildError if the source cannot be imported, or has no such function."""
        import msgspec  # only a manifest with Triton needs these

        from aotc.toolchain.triton.client import Importers

        key = key_of("jit function", toolchain_identity(), lookup)
        if entry := self._store.find_shared([key], self._files)[key]:
            self.inputs |= entry.inputs
            return msgspec.json.decode(entry.payload, type=JitFunction)
        self._store.create()  # first, or the import could take the new folder for an edit
        self._importers = self._importers or Importers(self._root)
        try:
            importer = self._importers.of(lookup)
            function = importer.describe(lookup)
        except CompileFailure as failure:
            fault = failure.diagnostics[0]
            text = "\n".join([fault.message, *fault.detail])
            message = Message("error", fault.file or lookup.source, fault.line, text)
            _, place, text = message.located(self._root)
            raise BuildError(place, text, fault.remedy) from None
        try:
            inputs = importer.inputs()
        except StaleInput as stale:
            self.stale.add(str(stale))
        else:
            self.inputs |= inputs
            self._store.put(key, inputs, msgspec.json.encode(function), shared=True)
        return function
