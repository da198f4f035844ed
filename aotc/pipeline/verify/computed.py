"""Checking that each `computed` value fits the type of its argument or field."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from aotc.binary.ctype import Scalar
from aotc.codegen.members import Member, is_integer
from aotc.codegen.model import BuiltVariant
from aotc.codegen.slots import Slots
from aotc.manifest.expressions import Expression


def check_computed(slots: Slots, variants: Sequence[BuiltVariant]) -> None:
    """`variants` are the kernel's variants whose signature is that of `slots`."""
    for name, expression in slots.computed.items():
        target = slots.members[name]
        for built in variants:
            for constants in built.constants.values() or [{}]:
                known = {**built.variant.params, **constants}
                _check_type(expression, target, slots, known)
                _check_range(expression, target, known)


def _check_type(
    expression: Expression, target: Member, slots: Slots, known: Mapping[str, object]
) -> None:
    types = {_type_of(term, slots, known) for term in expression.terms()}
    if str in types:
        raise expression.error(
            f"gives a string, but {target.name} is a number",
            "Give a number. `constants` can read an enumerator, as in Mode::Fast.",
        )
    if is_integer(target.type) and (expression.divides or float in types):
        raise expression.error(
            f"gives a fraction, but {target.name} is an integer",
            "Compute in integers: cdiv(a, b) rounds up, and a // b rounds down.",
        )


def _type_of(term: ast.expr, slots: Slots, known: Mapping[str, object]) -> type:
    if isinstance(term, ast.Constant):
        return type(term.value)
    name = ast.unparse(term)
    if found := slots.member(name):
        return float if isinstance(found.type, Scalar) and "float" in found.type.dtype else int
    return type(known.get(name, 0))  # any other name is a symbol of `shapes`


def _check_range(expression: Expression, target: Member, known: Mapping[str, object]) -> None:
    """Check a value that is known at build time. The runtime checks those that need arguments."""
    kind = target.type
    if expression.arrays or not set(expression.names) <= set(known):
        return
    value = expression.evaluate(known)
    if not isinstance(kind, Scalar) or not (is_integer(kind) or kind.dtype == "bool"):
        return
    count = 2 if kind.dtype == "bool" else 1 << 8 * kind.size
    least = -count // 2 if kind.dtype.startswith("int") else 0
    if not least <= value < least + count:
        raise expression.error(
            f"is {value}, which {target.name} ({target.spelling}) cannot hold",
            f"Give a value from {least} to {least + count - 1}.",
        )
