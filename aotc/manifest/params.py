"""Reading a kernel's `params`, and the `where` and `defaults` that name them."""

from __future__ import annotations

import math
from typing import Any

from aotc.errors import suggest
from aotc.manifest import Value, names
from aotc.manifest.expressions import Formula, parse_expression
from aotc.manifest.keys import Key
from aotc.manifest.tables import Table, describe


def read_params(table: Table) -> dict[str, tuple[Value, ...]]:
    """A faulty param has no values. It keeps its name, so that other keys may still use that."""
    params: dict[str, tuple[Value, ...]] = dict.fromkeys(table, ())
    for name, listed in table.values.items():
        with table.problems.noting():
            names.check_param_name(name, table.key / name)
            params[name] = _values(
                listed if isinstance(listed, list) else [listed], table.key / name
            )
    return params


def _values(values: list[Any], key: Key) -> tuple[Value, ...]:
    if not values:
        raise key.error("the list is empty", "List at least one value.")
    seen: set[object] = set()
    for value in values:
        is_finite = not isinstance(value, float) or math.isfinite(value)
        if not isinstance(value, Value) or not is_finite:
            raise key.error(
                f"{describe(value)} cannot be a param's value",
                "Use strings, finite numbers and booleans.",
            )
        # 1, 1.0 and true are equal in Python, and 1 and "1" give the same variant name.
        if value in seen or str(value) in seen:
            raise key.error(f"{describe(value)} is listed twice", "Remove one.")
        seen |= {value, str(value)}
    return tuple(values)


def check_is_param(name: str, params: dict[str, tuple[Value, ...]], key: Key) -> None:
    if name not in params:
        raise key.error(f"`{name}` is not a param", suggest(name, params, "params"))


def read_where(table: Table, params: dict[str, tuple[Value, ...]]) -> Formula | None:
    text = table.get("where", str, '"BLOCK > 128"')
    if text is None:
        return None
    where = parse_expression(text, table.key / "where")
    if where.reads_arrays:
        raise where.error("reads an array", "`where` sees only the params.")
    for name in where.names:
        if any(name in values for values in params.values()):
            raise where.error(f"uses `{name}` as a name", f"A value needs quotes: '{name}'.")
        check_is_param(name, params, where.key)
    return where


def read_defaults(table: Table, params: dict[str, tuple[Value, ...]]) -> dict[str, Value]:
    for name, value in table.values.items():
        with table.problems.noting():
            check_is_param(name, params, table.key / name)
            if params[name] and value not in params[name]:
                raise (table.key / name).error(
                    f"{describe(value)} is not a value of {name}",
                    f"Use one of: {', '.join(map(describe, params[name]))}.",
                )
    return dict(table.values)
