"""A kernel's docstring: its arguments, params, contract and outputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence

from aotc.codegen.model import BuiltVariant, prototype
from aotc.codegen.slots import Slots

_MOST_LISTED = 8


def kernel_doc(slots: Slots, variants: Sequence[BuiltVariant]) -> str:
    kernel = slots.kernel
    prototypes = list(dict.fromkeys(prototype(built.arguments) for built in variants))
    lines = [inspect.cleandoc(kernel.doc) or f"The kernel {kernel.name}.", ""]
    lines += [f"    {kernel.name}{text}" for text in _some(prototypes)]
    lines.append("")
    for name in kernel.params:
        values = list(dict.fromkeys(repr(built.variant.params[name]) for built in variants))
        default = f" (by default {kernel.defaults[name]!r})" if name in kernel.defaults else ""
        default = f" (by default {slots.select[name].text})" if name in slots.select else default
        lines.append(f"{name}: {', '.join(_some(values))}{default}")
    lines += _contract(slots)
    for option, dimensions in kernel.shape.items():
        lines.append(f"{option} = {', '.join(dimension.text for dimension in dimensions)}")
    if slots.outputs:
        outputs = (f"{name} ({output.fill})" for name, output in slots.outputs.items())
        lines += ["", f"Returns {', '.join(outputs)}. An output that is left out is allocated."]
    return "\n".join(lines)


def _contract(slots: Slots) -> Iterator[str]:
    for name, shape in slots.shapes.items():
        yield f"{name}: [{', '.join(shape.texts)}]"
    for name, text in slots.kernel.contract.constants.items():
        yield f"{name} = {text}"
    for name, expression in slots.computed.items():
        yield f"{name}: by default {expression.text}"
    for condition in slots.requires:
        yield f"requires {condition.text}"


def _some(items: list[str]) -> list[str]:
    return items if len(items) <= _MOST_LISTED else [*items[:_MOST_LISTED], "..."]
