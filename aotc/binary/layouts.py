"""What follows from a type's layout: the scalars in it, and whether it is a number or a vector."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from aotc.binary.ctype import Array, CType, Enum, Field, Opaque, Pointer, Scalar, Struct
from aotc.binary.torch_types import torch_type
from aotc.runtime.arrays.dtypes import DTYPES

# CUDA classes that are treated as scalars.
_NUMBERS = {d.cuda_class: Scalar(d.name, d.size) for d in DTYPES.values() if d.cuda_class}
_PACKED_FP8 = re.compile(r"(__nv_fp8)x([24])(_\w+)")
_VECTOR = re.compile(
    r"(u?(char|short|int|long|longlong)|float|double)[1-4](_(?P<alignment>16|32)a)?"
    r"|dim3|__half2|__nv_bfloat162"
)

# Memoised, since a struct may use one type many times at every level.
_remembered = functools.lru_cache(maxsize=1 << 12)


def recognise(struct: Struct) -> CType:
    """Convert CUDA's number and vector structs, matched by name and layout. Others pass through."""
    if known := torch_type(struct):
        return known
    number = _NUMBERS.get(struct.name)
    if number and number.size == struct.size:
        return number
    packed = _PACKED_FP8.fullmatch(struct.name)
    if packed and (number := _NUMBERS.get(packed[1] + packed[3])) and struct.size == int(packed[2]):
        return Array(number, struct.size, struct.size)
    element = sole_scalar(struct)
    if element is None:
        return struct
    count = struct.size // element.size
    is_flat = all(field.type == element for field in struct.fields)
    if struct.name.startswith("complex<") and count == 2 and "float" in element.dtype:
        if is_flat and element.size >= 4:
            return Scalar(f"complex{8 * struct.size}", struct.size)
        return replace(struct, is_complex=True)
    if is_flat and (match := _VECTOR.fullmatch(struct.name)):
        alignment = element.size if count == 3 else min(struct.size, 16)
        return Array(element, count, int(match["alignment"] or alignment))
    return struct


def pointer_to(item: CType, *, const: bool, any_sign: bool) -> Pointer:
    innermost = item
    while isinstance(innermost, Array):
        innermost = innermost.element
    element = sole_scalar(item)
    return Pointer(
        item=item if item.size else None,
        element=element.dtype if element else None,
        is_record=isinstance(innermost, Struct | Opaque),
        any_sign=any_sign,
        const=const,
        alignment=vector_alignment(item),
    )


def sole_scalar(kind: CType) -> Scalar | None:
    """The one scalar type that `kind` consists of, or None if it has others or any padding."""
    scalars, size = _scalars(kind)
    return next(iter(scalars)) if len(scalars) == 1 and size == kind.size else None


@_remembered
def _scalars(kind: CType) -> tuple[frozenset[Scalar | None], int]:
    """The scalars in a type, with None for what is opaque, and the bytes that they take."""
    match kind:
        case Scalar():
            return frozenset([kind]), kind.size
        case Enum():
            return _scalars(Scalar(f"int{8 * kind.size}", kind.size))
        case Pointer():
            return _scalars(Scalar("uint64", 8))
        case Array():
            scalars, size = _scalars(kind.element)
            return scalars, size * kind.count
        case Struct():
            parts = [_scalars(field.type) for field in kind.fields]
            return frozenset().union(*(found for found, _ in parts)), sum(n for _, n in parts)
    return frozenset([None]), 0


@_remembered
def vector_alignment(kind: CType) -> int:
    """The alignment that the vector types inside `kind` need. DWARF does not record `alignas`."""
    if isinstance(kind, Array):
        return max(kind.alignment, vector_alignment(kind.element))
    if isinstance(kind, Struct):
        return max((vector_alignment(field.type) for field in kind.fields), default=1)
    return 1


@_remembered
def depth(kind: CType) -> int:
    """How many structs and arrays lie one inside another."""
    if isinstance(kind, Array):
        return 1 + depth(kind.element)
    if isinstance(kind, Struct):
        return 1 + max((depth(field.type) for field in kind.fields), default=0)
    return 0


def merge_union(members: Sequence[Struct]) -> tuple[Field, ...] | None:
    """The fields of a union whose members are aliases of the same scalars, as in `glm::vec3`.

    Each member is given as a struct of its fields. None if the members hold different types.
    """
    scalars = set(map(sole_scalar, members))
    # Merging would lose the meaning of an enum or a pointer, leaving only its integer.
    kinds = {f.type for m in members for f in m.fields if isinstance(f.type, Enum | Pointer)}
    if len(scalars) != 1 or None in scalars or kinds:
        return None
    chosen = max(members, key=lambda member: member.size)
    others = [field for member in members if member is not chosen for field in member.fields]

    def aliases(field: Field) -> tuple[str, ...]:
        same = (
            other for other in others if (other.offset, other.type) == (field.offset, field.type)
        )
        return (*field.aliases, *(name for other in same for name in (other.name, *other.aliases)))

    return tuple(replace(field, aliases=aliases(field)) for field in chosen.fields)
