"""C++ types, reduced to what decides how Python passes them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scalar:
    dtype: str  # its name, as in runtime/arrays/dtypes.py
    size: int


@dataclass(frozen=True)
class Enum:
    name: str
    size: int
    members: tuple[tuple[str, int], ...]
    signed: bool | None = None  # known only for a parameter


@dataclass(frozen=True)
class Array:
    """A C array, or a vector type such as `float4`."""

    element: CType
    count: int
    alignment: int = 1  # of a vector type

    @property
    def size(self) -> int:
        return self.element.size * self.count

    @property
    def is_vector(self) -> bool:
        """`char1` and `char3` are aligned as C's arrays are, so those count too."""
        is_of_bytes = self.element.size == 1 and self.count in (1, 3)
        return isinstance(self.element, Scalar) and (self.alignment > 1 or is_of_bytes)


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    type: CType
    aliases: tuple[str, ...] = ()  # its other names in a union


@dataclass(frozen=True)
class Struct:
    """Compared by `digest` rather than `fields`, which would revisit a type at each use."""

    name: str
    size: int
    fields: tuple[Field, ...] = field(compare=False, repr=False)
    is_complex: bool = False  # a complex class laid out unlike `std::complex`, such as Thrust's
    digest: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", digest_of(self.name, self.size, self.fields))


@dataclass(frozen=True)
class Opaque:
    """A union of unlike members, a struct with bit-fields, or anything else that is only bytes."""

    name: str
    size: int
    digest: str = ""  # so that two layouts can be told apart


@dataclass(frozen=True)
class Accessor:
    """The layout of a PyTorch accessor after its pointer: sizes, strides, and maybe the rank."""

    index: Scalar
    rank: int
    stores_rank: bool


@dataclass(frozen=True)
class Pointer:
    """Pointers nested in `item` have no `item` themselves, so a linked list's type is finite."""

    item: CType | None = None
    element: str | None = None  # the one scalar type that the item is made of, if there is one
    is_record: bool = False
    any_sign: bool = False
    const: bool = False
    alignment: int = 1  # above 1 only if the item needs more alignment than its scalars
    size: int = 8
    accessor: Accessor | None = None
    # Set from the manifest: the element type of the arrays it accepts, or only the element size.
    declared: Scalar | None = None
    element_size: int = 0
    # A CUtensorMap that `maps` describes. Digests were released without it, and `size` tells too.
    is_map: bool = field(default=False, repr=False)

    @property
    def item_size(self) -> int:
        """0 for void and for an incomplete type."""
        return self.item.size if self.item else 0


CType = Scalar | Enum | Array | Struct | Opaque | Pointer


def padding_of(kind: CType) -> bytes:
    """For each byte of a type, 1 if no value is held in it. Any byte of a union may be unused."""
    match kind:
        case Struct():
            is_padding = bytearray(b"\1" * kind.size)
            for each in kind.fields:
                if not isinstance(each.type, Struct) or each.type.fields:
                    is_padding[each.offset : each.offset + each.type.size] = padding_of(each.type)
            return bytes(is_padding)
        case Array():
            return padding_of(kind.element) * kind.count
        case Opaque():
            return b"\1" * kind.size
    return bytes(kind.size)


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Argument:
    name: str  # empty if the source gives none
    type: CType
    spelling: str = field(compare=False)
    is_size: bool = False  # a size of an output, which a call gives and the kernel does not take


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: str
    type: CType


@dataclass(frozen=True)
class Interface:
    """What a compiled unit offers: each entry's arguments, and its variables."""

    signatures: tuple[tuple[Argument, ...], ...]
    variables: tuple[Variable, ...]
    const_variables: tuple[str, ...] = ()  # by symbol
    setups: tuple[tuple[Argument, ...], ...] = ()  # the arguments of a call, for each setup
