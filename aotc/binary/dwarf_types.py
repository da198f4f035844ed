"""DWARF's type entries as `ctype` records, and as C++ would spell them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from aotc.binary.ctype import Array, CType, Enum, Field, Opaque, Pointer, Scalar, Struct
from aotc.binary.mangling import last_name

Die = Any  # pyelftools' debugging information entry

_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_POINTERS = {
    "DW_TAG_pointer_type": "*",
    "DW_TAG_reference_type": "&",
    "DW_TAG_rvalue_reference_type": "&&",
}
_CLASSES = ("DW_TAG_structure_type", "DW_TAG_class_type")

# DW_ATE_*. Character types count as integers.
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}

# Classes that are numbers.
_NUMBERS = {
    "__half": Scalar("float16", 2),
    "__nv_bfloat16": Scalar("bfloat16", 2),
    "__nv_fp8_e4m3": Scalar("float8_e4m3fn", 1),
    "__nv_fp8_e5m2": Scalar("float8_e5m2", 1),
    "__nv_fp8_e8m0": Scalar("float8_e8m0fnu", 1),
}
_PACKED_FP8 = re.compile(r"(__nv_fp8)x([24])(_\w+)")
_VECTOR = re.compile(
    r"(u?(char|short|int|long|longlong)|float|double)[1-4](_(?P<alignment>16|32)a)?"
    r"|dim3|__half2|__nv_bfloat162"
)


def name_of(die: Die) -> str:
    name = die.attributes.get("DW_AT_name")
    return "" if name is None else str(name.value.decode(errors="replace"))


def target_of(die: Die) -> Die:
    """The type that an entry has or modifies. None stands for void."""
    return die.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in die.attributes else None


def is_const(die: Die) -> bool:
    while die is not None and die.tag in (*_ALIASES, "DW_TAG_array_type"):
        if die.tag == "DW_TAG_const_type":
            return True
        die = target_of(die)
    return False


def convert(die: Die, *, follow_pointers: bool = True) -> CType:
    alias = ""
    while die is not None and die.tag in _ALIASES:
        alias, die = name_of(die) or alias, target_of(die)
    if die is None:
        return Opaque("void", 0)
    name, size = _type_name(die) or alias, _number(die, "DW_AT_byte_size")
    if die.tag in _POINTERS:
        return _pointer(target_of(die)) if follow_pointers else Scalar("uint64", 8)
    if die.tag == "DW_TAG_base_type" and (kind := _ENCODINGS.get(_number(die, "DW_AT_encoding"))):
        return Scalar(kind if kind == "bool" else f"{kind}{8 * size}", size)
    if die.tag == "DW_TAG_enumeration_type":
        members = [
            (last_name(name_of(member)), _number(member, "DW_AT_const_value"))
            for member in die.iter_children()
        ]
        return Enum(name, size, tuple(members))
    if die.tag == "DW_TAG_array_type":
        array = convert(target_of(die), follow_pointers=follow_pointers)
        for count in reversed(_extents(die)):
            array = Array(array, count)
        return array
    if die.tag in _CLASSES and size and (fields := _fields(die, follow_pointers)) is not None:
        return _recognise(Struct(name, size, fields))
    return Opaque(name, size, _describe_members(die, follow_pointers))


def spell(die: Die, *, outermost: bool = False) -> str:
    """`outermost` drops a parameter's own const, which means nothing to a caller."""
    if die is None:
        return "void"
    if die.tag in _POINTERS:
        item, sign = spell(target_of(die)), _POINTERS[die.tag]
        suffix = re.search(r"(\[\d+\])+$|\([^()]*\)$", item)  # as in float(*)[4]
        return f"{item[: suffix.start()]}({sign}){suffix[0]}" if suffix else item + sign
    if die.tag in _ALIASES[1:]:
        inner = spell(target_of(die), outermost=outermost)
        qualifier = die.tag.removeprefix("DW_TAG_").removesuffix("_type")
        if outermost or qualifier == "restrict":
            return inner
        return f"{inner} {qualifier}" if inner.endswith("*") else f"{qualifier} {inner}"
    if die.tag == "DW_TAG_array_type":
        return spell(target_of(die)) + "".join(f"[{count}]" for count in _extents(die))
    if die.tag == "DW_TAG_subroutine_type":
        parameters = ", ".join(spell(target_of(child)) for child in die.iter_children())
        return f"{spell(target_of(die))}({parameters})"
    if name_of(die).startswith("**128-BIT"):
        return "unsigned __int128" if "UNSIGNED" in name_of(die) else "__int128"
    return _type_name(die) or "unnamed"


def _type_name(die: Die) -> str:
    """Empty for an unnamed type, to which the compiler gives a mangled name or one of its own."""
    name = name_of(die)
    if name.startswith("_Z"):
        return "" if re.search(r"U[tl].*_E$", name) else last_name(name)
    return "" if re.fullmatch(r"__[CET]\d+", name) else name


def _number(die: Die, attribute: str) -> int:
    return int(die.attributes[attribute].value) if attribute in die.attributes else 0


def _extents(die: Die) -> list[int]:
    return [_number(subrange, "DW_AT_count") for subrange in die.iter_children()]


def _members(die: Die) -> list[Die]:
    return [
        child
        for child in die.iter_children()
        if child.tag in ("DW_TAG_member", "DW_TAG_inheritance")
        and "DW_AT_data_member_location" in child.attributes  # which a static member lacks
    ]


def _offset(member: Die) -> int:
    location = member.attributes["DW_AT_data_member_location"].value
    if isinstance(location, int):
        return location
    # DW_OP_plus_uconst, then the offset in LEB128.
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(location[1:]))


def _fields(die: Die, follow_pointers: bool) -> tuple[Field, ...] | None:
    """With those of bases and unnamed members folded in. None if they cannot all be named."""
    fields: list[Field] = []
    for member in _members(die):
        if "DW_AT_bit_size" in member.attributes:
            return None
        kind = convert(target_of(member), follow_pointers=follow_pointers)
        if member.tag == "DW_TAG_member" and name_of(member):
            fields.append(Field(name_of(member), _offset(member), kind))
        elif isinstance(kind, Struct):
            fields += [Field(f.name, _offset(member) + f.offset, f.type) for f in kind.fields]
        else:
            return None
    fields = [field for field in fields if field.type.size]
    return tuple(fields) if len({field.name for field in fields}) == len(fields) else None


def _describe_members(die: Die, follow_pointers: bool) -> str:
    return repr(
        [
            (
                name_of(member),
                convert(target_of(member), follow_pointers=follow_pointers),
                _offset(member),
                _number(member, "DW_AT_bit_offset"),
                _number(member, "DW_AT_bit_size"),
            )
            for member in _members(die)
        ]
    )


def _recognise(struct: Struct) -> CType:
    """CUDA's numbers and vectors, known by their names and confirmed by their layouts."""
    number = _NUMBERS.get(struct.name)
    if number and number.size == struct.size:
        return number
    packed = _PACKED_FP8.fullmatch(struct.name)
    if packed and (number := _NUMBERS.get(packed[1] + packed[3])) and struct.size == int(packed[2]):
        return Array(number, struct.size, struct.size)
    kinds = {field.type for field in struct.fields}
    element = kinds.pop() if len(kinds) == 1 else None
    count = len(struct.fields)
    if not isinstance(element, Scalar) or element.size * count != struct.size:
        return struct
    if struct.name in ("complex<float>", "complex<double>") and count == 2:
        return Scalar(f"complex{8 * struct.size}", struct.size)
    if match := _VECTOR.fullmatch(struct.name):
        alignment = element.size if count == 3 else min(struct.size, 16)
        return Array(element, count, int(match["alignment"] or alignment))
    return struct


def _pointer(target: Die) -> Pointer:
    item = convert(target, follow_pointers=False)
    leaves = list(_leaves(item))
    dtypes = {leaf.dtype if leaf else None for leaf, _ in leaves}
    is_packed = sum(leaf.size * count for leaf, count in leaves if leaf) == item.size
    innermost = item
    while isinstance(innermost, Array):
        innermost = innermost.element
    return Pointer(
        element=dtypes.pop() if len(dtypes) == 1 and is_packed else None,
        item_size=item.size,
        is_record=isinstance(innermost, Struct | Opaque),
        any_sign=_is_signless(target),
        const=is_const(target),
        alignment=_alignment(item),
        indirect=_leads_to_writes(target, set()),
    )


def _leads_to_writes(die: Die, seen: set[int]) -> bool:
    if die is None or die.offset in seen or die.tag == "DW_TAG_subroutine_type":
        return False
    seen.add(die.offset)
    if die.tag in _POINTERS and not is_const(target_of(die)):
        return getattr(target_of(die), "tag", "") != "DW_TAG_subroutine_type"
    parts = [c for c in die.iter_children() if c.tag in ("DW_TAG_member", "DW_TAG_inheritance")]
    return any(_leads_to_writes(target_of(part), seen) for part in (die, *parts))


def _is_signless(die: Die) -> bool:
    """Plain `char`, enums and pointers are held in integer arrays of either sign."""
    while die is not None and die.tag in (*_ALIASES, "DW_TAG_array_type"):
        die = target_of(die)
    return die is not None and (
        die.tag in (*_POINTERS, "DW_TAG_enumeration_type") or name_of(die) == "char"
    )


def _leaves(kind: CType, count: int = 1) -> Iterator[tuple[Scalar | None, int]]:
    match kind:
        case Scalar():
            yield kind, count
        case Enum():
            yield Scalar(f"int{8 * kind.size}", kind.size), count
        case Array():
            yield from _leaves(kind.element, count * kind.count)
        case Struct():
            for field in kind.fields:
                yield from _leaves(field.type, count)
        case _:
            yield None, count


def _alignment(kind: CType) -> int:
    """What the vector types inside it need. DWARF does not record `alignas`."""
    if isinstance(kind, Array):
        return max(kind.alignment, _alignment(kind.element))
    if isinstance(kind, Struct):
        return max((_alignment(field.type) for field in kind.fields), default=1)
    return 1
