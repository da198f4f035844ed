"""A kernel's docstring: its arguments, params, contract and outputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence

from aotc.codegen.model import CheckedVariant, prototype
from aotc.manifest.model import KernelTable
from aotc.runtime.contract import Contract, Map

_MAX_LISTED = 8


def kernel_doc(kernel: KernelTable, variants: Sequence[CheckedVariant]) -> str:
    contract, rules = variants[0].interface.contract, kernel.contract.select
    prototypes = list(dict.fromkeys(prototype(built.arguments) for built in variants))
    lines = [inspect.cleandoc(kernel.doc) or f"The kernel {kernel.name}.", ""]
    lines += [f"    {kernel.name}{text}" for text in _some(prototypes)]
    lines.append("")
    for name in kernel.params:
        values = list(dict.fromkeys(repr(built.variant.params[name]) for built in variants))
        default = f" (by default {kernel.defaults[name]!r})" if name in kernel.defaults else ""
        default = f" (by default {rules[name].text})" if name in rules else default
        lines.append(f"{name}: {', '.join(_some(values))}{default}")
    lines += _clauses(kernel, contract)
    sizes = [argument.name for argument in variants[0].arguments if argument.is_size]
    lines += [f"{name}: a size of what is allocated, to pass by keyword" for name in sizes]
    for option, dimensions in kernel.sizes.items():
        lines.append(f"{option} = {', '.join(dimension.text for dimension in dimensions)}")
    if contract.setup:
        lines.append(f"The host function {contract.setup} makes its launch.")
    if contract.dependent:
        lines.append("It is a dependent launch, from sm_90.")
    if contract.outputs:
        slots = [contract.slots[position] for position in contract.outputs]
        outputs = (f"{slot.name} ({slot.output})" for slot in slots)
        lines += ["", f"Returns {', '.join(outputs)}. An output that is left out is allocated."]
    return "\n".join(lines)


def _clauses(kernel: KernelTable, contract: Contract) -> Iterator[str]:
    for position, shape in contract.shapes.items():
        yield f"{contract.slots[position].name}: {shape.text}"
    for name, text in kernel.contract.constants.items():
        yield f"{name} = {text}"
    for slot in contract.slots:
        if slot.computed:
            yield f"{slot.name}: by default {slot.computed.text}"
        if slot.scratch:
            yield f"{slot.name}: scratch ({slot.scratch}), allocated if it is left out"
        if slot.map:
            yield f"{slot.name}: an array, for a tensor map with {_settings(slot.map)}"
    for condition in contract.requires:
        yield f"requires {condition.text}"


def _settings(tensor_map: Map) -> str:
    lists = {"box": tensor_map.box, "element_strides": tensor_map.element_strides}
    texts = {name: f"[{', '.join(e.text for e in each)}]" for name, each in lists.items() if each}
    texts |= {name: mode.text for name, mode in tensor_map.modes.items()}
    return ", ".join(f"{name} = {text}" for name, text in texts.items())


def _some(items: list[str]) -> list[str]:
    return items if len(items) <= _MAX_LISTED else [*items[:_MAX_LISTED], "..."]
