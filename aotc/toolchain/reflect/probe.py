"""Prototypes and constants, learned from the compile that makes the code. See probe.h."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass, replace
from importlib import resources

from aotc.binary.ctype import Argument, Enum, Pointer
from aotc.toolchain.job import Unit
from aotc.toolchain.reflect import setups

HEADER = "__aotc_probe.h"

_BOOLEAN, _WHOLE, _REAL, _NOT_FINITE = range(4)  # the kinds of constant, and last an inexact one


@dataclass(frozen=True)
class Facts:
    """The properties of a parameter that DWARF omits."""

    has_members: bool
    is_signed_enum: bool
    item_size: int
    item_alignment: int


@functools.cache
def header_text() -> str:
    return resources.files(__package__).joinpath("probe.h").read_text(encoding="utf-8")


def expressions_for(unit: Unit) -> list[str]:
    """What a compile mangles: the entries, the setups' kernels, and then the constants.

    Each list of kernels is followed by their prototypes.
    """
    lists = unit.entries, setups.kernels(unit)
    kernels = (name for names in lists for name in (*names, *map(expression_for, names)))
    return [*kernels, *map(expression_for_constant, unit.constants)]


def expression_for(entry: str) -> str:
    return f"__aotc_probe<decltype(__aotc_prototype_of({entry}))>"


def expression_for_constant(constant: str) -> str:
    number = f"__aotc_constant_of(({constant}))"
    parts = (f"{number}.__aotc_{part}" for part in ("kind", "is_negative", "high", "low"))
    return f"__aotc_probe<__aotc_named_constant<{', '.join(parts)}>>"


def constant_in(name: str) -> bool | int | float | str:
    """Decode a constant from the lowered name of `expression_for_constant`.

    A string says why Python cannot have its value.
    """
    found = re.search(r"__aotc_named_constantILi(\d)ELb([01])ELx(n?\d+)ELy(\d+)E", name)
    assert found, name
    kind, is_negative, high, low = (int(part.replace("n", "-")) for part in found.groups())
    if kind == _BOOLEAN:
        return bool(low)
    if kind == _WHOLE:
        bits = (high % 2**64) << 64 | low
        return bits - 2**128 if is_negative else bits
    if kind == _REAL:
        return -math.ldexp(low, high) if is_negative else math.ldexp(low, high)
    if kind == _NOT_FINITE:
        return "it is not a finite double"
    return "a double cannot hold it exactly, so cast it to double or to an integer type"


def facts_in(prototype: str) -> list[Facts]:
    """Decode each parameter's `Facts` from the lowered name of `expression_for`."""
    listed = re.search(r"__aotc_factsIJ((?:Ly\d+E)*)E", prototype)
    assert listed, prototype
    numbers = [int(number) for number in re.findall(r"\d+", listed[1])]
    return [
        Facts(
            bool(numbers[start]), bool(numbers[start + 1]), numbers[start + 2], numbers[start + 3]
        )
        for start in range(0, len(numbers), 4)
    ]


def complete(argument: Argument, facts: Facts) -> Argument:
    kind = argument.type
    if isinstance(kind, Enum):
        modulus = 1 << 8 * kind.size
        members = tuple((n, v if facts.is_signed_enum else v % modulus) for n, v in kind.members)
        return replace(argument, type=replace(kind, members=members, signed=facts.is_signed_enum))
    if isinstance(kind, Pointer) and kind.is_record and facts.item_alignment > kind.alignment:
        return replace(argument, type=replace(kind, alignment=facts.item_alignment))
    return argument
