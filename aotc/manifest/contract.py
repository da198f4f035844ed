"""A kernel's contract: the keys that say what a call must satisfy, and what it may omit.

Checks that need no signature are here. pipeline/verify/contracts.py has the rest.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aotc.errors import suggest
from aotc.manifest import names
from aotc.manifest.expressions import Expression, parse_expression
from aotc.manifest.keys import Key
from aotc.manifest.tables import Table, describe

CONTRACT_KEYS = ("shapes", "outputs", "requires", "select", "constants", "computed", "elements")

_FILLS = ("empty", "zeros")


@dataclass(frozen=True)
class Shape:
    """With `has_batch`, the first dimension is a `*name` that matches any number of dimensions."""

    key: Key = field(repr=False)
    dimensions: tuple[Expression, ...]
    has_batch: bool

    @property
    def texts(self) -> list[str]:
        return ["*" * (self.has_batch and not at) + d.text for at, d in enumerate(self.dimensions)]


@dataclass(frozen=True)
class Output:
    key: Key = field(repr=False)
    fill: str


@dataclass(frozen=True)
class Elements:
    key: Key = field(repr=False)
    template: str  # Jinja that renders to a type name, `const`, or both


@dataclass(frozen=True)
class Contract:
    shapes: Mapping[str, Shape]
    outputs: Mapping[str, Output]
    requires: tuple[Expression, ...]
    select: Mapping[str, Expression]
    constants: Mapping[str, str]  # Jinja templates of C++
    computed: Mapping[str, Expression]
    elements: Mapping[str, Elements]

    @property
    def expressions(self) -> list[Expression]:
        """Every expression except the `select` rules, which do not affect what a variant does."""
        dimensions = (each for shape in self.shapes.values() for each in shape.dimensions)
        return [*dimensions, *self.requires, *self.computed.values()]


def read_contract(
    table: Table, params: Mapping[str, Sequence[object]], tune: Sequence[str]
) -> Contract:
    def entries(key: str, example: str) -> Iterator[tuple[str, Key, Any]]:
        names = set()
        for name, own, value in _by_dotted_name(table.table(key, example)):
            if name in names:
                raise own.error(f"`{name}` is given twice", "Remove one.")
            names.add(name)
            yield name, own, value

    contract = Contract(
        shapes={n: _shape(key, v) for n, key, v in entries("shapes", '{ x = ["rows", "cols"] }')},
        outputs={n: _output(key, v) for n, key, v in entries("outputs", '{ y = "empty" }')},
        requires=tuple(
            condition
            for text in table.strings("requires", '["x.size >= n"]')
            for condition in _conditions(text, (table.key / "requires").at(text))
        ),
        select=_select(table.table("select", '{ W = "4 if n % 4 == 0 else 1" }'), params, tune),
        constants=_constants(table.table("constants", '{ SMEM = "sizeof(Tile)" }'), params),
        computed={n: _value(key, v) for n, key, v in entries("computed", '{ n = "x.size" }')},
        elements={n: _elements(key, v) for n, key, v in entries("elements", '{ x = "float" }')},
    )
    for name, expression in contract.computed.items():
        if name in params:
            raise expression.key.error(f"`{name}` is a param", "Give a param's rule in `select`.")
    return contract


def _by_dotted_name(table: Table, prefix: str = "") -> Iterator[tuple[str, Key, Any]]:
    """TOML reads `p.x = 1` as a table in a table, and `"p.x" = 1` as one key."""
    for name, value in table.values.items():
        if isinstance(value, dict) and value:
            yield from _by_dotted_name(table.table(name), f"{prefix}{name}.")
        else:
            yield prefix + name, table.key / name, value


def _shape(key: Key, value: object) -> Shape:
    example = 'For example: ["*batch", "rows", "cols + 1", 4]'
    if not isinstance(value, list) or not all(type(item) in (int, str) for item in value):
        raise key.error("expected a list of integers and expressions", example)
    texts = [str(item).strip() for item in value]
    for at, text in enumerate(texts):
        is_name = all(map(str.isidentifier, text[1:].split(".")))
        if text.startswith("*") and (at or not is_name):
            raise key.error(
                f"`{text}`: only the first may have a `*`, and only before a name", example
            )
    dimensions = tuple(parse_expression(text.removeprefix("*"), key.at(text)) for text in texts)
    for dimension in dimensions:
        if dimension.divides:
            raise dimension.error(
                "gives a fraction", "Use cdiv(a, b) to round up, or a // b to round down."
            )
        if not dimension.names and not dimension.arrays:
            size = dimension.evaluate({})
            if type(size) is not int or size < 0:
                raise dimension.error("is no size", "Use a whole number from 0, or a name.")
    return Shape(key, dimensions, has_batch=bool(texts) and texts[0].startswith("*"))


def _output(key: Key, value: object) -> Output:
    if not isinstance(value, str) or value not in _FILLS:
        raise key.error(f"{describe(value)} is not a choice", 'Use "empty" or "zeros".')
    return Output(key, value)


def _elements(key: Key, value: object) -> Elements:
    if not isinstance(value, str) or not value.strip():
        raise key.error(f"expected a type, not {describe(value)}", 'For example: "const {{ T }}"')
    return Elements(key, value)


def _conditions(text: str, key: Key) -> list[Expression]:
    """Split `a and b`, so that a null pointer which skips one part does not skip the other."""
    whole = parse_expression(text, key)
    tree = ast.parse(whole.text, mode="eval").body
    if not (isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)):
        return [whole]
    parts = (ast.get_source_segment(whole.text, part) for part in tree.values)
    return [each for part in parts for each in _conditions(part or "", key)]


def _value(key: Key, value: object) -> Expression:
    is_finite = not isinstance(value, float) or math.isfinite(value)
    if not isinstance(value, str | int | float) or not is_finite:
        raise key.error(
            f"expected an expression or a finite number, not {describe(value)}",
            'For example: "1.0 / cols"',
        )
    return parse_expression(str(value), key)


def _select(
    table: Table, params: Mapping[str, Sequence[object]], tune: Sequence[str]
) -> dict[str, Expression]:
    rules = {}
    for name in table:
        key = table.key / name
        rule = parse_expression(table.require(name, str, '"4 if aligned(x, 16) else 1"'), key)
        if name not in params:
            raise key.error(f"`{name}` is not a param", suggest(name, params, "params"))
        if name in tune:
            raise key.error(
                f"`{name}` is also in `tune`", "Let either a rule or the tuner pick it."
            )
        for outcome in _outcomes(rule.tree):
            if outcome not in params[name]:
                remedy = f"Use one of: {', '.join(map(describe, params[name]))}."
                raise rule.error(f"may give {describe(outcome)}, which {name} never is", remedy)
        rules[name] = rule
    return rules


def _outcomes(node: ast.expr) -> list[object]:
    """The literals that an expression can return directly or from a conditional's branches."""
    if isinstance(node, ast.IfExp):
        return [*_outcomes(node.body), *_outcomes(node.orelse)]
    return [node.value] if isinstance(node, ast.Constant) else []


def _constants(table: Table, params: Mapping[str, object]) -> dict[str, str]:
    constants = {}
    for name in table:
        constants[name] = table.require(name, str, '"Traits<{{ T }}>::shared_bytes"')
        names.check_python_name(name, table.key / name)
        if name in params:
            raise (table.key / name).error("a param has this name too", "Rename one.")
    return constants
