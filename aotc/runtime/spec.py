"""`KernelSpec`: all that a generated module tells the runtime about its kernel."""

from __future__ import annotations

from .args.structs import Array, Layout
from .contract import dataclass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .args import CType
    from .args.signature import Signature
    from .config import Dim3
    from .contract import Contract, Slot

    # A `setup`: its name; the path, size and SHA-256 of its library; its number in that library;
    # and the size of each parameter that it makes.
    SetupSpec = tuple[str, tuple[str, int, str], int, tuple[int, ...]]

# Why the build left a variant out.
UNTRACED, SLOWER = "untraced", "slower"

# Why the tuner disqualified a candidate.
WRONG_RESULT, CANNOT_RUN = "wrong result", "cannot run"


def variant_name(kernel: str, params: Mapping[str, object]) -> str:
    """The name that users see, such as `axpy[T=float, BLOCK=256]`."""
    settings = ", ".join(f"{name}={value}" for name, value in params.items())
    return f"{kernel}[{settings}]" if settings else kernel


def variant_id(kernel: str, params: Mapping[str, object]) -> str:
    """A hash of only the kernel's name and params, so it is stable across edits and rebuilds."""
    import hashlib
    import json

    identity = json.dumps([kernel, dict(params)], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


@dataclass
class SignatureSpec:
    """One list of arguments, its contract, and the generated class of the variants that take it."""

    signature: Signature
    contract: Contract
    variant_class: type

    def __post_init__(self) -> None:
        # By position, the type of each slot that is an argument or a field.
        self.types = [self._type_of(slot) for slot in self.contract.slots if slot.is_passed]

    def _type_of(self, slot: Slot) -> CType:
        kind = self.signature[slot.argument].type
        for index in slot.fields:
            assert isinstance(kind, (Array, Layout))
            kind = kind.element if isinstance(kind, Array) else kind.fields[index].type
        return kind

    def packed_offset(self, position: int) -> int:
        """Where a slot's bytes are among the packed arguments."""
        slot = self.contract.slots[position]
        return self.signature.offsets[slot.argument] + slot.offset


@dataclass
class VariableSpec:
    """A `__constant__` or `__device__` variable.

    If its source is in several images, `copies` has a kernel's name and a variant's params for each
    of them, and `is_written` marks the one whose kernels may write it.
    """

    symbol: str
    type: CType
    copies: Sequence[tuple[str, Mapping[str, Any]]] = ()
    is_written: bool = False


@dataclass
class FileSpec:
    """A binary in the package. Only link inputs set `kind` and `targets` (space-separated)."""

    path: str
    size: int
    sha256: str
    kind: str = ""
    targets: str = ""


@dataclass
class ImageSpec:
    """The code of the variants that were compiled together.

    The first four fields describe the fatbin, which has no path if there is no GPU target. A
    relocatable image has `link_inputs`, and may leave symbols `undefined` until it is linked.
    """

    path: str
    size: int
    sha256: str
    targets: str
    cpu_library: FileSpec | None = None
    variables: Mapping[str, VariableSpec] | None = None
    link_inputs: Sequence[FileSpec] = ()
    undefined: Sequence[str] = ()


@dataclass
class ImageTable:
    """A kernel's images, as `rows` of the ImageSpec fields that `columns` names.

    Python loads a row as one constant, so thousands of images add little to an import.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def __getitem__(self, index: int) -> ImageSpec:
        return ImageSpec(**dict(zip(self.columns, self.rows[index], strict=True)))


class VariantSpec:
    """One variant, identified by the `values` of its params.

    `signature` and `image` index the kernel's `signatures` and `images`. A variant that the build
    left out has the reason in `pruned`, and no code. It stays listed so that a call never silently
    gets a different one. With `needs_shared`, each call must give the dynamic shared memory size.
    For a tuned variant, `writes` has the (argument position, byte offset) of each pointer that it
    writes through. `constants` maps space-separated targets to their constants' values.
    `writes_variables` says that it may write a variable, or through a pointer that one holds.
    `has_effect` says that it does so, or that it may read what another kernel so writes.
    `parameters` is keyed as `constants` is, and is set if the kernel takes more than the call's
    arguments: see launch/parameters.py.
    """

    # Not a dataclass, since a kernel may make thousands of these while it is imported.
    __slots__ = (
        "blocks_are_clusters", "constants", "has_effect", "image", "needs_shared", "parameters",
        "pruned", "required_block", "setup", "signature", "symbol", "values", "writes",
        "writes_anywhere", "writes_variables",
    )  # fmt: skip

    def __init__(
        self,
        values: tuple[Any, ...],
        *,
        signature: int,
        image: int = 0,
        symbol: str = "",
        required_block: Dim3 | None = None,
        blocks_are_clusters: bool = False,
        needs_shared: bool = False,
        writes: tuple[tuple[int, int], ...] = (),
        writes_anywhere: bool = False,
        has_effect: bool = False,
        writes_variables: bool = False,
        constants: Mapping[str, Mapping[str, Any]] | None = None,
        parameters: Mapping[str, Sequence[tuple[str, int, int, int]]] | None = None,
        setup: SetupSpec | None = None,
        pruned: str = "",
    ) -> None:
        self.values = values
        self.signature = signature
        self.image = image
        self.symbol = symbol
        self.required_block = required_block
        self.blocks_are_clusters = blocks_are_clusters
        self.needs_shared = needs_shared
        self.writes = writes
        self.writes_anywhere = writes_anywhere
        self.has_effect = has_effect
        self.writes_variables = writes_variables
        self.constants = constants
        self.parameters = parameters
        self.setup = setup
        self.pruned = pruned


@dataclass
class TimingSpec:
    """The tuner's result for the variant with these `values`: a time, or else a `fault`."""

    device: str
    bucket: tuple[Any, ...]
    values: tuple[Any, ...]
    target: str
    microseconds: float = 0.0
    fault: str = ""


@dataclass
class KernelSpec:
    """A kernel. `variants` follows the order of the params' values in the manifest."""

    name: str
    params: Sequence[str]
    defaults: Mapping[str, Any]
    tune: Sequence[str]
    tune_key: Sequence[str]
    signatures: Sequence[SignatureSpec]
    images: ImageTable
    variants: Sequence[VariantSpec]
    timings: Sequence[TimingSpec] = ()
