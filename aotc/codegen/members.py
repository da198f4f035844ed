"""Finding an argument, or a field of one, by the manifest's name for it: "x" or "p.x"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aotc.binary.ctype import Argument, Array, CType, Enum, Pointer, Scalar, Struct
from aotc.codegen.names import argument_names, argument_positions, field_names
from aotc.runtime.args.structs import VECTOR_MEMBERS

# The tensor map types of cuda.h, and the stand-in that CUTLASS declares under NVRTC.
_TENSOR_MAPS = ("CUtensorMap_st", "CUtensorMap", "TmaDescriptor")


@dataclass(frozen=True)
class Member:
    name: str  # as Python spells it
    type: CType
    spelling: str
    position: tuple[int, ...]  # the argument's index, then each field's; sorts in C order
    owner: Struct | None = None
    offset: int = 0  # in bytes, from the start of its argument


def is_tensor_map(kind: CType) -> bool:
    return isinstance(kind, Struct) and kind.name in _TENSOR_MAPS and kind.size == 128


def is_array(kind: CType) -> bool:
    """Whether its value has a shape."""
    return isinstance(kind, Pointer) or is_tensor_map(kind)


def is_integer(kind: CType) -> bool:
    return isinstance(kind, Enum) or (isinstance(kind, Scalar) and "int" in kind.dtype)


def member(
    arguments: Sequence[Argument], name: str, *, through_arrays: bool = False
) -> Member | None:
    """Find the argument or field called `name`. Each dotted part may be a C or Python name."""
    first, *rest = name.split(".")
    index = argument_positions(arguments).get(first)
    found = None if index is None else _arguments(arguments)[index]
    for part in rest:
        inner = _fields(found, through_arrays) if found else []
        in_c = [field for field, c_names in inner if part in c_names]
        found = next(
            iter(in_c or [field for field, _ in inner if field.name.endswith(f".{part}")]), None
        )
    return found


def fields_of(found: Member) -> list[Member]:
    return [field for field, _ in _fields(found, through_arrays=False)]


def neighbours(arguments: Sequence[Argument], name: str) -> Iterator[tuple[str, Member]]:
    """Suggestions for a wrong name: the arguments, sibling fields, and fields of that name."""
    owner, _, last = name.rpartition(".")
    for argument in _arguments(arguments):
        yield argument.name, argument
        yield from ((f.name, f) for f in fields_of(argument) if f.name.endswith(f".{last}"))
    if found := member(arguments, owner):
        yield from ((field.name, field) for field in fields_of(found))


def _arguments(arguments: Sequence[Argument]) -> list[Member]:
    pairs = enumerate(zip(argument_names(arguments), arguments, strict=True))
    return [
        Member(name, argument.type, argument.spelling, (index,))
        for index, (name, argument) in pairs
    ]


def _fields(found: Member, through_arrays: bool) -> list[tuple[Member, tuple[str, ...]]]:
    """A struct's fields or a vector's members, each with its C name and its aliases in a union."""
    kind = found.type
    if isinstance(kind, Array) and kind.is_vector and not through_arrays:
        return [
            (_vector_member(found, kind, index), (name,))
            for index, name in enumerate(VECTOR_MEMBERS[: kind.count])
        ]
    while through_arrays and isinstance(kind, Array):
        kind = kind.element
    if not isinstance(kind, Struct):
        return []
    fields = []
    for index, (name, field) in enumerate(zip(field_names(kind), kind.fields, strict=True)):
        inner = Member(
            name=f"{found.name}.{name}",
            type=field.type,
            spelling=_spelled(field.type),
            position=(*found.position, index),
            owner=kind,
            offset=found.offset + field.offset,
        )
        fields.append((inner, (field.name, *field.aliases)))
    return fields


def _vector_member(vector: Member, kind: Array, index: int) -> Member:
    return Member(
        name=f"{vector.name}.{VECTOR_MEMBERS[index]}",
        type=kind.element,
        spelling=_spelled(kind.element),
        position=(*vector.position, index),
        offset=vector.offset + index * kind.element.size,
    )


def _spelled(kind: CType) -> str:
    match kind:
        case Scalar():
            return kind.dtype
        case Pointer():
            noun = "tensor map" if kind.is_map else "pointer"
            return f"const {noun}" if kind.const else noun
        case Array():
            return f"{_spelled(kind.element)}[{kind.count}]"
    return kind.name
