"""DWARF's type entries as `ctype` records, and as C++ would spell them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from elftools.dwarf.die import DIE

from aotc.binary.ctype import Array, CType, Enum, Field, Opaque, Pointer, Scalar, Struct, digest_of
from aotc.binary.layouts import depth, merge_union, pointer_to, recognise
from aotc.binary.mangling import demangle, last_name

_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_POINTERS = {
    "DW_TAG_pointer_type": "*",
    "DW_TAG_reference_type": "&",
    "DW_TAG_rvalue_reference_type": "&&",
}
_CLASSES = ("DW_TAG_structure_type", "DW_TAG_class_type")
_UNION = "DW_TAG_union_type"
_BITS = ("DW_AT_bit_offset", "DW_AT_bit_size")

# DW_ATE_*. Character types count as integers.
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}

MAX_NESTING = 64


class TooDeep(Exception):
    """A type has more than MAX_NESTING levels of structs and arrays."""


def name_of(die: DIE) -> str:
    name = die.attributes.get("DW_AT_name")
    return "" if name is None else str(name.value.decode(errors="replace"))


def target_of(die: DIE) -> DIE | None:
    """The type that an entry has or modifies. None stands for void."""
    return die.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in die.attributes else None


def is_const(die: DIE | None) -> bool:
    while die is not None and die.tag in (*_ALIASES, "DW_TAG_array_type"):
        if die.tag == "DW_TAG_const_type":
            return True
        die = target_of(die)
    return False


class TypeReader:
    """Converts the types of one unit, each of them once."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, bool], CType] = {}
        # Whether a type was read that the DWARF has in full only if code uses it: a class without
        # a size, or an enum that is a member of a template.
        self.may_depend_on_use = False

    def read(self, die: DIE | None) -> CType:
        try:
            return self._convert(die, follow_pointers=True)
        except RecursionError:  # too deep even to reach the depth check in `_convert`
            raise TooDeep(spell(die)) from None

    def _convert(self, die: DIE | None, follow_pointers: bool) -> CType:
        if die is None:
            return Opaque("void", 0)
        key = die.offset, follow_pointers
        if key not in self._known:
            self._known[key] = self._new_type(die, follow_pointers)
            if depth(self._known[key]) > MAX_NESTING:
                raise TooDeep(spell(die))
        return self._known[key]

    def _new_type(self, die: DIE | None, follow_pointers: bool) -> CType:
        alias = ""
        while die is not None and die.tag in _ALIASES:
            alias, die = name_of(die) or alias, target_of(die)
        if die is None:
            return Opaque("void", 0)
        name, size = _type_name(die) or alias, _number(die, "DW_AT_byte_size")
        if die.tag in _POINTERS:
            return self._pointer(target_of(die)) if follow_pointers else Pointer()
        encoding = _ENCODINGS.get(_number(die, "DW_AT_encoding"))
        if die.tag == "DW_TAG_base_type" and encoding:
            return Scalar(encoding if encoding == "bool" else f"{encoding}{8 * size}", size)
        if die.tag == "DW_TAG_enumeration_type":
            values = [
                (last_name(name_of(member)), _number(member, "DW_AT_const_value"))
                for member in die.iter_children()
            ]
            self.may_depend_on_use |= not values or "<" in demangle(name_of(die))
            return Enum(name, size, tuple(values))
        if die.tag == "DW_TAG_array_type":
            array = self._convert(target_of(die), follow_pointers)
            for count in reversed(_extents(die)):
                array = Array(array, count)
            return array
        self.may_depend_on_use |= not size and die.tag in (*_CLASSES, _UNION)
        members = [(m, self._convert(target_of(m), follow_pointers)) for m in _members(die)]
        if size and (fields := _fields(die, members)) is not None:
            return recognise(Struct(name, size, fields))
        layout = [
            (name_of(member), kind, _offset(member), *(_number(member, bits) for bits in _BITS))
            for member, kind in members
        ]
        return Opaque(name, size, digest_of(layout))

    def _pointer(self, target: DIE | None) -> Pointer:
        item = self._convert(target, follow_pointers=False)
        return pointer_to(item, const=is_const(target), any_sign=_is_signless(target))


def spell(die: DIE | None, *, outermost: bool = False) -> str:
    """A type as C++ writes it. `outermost` drops top-level const, which callers cannot see."""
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


def _type_name(die: DIE) -> str:
    """A type's name. Empty for an unnamed type, for which the compiler invents one."""
    name = name_of(die)
    if name.startswith("_Z"):
        return "" if re.search(r"U[tl].*_E$", name) else last_name(name)
    return "" if re.fullmatch(r"__[CET]\d+", name) else name


def _number(die: DIE, attribute: str) -> int:
    return int(die.attributes[attribute].value) if attribute in die.attributes else 0


def _extents(die: DIE) -> list[int]:
    return [_number(subrange, "DW_AT_count") for subrange in die.iter_children()]


def _members(die: DIE) -> list[DIE]:
    return [
        child
        for child in die.iter_children()
        if child.tag in ("DW_TAG_member", "DW_TAG_inheritance")
        and "DW_AT_data_member_location" in child.attributes  # which a static member lacks
    ]


def _offset(member: DIE) -> int:
    location = member.attributes["DW_AT_data_member_location"].value
    if isinstance(location, int):
        return location
    # DW_OP_plus_uconst, then the offset in LEB128.
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(location[1:]))


def _fields(die: DIE, members: Sequence[tuple[DIE, CType]]) -> tuple[Field, ...] | None:
    """The fields, with bases and anonymous members flattened. None if any cannot be named."""
    parts = []
    for member, kind in members:
        if "DW_AT_bit_size" in member.attributes:
            return None
        if member.tag == "DW_TAG_member" and name_of(member):
            added = [Field(name_of(member), _offset(member), kind)]
        elif isinstance(kind, Struct):
            added = [replace(f, offset=_offset(member) + f.offset) for f in kind.fields]
        else:
            return None
        parts.append(Struct("", kind.size, tuple(field for field in added if field.type.size)))
    if die.tag == _UNION:
        return merge_union(parts)
    fields = tuple(field for part in parts for field in part.fields)
    is_named = len({field.name for field in fields}) == len(fields)
    return fields if die.tag in _CLASSES and is_named else None


def _is_signless(die: DIE | None) -> bool:
    """Whether arrays of either signedness may hold the type: plain `char`, enums and pointers."""
    while die is not None and die.tag in (*_ALIASES, "DW_TAG_array_type"):
        die = target_of(die)
    return die is not None and (
        die.tag in (*_POINTERS, "DW_TAG_enumeration_type") or name_of(die) == "char"
    )
