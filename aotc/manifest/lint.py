"""What is legal in a manifest, but most likely a mistake."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping

from aotc.errors import suggest
from aotc.manifest.contract import plain_name
from aotc.manifest.keys import Key
from aotc.manifest.model import KernelTable
from aotc.manifest.variants import Variant
from aotc.runtime.expressions import nodes

LintWarning = tuple[Key, str, str]  # the place, the cause and the remedy


def lint(kernel: KernelTable, code: Mapping[Variant, Hashable]) -> Iterator[LintWarning]:
    """Warn about a kernel. `code` maps variants that compile to the same code to equal values."""
    yield from _unknown_values(kernel)
    yield from _untyped_maps(kernel)
    formulas = [*kernel.contract.formulas, *(e for parts in kernel.sizes.values() for e in parts)]
    used = {name for formula in formulas for name in formula.names}
    elements = (entry.template for entry in kernel.contract.elements.values())
    used |= set(re.findall(r"\w+", " ".join([*kernel.contract.constants.values(), *elements])))
    for name in kernel.params:
        if name not in used and _changes_nothing(name, code):
            remedy = f"Use {{{{ {name} }}}} in `entry`, in `defines` or in a source named *.j2."
            if kernel.triton:
                remedy = f"Name it as an argument, or use {{{{ {name} }}}} in `signature`."
            yield kernel.key / "params" / name, "its values all give the same code", remedy


def _untyped_maps(kernel: KernelTable) -> Iterator[LintWarning]:
    """Elements of another size change the bytes that a tile has, and the kernel then hangs."""
    elements = kernel.contract.elements.items()
    typed = {plain_name(name) for name, entry in elements if entry.template.strip() != "const"}
    typed |= set(map(plain_name, kernel.signature))
    for name, entry in kernel.contract.maps.items():
        # A `data_type` fixes only the size, which is enough for a map that moves bits.
        data_type = entry.modes.get("data_type")
        moves_bits = data_type and data_type.text.startswith(("uint", "16u"))
        if plain_name(name) not in typed and not moves_bits:
            remedy = f'Name its type, as in elements = {{ "{name}" = "const __half" }}.'
            yield (
                entry.key,
                f"it takes arrays of any type{' of that size' if data_type else ''}",
                remedy,
            )


def _unknown_values(kernel: KernelTable) -> Iterator[LintWarning]:
    for node in nodes(kernel.where.tree) if kernel.where else ():
        match node:
            case ("in" | "not in", ("param", name), ("list", *items)):
                pass
            case ("==" | "!=", ("param", name), str() as text):
                items = [text]
            case ("==" | "!=", str() as text, ("param", name)):
                items = [text]
            case _:
                continue
        values = kernel.params[name]
        for item in items:
            if isinstance(item, str) and item not in values:
                remedy = suggest(item, map(str, values), "values")
                yield kernel.key / "where", f"{name} is never {item!r}", remedy


def _changes_nothing(name: str, code: Mapping[Variant, Hashable]) -> bool:
    by_others: dict[tuple[object, ...], Hashable] = {}
    for variant, identity in code.items():
        others = tuple(value for param, value in variant.params.items() if param != name)
        if by_others.setdefault(others, identity) != identity:
            return False
    return len(by_others) < len(code)
