"""What was built, as code generation needs it."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aotc.binary.ctype import Argument, Variable
from aotc.codegen.lowering import KernelInterface
from aotc.layout import content_name
from aotc.manifest import Value
from aotc.manifest.model import Options
from aotc.manifest.variants import Variant
from aotc.runtime.platforms import code_of, library_suffix
from aotc.runtime.targets import CPU
from aotc.toolchain.job import Entry, Source


def prototype(arguments: Sequence[Argument]) -> str:
    """A C parameter list, as in `(float a, const float* x)`."""
    return f"({', '.join(f'{a.spelling} {a.name}'.strip() for a in arguments)})"


@dataclass(frozen=True, eq=False)
class Binary:
    """A file of the package that holds code."""

    stem: str
    kind: str
    data: bytes = field(repr=False)
    targets: tuple[str, ...]

    @functools.cached_property
    def file(self) -> str:
        suffix = {"fatbin": ".fatbin", "host": library_suffix()}.get(self.kind, ".bin")
        return content_name(self.stem, self.data, suffix) if self.data else ""

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def checked_sha256(self) -> str:
        """The hash that the runtime checks. For a library, it is of the code and data alone."""
        is_library = self.file.endswith(library_suffix())
        return hashlib.sha256(code_of(self.data)).hexdigest() if is_library else self.sha256


@dataclass(frozen=True, eq=False)
class Fatbin(Binary):
    """A unit's code. If cpu is its only target, `data` is empty and no fatbin is written."""

    source: Source
    variables: tuple[Variable, ...]
    pieces: tuple[Binary, ...]  # if it is relocatable, the inputs of a link at run time
    undefined: tuple[str, ...]  # the symbols that only that link can resolve
    library: Binary | None = None  # for the cpu target
    sources: Mapping[str, Source] = field(default_factory=dict)  # of each variable, by its name

    @property
    def files(self) -> list[Binary]:
        return [part for part in (self, *self.pieces, self.library) if part and part.data]


@dataclass(frozen=True)
class Copies:
    """The copies of a variable whose source is in several fatbins."""

    holders: tuple[Variant, ...] = ()  # one variant for each of those fatbins
    is_written: bool = False  # by a kernel of this fatbin


@dataclass(frozen=True)
class BuiltSetup:
    """Its library is no part of the fatbin: variants with other host code may share that."""

    function: str
    library: Binary
    number: int  # in the library
    parameters: tuple[Argument, ...]  # the kernel's, which it makes
    source_hash: str  # of the text, headers and defines that its host code comes from


@dataclass(frozen=True, eq=False)
class BuiltVariant:
    variant: Variant
    entry: str
    options: Options
    fatbin: Fatbin
    arguments: tuple[Argument, ...]  # a call's
    by_target: Mapping[str, Entry]  # for GPUs
    on_cpu: Entry | None = None
    setup: BuiltSetup | None = None
    code: Mapping[str, str] = field(default_factory=dict)  # if it is tuned, a hash by target
    # Other hashes that a stored result may have for the same code, each mapped to one in `code`.
    earlier_code: Mapping[str, str] = field(default_factory=dict)
    targets_without_wait: tuple[str, ...] = ()  # it is `dependent`, but their code never waits
    needs_shared: bool = False  # it uses `extern __shared__`, and the manifest gives no size
    # If it is tuned: each pointer that it writes through, by its argument's position and offset.
    writes: tuple[tuple[int, int], ...] = ()
    writes_anywhere: bool = False  # the origin of some store's address is unknown
    reads_variables: bool = False
    writes_indirectly: bool = False  # through a pointer that a variable holds, or in unseen code
    has_effect: bool = False  # it uses state that some kernel writes
    # Each variable in global memory that it uses, and whether it may write it.
    accesses: Mapping[tuple[Source, str], bool] = field(default_factory=dict)
    copies: Mapping[str, Copies] = field(default_factory=dict)  # by a variable's name
    constants: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)  # by target

    def fixed(self, option: str) -> Any:
        """`Variant.fixed`, using the constants. Also None if the value differs between targets."""
        values = {
            self.variant.fixed(option, constants) for constants in self.constants.values() or [{}]
        }
        return values.pop() if len(values) == 1 else None

    @property
    def files(self) -> list[Binary]:
        return [*self.fatbin.files, *([self.setup.library] if self.setup else [])]

    @property
    def writes_variables(self) -> bool:
        return self.writes_indirectly or any(self.accesses.values())

    @property
    def entries(self) -> dict[str, Entry]:
        return {**self.by_target, **({CPU: self.on_cpu} if self.on_cpu else {})}

    @property
    def symbol(self) -> str:
        return next(iter(self.entries.values())).function.symbol

    @property
    def required_block(self) -> tuple[int, int, int] | None:
        """The block that every target demands, if there is one."""
        blocks = {entry.function.required_block for entry in self.entries.values()}
        return blocks.pop() if len(blocks) == 1 else None

    @property
    def blocks_are_clusters(self) -> bool:
        return any(entry.function.blocks_are_clusters for entry in self.by_target.values())


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedVariant(BuiltVariant):
    """A variant that a package exports. Those of a kernel with one signature share `interface`."""

    interface: KernelInterface


# Each argument's name, and if it is a pointer, the types of array that it takes. The pointers in
# structs follow, by names such as "p.x".
Outline = tuple[tuple[str, tuple[str, ...] | None], ...]


@dataclass(frozen=True)
class PrunedVariant:
    """A pruned variant stays in the kernel's table, so that no call selects another instead."""

    variant: Variant
    reason: str  # UNTRACED or SLOWER
    signature: Mapping[str, Value] | tuple[int, Outline]  # a built twin's params, or its outline


@dataclass(frozen=True)
class Pruning:
    """What traces and tuning results add to a package, or take from it."""

    pruned: Mapping[str, Sequence[PrunedVariant]] = field(default_factory=dict)  # by kernel
    pruned_whole: Sequence[str] = ()  # kernels and modules
    results: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)  # by kernel
