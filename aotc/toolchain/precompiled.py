"""Parsing the headers that many sources open with once, and not once for each.

NVRTC can save its state after a source's opening, and start other compiles in the same process from
it. It then says nothing of those headers: it does not list them, repeat their warnings or see that
one was edited. All that is kept here, from the compile that made the file. So a result is the same
with a precompiled header or without, and on any doubt the source is compiled without.
"""

from __future__ import annotations

import functools
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

from aotc.toolchain.deps.includes import find_inputs
from aotc.toolchain.deps.inputs import Files, Inputs
from aotc.toolchain.deps.path_map import PathMap
from aotc.toolchain.deps.staleness import StaleInput, Start
from aotc.toolchain.flags import include_dirs_of
from aotc.toolchain.job import Output, Unit
from aotc.toolchain.nvidia.log import NAME_MAP
from aotc.toolchain.nvidia.nvrtc import (
    Compilation,
    compile_and_trace,
    reserve_for_precompiled_headers,
)
from aotc.toolchain.opening import opening_of
from aotc.toolchain.platforms import HAS_PROC
from aotc.toolchain.reflect.preprocessed import without_names

# CUB's headers take 0.3 GB, and CUTLASS's 0.8. The heap's unused part takes no memory.
_HEAP_SIZE = 2 << 30
_MIN_FREE_DISK = 2 * _HEAP_SIZE

_OPENING = "__aotc_opening.cu"
# Instantiating early would change the order of the functions, and so the package's bytes.
_FLAGS = ("--instantiate-templates-in-pch=false",)
_CREATED = re.compile(r'(?m)^".*": creating precompiled header file ".*"\n')
_LINE_MARKER = re.compile(r"(?m)^#line .*")
_HARMLESS = r"\s*(?:once|p(?:ush|op)_macro|(?:nv_)?diag|GCC (?:diagnostic|system_header))"
_HARMLESS_PRAGMA = re.compile(
    rf'#\s*pragma{_HARMLESS}.*|_Pragma\s*\(\s*"{_HARMLESS}(?:\\.|[^"])*"\s*\)'
)
_USED = re.compile(r'(?m)^".*": using precompiled header file ".*"\n')


@functools.lru_cache(maxsize=1)
def precompiler_for(shared_opening: str) -> Precompiler:
    """The same one until `shared_opening` changes, since each holds files of hundreds of MB."""
    return Precompiler()


class Precompiler:
    """The precompiled headers for jobs of one opening: one for each set of flags that they try."""

    def __init__(self) -> None:
        self._headers: dict[Hashable, _Header | None] = {}  # None if it cannot be precompiled
        self._seen: set[Hashable] = set()

    def compile(self, unit: Unit, paths: PathMap, compilation: Compilation) -> Output:
        """`compile_and_trace`, from a precompiled header if there can be one."""
        opening = _opening_of(compilation)
        # The flags name folders by descriptors, so they alone do not tell which headers are read.
        key = os.getcwd(), *include_dirs_of(unit.options), repr(opening)
        if self._is_due(key):
            self._headers[key] = _precompile(unit, paths, opening)
        self._seen.add(key)
        header = self._headers.get(key)
        output = header.compile(compilation) if header else None
        if header and not output:
            self._headers[key] = None
        return output if output and output.succeeded else compile_and_trace(compilation)

    def _is_due(self, key: Hashable) -> bool:
        if key in self._headers:
            header = self._headers[key]
            return header is not None and not Files(Path.cwd()).are_current(header.inputs)
        # The first flags are every job's. Those of a retry may be one source's, until they recur.
        is_first = not self._seen
        return is_first or key in self._seen


def _opening_of(compilation: Compilation) -> Compilation:
    name = posixpath.join(posixpath.dirname(compilation.name), _OPENING)
    text = opening_of(compilation.text) + ";\n"  # the state is saved at the first token
    return replace(
        compilation, name=name, text=text, names=(), makes="code and text"
    ).stopping_at_ptx()


class _Header:
    """A precompiled header's file, and what the compile that made it said and read."""

    def __init__(self, folder: tempfile.TemporaryDirectory[str], made: Output, inputs: Inputs):
        self.inputs = inputs
        self._log = _CREATED.split(made.log)[0]
        self._listing = made.headers.removesuffix(f"{NAME_MAP}\n")
        self._preprocessed = without_names(made.preprocessed)
        self._folder, self._path = folder, _file_in(folder)
        if HAS_PROC:  # a file without a name goes with its process, even if that is killed
            self._descriptor = os.open(self._path, os.O_RDONLY)
            self._path = f"/proc/self/fd/{self._descriptor}"
            folder.cleanup()

    def __del__(self) -> None:
        if HAS_PROC:
            os.close(self._descriptor)

    def compile(self, compilation: Compilation) -> Output | None:
        """None if the output might differ from that of a plain compile."""
        as_made = replace(compilation, makes="code and text")  # the flags must be the same
        output = compile_and_trace(as_made.with_flags(*_FLAGS, f"--use-pch={self._path}"))
        log, uses = _USED.subn("", output.log)
        if uses != 1 or any(_OPENING in text for text in (self._log, log, output.ptx)):
            return None
        text = _without_look_ahead(output.preprocessed)
        return replace(
            output,
            log=self._log + log,
            headers=self._listing + output.headers,
            preprocessed=text and self._preprocessed + text,
        )


def _precompile(unit: Unit, paths: PathMap, opening: Compilation) -> _Header | None:
    _reserve_heap()
    start = Start([os.path.dirname(unit.source), *include_dirs_of(unit.options)])
    try:
        if shutil.disk_usage(tempfile.gettempdir()).free < _MIN_FREE_DISK:
            return None
        folder = tempfile.TemporaryDirectory(prefix="aotc-")
    except OSError:
        return None
    made = compile_and_trace(opening.with_flags(*_FLAGS, f"--create-pch={_file_in(folder)}"))
    if made.succeeded and _CREATED.search(made.log) and _can_be_resumed(made.preprocessed):
        try:
            listing = paths.portable(made.headers)
            return _Header(folder, made, find_inputs(unit, [listing], start))
        except StaleInput:
            pass
    folder.cleanup()
    return None


def _can_be_resumed(preprocessed: bytes) -> bool:
    """Whether the state after an opening, of which this is the text, can serve any source."""
    code = _LINE_MARKER.sub("", preprocessed.decode(errors="replace").rpartition(";")[0])
    if not code or _OPENING in code:  # which __BASE_FILE__ would give
        return False
    # A pragma waits for the token after it, and NVRTC 13.5 does not save one that still waits.
    for line in reversed(code.splitlines()):
        rest = _HARMLESS_PRAGMA.sub("", line)
        if rest.strip():
            return "pragma" not in rest.lower()
    return True


def _without_look_ahead(preprocessed: bytes) -> bytes:
    """NVRTC first reads a source as far as its first token, and writes that part of it twice."""
    first_marker = preprocessed[: preprocessed.find(b"\n") + 1]
    return preprocessed[max(0, preprocessed.find(first_marker, 1)) :]


def _file_in(folder: tempfile.TemporaryDirectory[str]) -> str:
    return os.path.join(folder.name, "opening.pch")


@functools.cache
def _reserve_heap() -> None:
    reserve_for_precompiled_headers(_HEAP_SIZE)
