"""C++ types, reduced to what decides how Python passes them."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scalar:
    dtype: str  # by NumPy's name, or "bfloat16", "float8_e4m3fn" and the like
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


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    type: CType


@dataclass(frozen=True)
class Struct:
    name: str
    size: int
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Opaque:
    """A union, a struct with bit-fields, or anything else that is only its bytes."""

    name: str
    size: int
    layout: str = ""  # so that two layouts can be told apart


@dataclass(frozen=True)
class Pointer:
    """The item that it points to is summed up, which keeps a linked list's type finite."""

    element: str | None  # the one scalar type that the item is made of, if there is one
    item_size: int  # 0 for void and for an incomplete type
    is_record: bool
    any_sign: bool
    const: bool
    alignment: int  # 1, unless the item needs more than its scalars do
    size: int = 8
    indirect: bool = False  # whether the item holds pointers that can be written through


CType = Scalar | Enum | Array | Struct | Opaque | Pointer


@dataclass(frozen=True)
class Argument:
    name: str  # empty if the source gives none
    type: CType
    spelling: str = field(compare=False)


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
