"""Jinja's sandbox, with limits, so that a template which runs away is refused at once.

The limits catch mistakes. They are not a defence against a hostile manifest.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from jinja2 import Template, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

MAX_STEPS = 2_000_000
MAX_SIZE = 16 << 20

_STEPS_PER_CALL = 5
_MOST_BITS = 1 << 16


class RunawayError(Exception):
    pass


class _Generator(CodeGenerator):
    """Sends each loop's items and each `~` through the environment, which has no hook for them."""

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        counted = nodes.EnvironmentAttribute("counted")
        node.iter = nodes.Call(counted, [node.iter], [], None, None, lineno=node.lineno)
        super().visit_For(node, frame)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        self.write("environment.concatenated(")
        for operand in node.nodes:
            self.visit(operand, frame)
            self.write(", ")
        self.write(")")


class LimitedEnvironment(SandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset(("+", "*", "**"))

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.concat = self._joined  # type: ignore[method-assign]
        self._steps = 0

    def run(self, template: Template, variables: Mapping[str, object]) -> str:
        self._steps = 0
        return template.render(variables)

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise RunawayError(f"it takes more than {MAX_STEPS:,} steps")

    def sized(self, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            _require_size(len(value))
        elif isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise RunawayError("a number in it is too large")
        return value

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        self.spend(_STEPS_PER_CALL)
        return self.sized(super().call(context, function, *arguments, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        # These two are checked before, since the result might never come.
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            self.sized(
                1 << min((abs(left).bit_length() - 1) * max(right, 0), _MOST_BITS) if left else 0
            )
        for items, count in ((left, right), (right, left)) if operator == "*" else ():
            if isinstance(items, str | list | tuple) and isinstance(count, int):
                _require_size(len(items) * count)
        return self.sized(super().call_binop(context, operator, left, right))

    def concatenated(self, *operands: object) -> str:
        return self._joined(map(str, map(self.finalize or str, operands)))

    def counted(self, items: Iterable[Any]) -> list[Any]:
        items = list(items)
        self.spend(len(items))
        return items

    def _joined(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            size += len(piece)
            _require_size(size)
            kept.append(piece)
        return "".join(kept)


def _require_size(size: int) -> None:
    if size > MAX_SIZE:
        raise RunawayError(f"it makes more than {MAX_SIZE >> 20} MiB of text")
