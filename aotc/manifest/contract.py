"""The keys of a kernel's contract: what a call must satisfy, and what it may omit.

Each entry is checked by itself here. pipeline/verify/contracts.py checks them together.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from aotc.errors import InputError, suggest
from aotc.manifest import names
from aotc.manifest.expressions import Formula, parse_conditions, parse_expression
from aotc.manifest.keys import Key
from aotc.manifest.maps import MapEntry, is_map_table, read_map
from aotc.manifest.tables import Table, describe

if TYPE_CHECKING:
    from aotc.runtime.expressions import Tree

T = TypeVar("T")
_IsEntry = Callable[[Mapping[str, object]], bool]

# The names by which an expression asks about the call's device, and about its launch there.
DEVICE_VALUES = ("sm_count", "blocks_per_sm", "grid_blocks")

# How `computed` spells a null pointer, besides 0.
NULLS = ("nullptr", "None")


@dataclass(frozen=True)
class ShapeEntry:
    """With `has_batch`, the first dimension is a `*name` that matches any number of dimensions."""

    key: Key = field(repr=False)
    dimensions: tuple[Formula, ...]
    has_batch: bool


@dataclass(frozen=True)
class OutputEntry:
    key: Key = field(repr=False)
    fill: str  # "empty", "partial", "zeros", or a number as text


@dataclass(frozen=True)
class ElementsEntry:
    key: Key = field(repr=False)
    template: str  # Jinja that renders to a type name, `const`, or both


@dataclass(frozen=True)
class ContractKeys:
    """Each field is the manifest's key of that name.

    A mapping's entries are about arguments and fields, and each has its place as `key`. The
    exceptions say what theirs are `about`.
    """

    shapes: Mapping[str, ShapeEntry]
    outputs: Mapping[str, OutputEntry]
    scratch: Mapping[str, OutputEntry]
    requires: tuple[Formula, ...]
    select: Mapping[str, Formula] = field(metadata={"about": "params"})
    constants: Mapping[str, str] = field(metadata={"about": "constants"})  # Jinja templates of C++
    computed: Mapping[str, Formula]
    elements: Mapping[str, ElementsEntry]
    maps: Mapping[str, MapEntry]

    @property
    def subjects(self) -> list[tuple[str, Key]]:
        """The arguments and fields that have an entry under some key, with each entry's place."""
        tables = (value for value in self._about_arguments() if isinstance(value, Mapping))
        return [(name, entry.key) for table in tables for name, entry in table.items()]

    @property
    def formulas(self) -> list[Formula]:
        """Every expression except the `select` rules, which do not affect what a variant does."""
        return list(_formulas_in(self._about_arguments()))

    def _about_arguments(self) -> list[object]:
        return [getattr(self, each.name) for each in fields(self) if "about" not in each.metadata]


def _formulas_in(value: object) -> Iterator[Formula]:
    """The formulas in a value, however deep in its mappings, sequences and records."""
    if isinstance(value, Formula):
        yield value
    elif isinstance(value, Mapping):
        yield from _formulas_in(list(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _formulas_in(item)
    elif is_dataclass(value):
        yield from _formulas_in([getattr(value, each.name) for each in fields(value)])


CONTRACT_KEYS = tuple(each.name for each in fields(ContractKeys))


def read_contract(
    table: Table, params: Mapping[str, Sequence[object]], tune: Sequence[str]
) -> ContractKeys:
    """An entry that is wrong is noted in the table's `problems`, and left out."""
    shapes = table.table("shapes", '{ x = ["rows", "cols"] }')
    contract = ContractKeys(
        shapes=_entries(shapes, _shape),
        outputs=_entries(table.table("outputs", '{ y = "empty" }'), _output),
        scratch=_entries(table.table("scratch", '{ locks = "zeros" }'), _output),
        requires=_requires(table),
        select=_select(table.table("select", '{ W = "4 if n % 4 == 0 else 1" }'), params, tune),
        constants=_constants(table.table("constants", '{ SMEM = "sizeof(Tile)" }'), params),
        computed=_entries(table.table("computed", '{ n = "x.size" }'), _value),
        elements=_entries(table.table("elements", '{ x = "float" }'), _elements),
        maps=_entries(table.table("maps", "{ a = { box = [64, 64] } }"), read_map, is_map_table),
    )
    shaped = {plain_name(name) for name, _, _ in _by_dotted_name(shapes)}
    for name, output in (*contract.outputs.items(), *contract.scratch.items()):
        if plain_name(name) not in shaped and not table.is_unreadable("shapes"):
            table.problems.add(no_shape_error(name, output.key))
    for name, scratch in contract.scratch.items():
        if name in contract.outputs:
            remedy = "Keep it in `outputs` if a call should return it, and otherwise here."
            table.problems.add(scratch.key.error(f"`{name}` is also in `outputs`", remedy))
    for name, formula in contract.computed.items():
        if name in params:
            remedy = "Give a param's rule in `select`."
            table.problems.add(formula.key.error(f"`{name}` is a param", remedy))
    return contract


def no_shape_error(name: str, key: Key) -> InputError:
    remedy = f'Add it to `shapes`, as in shapes = {{ "{name}" = ["n"] }}.'
    return key.error(f"`{name}` has no shape to allocate", remedy)


def plain_name(name: str) -> str:
    """A name without what may differ between its C and Python spellings, as in `in` and `in_`."""
    return "".join(filter(str.isalnum, name))


def _entries(
    table: Table, read: Callable[[Key, object], T], is_entry: _IsEntry | None = None
) -> dict[str, T]:
    """A table whose keys name arguments and fields. `is_entry` picks the tables that are values."""
    entries, seen = {}, set()
    for name, key, value in _by_dotted_name(table, is_entry):
        with table.problems.noting():
            if name in seen:
                raise key.error(f"`{name}` is given twice", "Remove one.")
            seen.add(name)
            entries[name] = read(key, value)
    return entries


def _by_dotted_name(
    table: Table, is_entry: _IsEntry | None = None, prefix: str = ""
) -> Iterator[tuple[str, Key, Any]]:
    """TOML reads `p.x = 1` as a table in a table, and `"p.x" = 1` as one key."""
    for name, value in table.values.items():
        if isinstance(value, dict) and value and not (is_entry and is_entry(value)):
            yield from _by_dotted_name(table.table(name), is_entry, f"{prefix}{name}.")
        else:
            yield prefix + name, table.key / name, value


def _shape(key: Key, value: object) -> ShapeEntry:
    example = 'For example: ["*batch", "rows", "cols + 1", 4]'
    if not isinstance(value, list) or not all(type(item) in (int, str) for item in value):
        raise key.error("expected a list of integers and expressions", example)
    texts = [str(item).strip() for item in value]
    for position, text in enumerate(texts):
        is_name = all(map(str.isidentifier, text[1:].split(".")))
        if text.startswith("*") and (position or not is_name):
            raise key.error(
                f"`{text}`: only the first may have a `*`, and only before a name", example
            )
    dimensions = tuple(parse_expression(text.removeprefix("*"), key.at(text)) for text in texts)
    for dimension in dimensions:
        if dimension.divides:
            raise dimension.error(
                "gives a fraction", "Use cdiv(a, b) to round up, or a // b to round down."
            )
        if dimension.is_known({}):
            size = dimension.evaluate({})
            if type(size) is not int or size < 0:
                raise dimension.error("is no size", "Use a whole number from 0, or a name.")
    return ShapeEntry(key, dimensions, has_batch=bool(texts) and texts[0].startswith("*"))


def _output(key: Key, value: object) -> OutputEntry:
    match value:
        case "empty" | "partial" | "zeros":
            return OutputEntry(key, value)
        case int():  # true is 1
            return OutputEntry(key, str(int(value)) if value else "zeros")
        case float():
            return OutputEntry(key, "zeros" if repr(value) == "0.0" else repr(value))
    raise key.error(
        f"{describe(value)} is not a choice",
        'Use "empty", "partial" or "zeros", or a number to fill it with, without quotes.',
    )


def _elements(key: Key, value: object) -> ElementsEntry:
    if not isinstance(value, str) or not value.strip():
        raise key.error(f"expected a type, not {describe(value)}", 'For example: "const {{ T }}"')
    return ElementsEntry(key, value)


def _requires(table: Table) -> tuple[Formula, ...]:
    conditions = []
    for text in table.strings("requires", '["x.size >= n"]'):
        with table.problems.noting():
            conditions += parse_conditions(text, (table.key / "requires").at(text))
    return tuple(conditions)


def _value(key: Key, value: object) -> Formula:
    is_finite = not isinstance(value, float) or math.isfinite(value)
    if not isinstance(value, str | int | float) or not is_finite:
        raise key.error(
            f"expected an expression or a finite number, not {describe(value)}",
            'For example: "1.0 / cols"',
        )
    if value in NULLS:
        return Formula(str(value), key, 0)
    return parse_expression(str(value), key)


def _select(
    table: Table, params: Mapping[str, Sequence[object]], tune: Sequence[str]
) -> dict[str, Formula]:
    rules = {}
    for name in table:
        with table.problems.noting():
            rules[name] = _rule(table, name, params, tune)
    return rules


def _rule(
    table: Table, name: str, params: Mapping[str, Sequence[object]], tune: Sequence[str]
) -> Formula:
    key = table.key / name
    rule = parse_expression(table.require(name, str, '"4 if aligned(x, 16) else 1"'), key)
    if name not in params:
        raise key.error(f"`{name}` is not a param", suggest(name, params, "params"))
    if name in tune:
        raise key.error(f"`{name}` is also in `tune`", "Let either a rule or the tuner pick it.")
    for outcome in _outcomes(rule.tree):
        if params[name] and outcome not in params[name]:  # a faulty param has no values
            remedy = f"Use one of: {', '.join(map(describe, params[name]))}."
            raise rule.error(f"may give {describe(outcome)}, which {name} never is", remedy)
    return rule


def _outcomes(tree: Tree) -> list[object]:
    """The literals that an expression can return directly or from a conditional's branches."""
    match tree:
        case ("if", _, then, otherwise):
            return [*_outcomes(then), *_outcomes(otherwise)]
    return [] if isinstance(tree, tuple) else [tree]


def _constants(table: Table, params: Mapping[str, object]) -> dict[str, str]:
    constants = {}
    for name in table:
        with table.problems.noting():
            text = table.require(name, str, '"Traits<{{ T }}>::shared_bytes"')
            names.check_python_name(name, table.key / name)
            if name in params:
                raise (table.key / name).error("a param has this name too", "Rename one.")
            constants[name] = text
    return constants
