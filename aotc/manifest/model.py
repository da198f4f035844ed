"""A manifest, once it has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from aotc.manifest import Value
from aotc.manifest.contract import ContractKeys
from aotc.manifest.expressions import Formula
from aotc.manifest.keys import Key
from aotc.manifest.limits import Limits
from aotc.manifest.triton import TritonTable

# The values of `Options.compiler` that a source's suffix chooses.
PTX, TRITON = "ptx", "triton"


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
    compiler: str = "nvrtc"
    std_headers: bool = True
    link: tuple[str, ...] = ()
    lto: bool = False
    relocatable: bool = False

    @property
    def is_cpp(self) -> bool:
        return self.compiler not in (PTX, TRITON)

    @property
    def is_linked(self) -> bool:
        """Whether the code is compiled as relocatable, and then linked."""
        return bool(self.link) or self.lto or self.relocatable


@dataclass(frozen=True)
class Targets:
    names: tuple[str, ...]
    key: Key


@dataclass(frozen=True)
class Emulated:
    """The GPU that the cpu target plays."""

    target: str
    key: Key


@dataclass(frozen=True)
class KernelTable:
    """A table under `kernels` or under `modules`."""

    name: str
    key: Key
    source: str
    entry: str  # empty for a module, which exports every kernel of its source
    setup: str  # the host function that makes the launch, if there is one
    doc: str
    options: Options
    limits: Limits
    suppress: tuple[str, ...]
    targets: Targets | None
    emulate: Emulated | None
    params: Mapping[str, tuple[Value, ...]]
    where: Formula | None
    defaults: Mapping[str, Value]
    tune: tuple[str, ...]
    tune_key: tuple[Formula, ...]
    sizes: Mapping[str, tuple[Formula, ...]]  # by option: grid, block, shared, cluster
    cooperative: bool
    dependent: bool
    strided: tuple[str, ...]
    contract: ContractKeys
    signature: Mapping[str, str]  # if its source has no C++ types, a template of each
    triton: TritonTable | None
    can_be_planned: bool  # false if `source` or a key that decides the variants has an error

    @property
    def is_module(self) -> bool:
        return self.key.path[0] == "modules"

    @property
    def formulas(self) -> list[Formula]:
        """Every expression that a call evaluates."""
        sizes = (part for parts in self.sizes.values() for part in parts)
        return [*self.contract.formulas, *self.contract.select.values(), *sizes, *self.tune_key]

    def own_or_inherited(self, *path: str) -> Key:
        """The kernel's key for an option if it sets one, and otherwise the key in [options]."""
        key = replace(self.key, path=(*self.key.path, *path))
        return key if key.exists() else replace(key, path=("options", *path))


@dataclass(frozen=True)
class Manifest:
    root: Path
    file: str
    data: bytes = field(repr=False)
    key: Key
    name: str
    out: str
    compress: str | None
    limits: Limits
    targets: Targets | None
    kernels: Mapping[str, KernelTable]  # and modules
    options_files: Mapping[str, bytes] = field(repr=False)  # the options files that `flags` names
