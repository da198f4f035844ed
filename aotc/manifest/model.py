"""A manifest, once it has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aotc.manifest.expressions import Expression
from aotc.manifest.keys import Key

Value = str | int | float | bool


@dataclass(frozen=True)
class Options:
    """How a source is compiled. Paths are relative to the manifest."""

    std: str = "c++17"
    include_dirs: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()
    fast_math: bool = False
    debug: bool = False
    lineinfo: bool = False
    verbose: bool = False
    max_registers: int | None = None
    threads_per_block: int | None = None
    opt_level: int | None = None


@dataclass(frozen=True)
class Targets:
    names: tuple[str, ...]
    key: Key


@dataclass(frozen=True)
class Kernel:
    name: str
    key: Key
    source: str
    entry: str
    doc: str
    options: Options
    targets: Targets | None
    params: Mapping[str, tuple[Value, ...]]
    where: Expression | None
    defaults: Mapping[str, Value]
    tune: tuple[str, ...]
    tune_key: tuple[Expression, ...]
    shape: Mapping[str, tuple[Expression, ...]]  # by option: grid, block, shared, cluster
    cooperative: bool
    strided: tuple[str, ...]


@dataclass(frozen=True)
class Manifest:
    root: Path
    file: str
    data: bytes = field(repr=False)
    key: Key
    name: str
    out: str
    compress: str | None
    targets: Targets | None
    kernels: Mapping[str, Kernel]
