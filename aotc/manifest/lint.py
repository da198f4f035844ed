"""What is legal in a manifest, but most likely a mistake."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterator, Mapping

from aotc.errors import suggest
from aotc.manifest.keys import Key
from aotc.manifest.model import Kernel
from aotc.manifest.variants import Variant

LintWarning = tuple[Key, str, str]  # the place, the cause and the remedy


def lint(kernel: Kernel, code: Mapping[Variant, Hashable]) -> Iterator[LintWarning]:
    """Warn about a kernel. `code` maps variants that compile to the same code to equal values."""
    yield from _unknown_values(kernel)
    in_shape = {name for some in kernel.shape.values() for e in some for name in e.names}
    in_shape |= {name for expression in kernel.contract.expressions for name in expression.names}
    elements = (own.template for own in kernel.contract.elements.values())
    in_shape |= set(re.findall(r"\w+", " ".join([*kernel.contract.constants.values(), *elements])))
    for name in kernel.params:
        if name not in in_shape and _changes_nothing(name, code):
            remedy = f"Use {{{{ {name} }}}} in `entry`, in `defines` or in a source named *.j2."
            yield kernel.key / "params" / name, "its values all give the same code", remedy


def _unknown_values(kernel: Kernel) -> Iterator[LintWarning]:
    for node in ast.walk(kernel.where.tree) if kernel.where else ():
        if not isinstance(node, ast.Compare) or len(node.ops) != 1:
            continue
        for name, other in ((node.left, node.comparators[0]), (node.comparators[0], node.left)):
            is_substring = isinstance(node.ops[0], ast.In | ast.NotIn) and not hasattr(
                other, "elts"
            )
            if not isinstance(name, ast.Name) or is_substring:
                continue
            values = kernel.params[name.id]
            for item in getattr(other, "elts", [other]):
                text = getattr(item, "value", None)
                if isinstance(text, str) and text not in values:
                    remedy = suggest(text, map(str, values), "values")
                    yield kernel.key / "where", f"{name.id} is never {text!r}", remedy


def _changes_nothing(name: str, code: Mapping[Variant, Hashable]) -> bool:
    by_others: dict[tuple[object, ...], Hashable] = {}
    for variant, own in code.items():
        others = tuple(value for param, value in variant.params.items() if param != name)
        if by_others.setdefault(others, own) != own:
            return False
    return len(by_others) < len(code)
