"""The code of a signature's `LaunchSpec`, with its contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from aotc.codegen.expressions import expression_code
from aotc.codegen.members import is_tensor_map
from aotc.codegen.model import BuiltVariant
from aotc.codegen.slots import Slots, varying_constants
from aotc.codegen.text import enclosed, literal, spec
from aotc.manifest.expressions import Expression


def launch_code(slots: Slots, variants: Sequence[BuiltVariant]) -> str:
    kernel, positions = slots.kernel, slots.positions()
    fields: dict[str, Any] = {
        option: expression_code(option, parts, positions)
        for option, parts in slots.launch.items()
        if parts and (option != "tune_key" or kernel.tune)
    }
    fields |= {"cooperative": "True" * kernel.cooperative, "contract": _contract(slots, variants)}
    return spec("LaunchSpec", **fields)


def _contract(slots: Slots, variants: Sequence[BuiltVariant]) -> str:
    """The code of the `ContractSpec`, or "" if the launch needs no contract.

    It needs none if expressions read only arguments and params, and a call must pass them all.
    """
    kernel, names, positions = slots.kernel, slots.names(), slots.positions()
    says_more = slots.shapes or slots.requires or slots.computed or slots.select
    reads_a_map = any(is_tensor_map(slots.members[n].type) for n in positions if slots.member(n))
    if not says_more and not reads_a_map and len(names) == len(slots.arguments):
        return ""

    def code(expression: Expression) -> str:
        return expression_code("", [expression], positions)

    def dimension(text: str, expression: Expression) -> str:
        if not expression.bare_name:
            return code(expression)
        return literal("*" * text.startswith("*") + slots.python_name(expression.bare_name))

    def rule(param: str) -> str:
        if param in slots.select:
            return code(slots.select[param])
        # A param without a rule comes from an array's shape. Only in this expression does its name
        # read the dimension's slot, rather than the variant's value.
        shapes = (each for shape in slots.shapes.values() for each in shape.dimensions)
        bare = next(each for each in shapes if each.bare_name == param)
        return expression_code("", [bare], {param: names.index(param)})

    tuned = {*kernel.tune, *varying_constants(variants, kernel.tune)}
    tuned |= {name for name, own in slots.computed.items() if slots.needs([own]) & tuned}
    shapes = {
        name: enclosed("[", list(map(dimension, shape.texts, shape.dimensions)), "]")
        for name, shape in slots.shapes.items()
    }
    return spec(
        "ContractSpec",
        slots=literal(names),
        shapes=_table(shapes),
        outputs=_table({name: literal(output.fill) for name, output in slots.outputs.items()}),
        requires=enclosed("[", list(map(code, slots.requires)), "]") if slots.requires else "",
        computed=_table({name: code(own) for name, own in slots.computed.items()}),
        select=_table({param: rule(param) for param in slots.rules()}),
        tuned=literal(own) if (own := [name for name in names if name in tuned]) else "",
    )


def _table(entries: Mapping[str, str]) -> str:
    return enclosed("{", [f"{literal(k)}: {v}" for k, v in entries.items()], "}") if entries else ""
