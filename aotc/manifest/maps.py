"""The key `maps`: how a launch makes each tensor map from an array."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from aotc.errors import suggest
from aotc.manifest.expressions import Formula, parse_expression
from aotc.manifest.keys import Key
from aotc.manifest.tables import describe
from aotc.runtime.arrays.tiling import DATA_TYPES, MAX_RANK, MODES

_CHOICES: dict[str, Collection[object]] = {**MODES, "data_type": DATA_TYPES}
SETTINGS = ("box", "element_strides", *_CHOICES, "readonly")


@dataclass(frozen=True)
class MapEntry:
    key: Key = field(repr=False)
    box: tuple[Formula, ...]
    element_strides: tuple[Formula, ...]
    modes: Mapping[str, Formula]  # the other settings that the manifest gives, by name
    is_readonly: bool


def is_map_table(table: Mapping[str, object]) -> bool:
    """Whether a table has a map's settings, as opposed to the maps among a struct's fields."""
    return not all(isinstance(value, dict) for value in table.values())


def read_map(key: Key, value: object) -> MapEntry:
    example = 'For example: { box = [64, "BK"], swizzle = 128 }'
    if not isinstance(value, dict):
        raise key.error(f"expected a table of settings, not {describe(value)}", example)
    for name in value:
        if name not in SETTINGS:
            raise (key / name).error("unknown key", suggest(name, SETTINGS, "settings"))
    if "box" not in value:
        raise key.error("`box` is missing", example)
    box = tuple(_sizes(key / "box", value["box"]))
    steps: tuple[Formula, ...] = ()
    if "element_strides" in value:
        steps = tuple(_sizes(key / "element_strides", value["element_strides"]))
        if len(steps) != len(box):
            cause = f"it has {len(steps)} dimensions, but the box has {len(box)}"
            raise (key / "element_strides").error(cause, "Give a step for each.")
    is_readonly = value.get("readonly", False)
    if not isinstance(is_readonly, bool):
        cause = f"expected true or false, not {describe(is_readonly)}"
        raise (key / "readonly").error(cause, "For example: readonly = true")
    modes = {name: _mode(name, key / name, value[name]) for name in _CHOICES if name in value}
    return MapEntry(key, box, steps, modes, is_readonly)


def _sizes(key: Key, value: object) -> Iterator[Formula]:
    items = value if isinstance(value, list) else [value]
    if not 1 <= len(items) <= MAX_RANK or not all(type(item) in (int, str) for item in items):
        raise key.error(
            f"expected a list of 1 to {MAX_RANK} integers and expressions",
            'Give one for each dimension of the array, as in ["BM", 64].',
        )
    for item in items:
        size = parse_expression(str(item), key)
        if size.divides:
            raise size.error(
                "gives a fraction", "Use cdiv(a, b) to round up, or a // b to round down."
            )
        yield size


def _mode(name: str, key: Key, value: object) -> Formula:
    """A string is one of the choices, if it spells one, and otherwise an expression."""
    if not isinstance(value, int | str) or isinstance(value, bool):
        choices = ", ".join(describe(choice or 0) for choice in _CHOICES[name])
        raise key.error(
            f"{describe(value)} is not a choice", f"Use an expression, or one of: {choices}."
        )
    if value in _CHOICES[name]:
        return Formula(str(value), key, value)
    return parse_expression(str(value), key)
