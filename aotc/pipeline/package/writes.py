"""Which of its pointers a tuned kernel writes through. The tuner must put that memory back."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from aotc.cache.identity import code_identity
from aotc.cache.store import Store, key_of
from aotc.codegen.model import BuiltVariant
from aotc.manifest.files import encode
from aotc.ptx.origins import Analysis, Slot, pointer_slots
from aotc.ptx.parser import ParseError, parse
from aotc.ptx.program import Program
from aotc.ptx.writes import written_by
from aotc.toolchain.deps.inputs import Files, digest

_START_OF_MODULE = re.compile(r"^(?=\.version )", re.MULTILINE)


class WriteFinder:
    """For one target's PTX. Its answers are cached, since reading that takes seconds a megabyte."""

    def __init__(self, ptx: str, store: Store) -> None:
        self._ptx, self._store = ptx, store
        self._key = key_of("writes", code_identity("ptx"), digest(encode(ptx)))

    def slots_of(self, built: BuiltVariant) -> list[Slot] | None:
        """None if some store may go anywhere."""
        pointers = pointer_slots(built.arguments)
        key = key_of(self._key, built.symbol, pointers)
        if entry := self._store.find(key, Files(Path())):
            known = json.loads(entry.payload)
            return None if known is None else [Slot(*pair) for pair in known]
        found = self._trace(built.symbol, pointers)
        self._store.put(key, {}, json.dumps(found).encode())
        return found

    def _trace(self, symbol: str, pointers: Sequence[Slot]) -> list[Slot] | None:
        program = self._program
        if program is None:
            return None
        writes = written_by(Analysis(program, program.kernel(symbol), pointers))
        return None if writes.untraced else sorted(writes.slots)

    @functools.cached_property
    def _program(self) -> Program | None:
        try:
            return Program([parse(text) for text in _START_OF_MODULE.split(self._ptx)[1:]])
        except ParseError:
            return None
