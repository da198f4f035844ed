"""Typed access to a TOML table, with errors that point at the key."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from aotc.errors import suggest
from aotc.manifest.keys import Key

T = TypeVar("T")

_NOUNS = {
    bool: "true or false",
    int: "an integer",
    float: "a float",
    str: "a string",
    list: "a list",
    dict: "a table",
}


def describe(value: object) -> str:
    if isinstance(value, list | dict):
        return _NOUNS[type(value)]
    return str(value).lower() if isinstance(value, bool) else repr(value)


class Table:
    def __init__(self, key: Key, values: Mapping[str, Any]) -> None:
        self.key = key
        self.values = values

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def allow(self, known: Collection[str], elsewhere: Mapping[str, str]) -> None:
        """Reject keys not in `known`. `elsewhere` has remedies for keys of other tables."""
        for name in self.values:
            if name not in known:
                remedy = elsewhere.get(name) or suggest(name, known, "keys here")
                raise (self.key / name).error("unknown key", remedy)

    def get(self, name: str, kind: type[T], example: str) -> T | None:
        value = self.values.get(name)
        if value is not None and type(value) is not kind:
            raise (self.key / name).error(
                f"expected {_NOUNS[kind]}, not {describe(value)}",
                f"For example: {name} = {example}",
            )
        return value

    def require(self, name: str, kind: type[T], example: str) -> T:
        value = self.get(name, kind, example)
        if value is None:
            raise self.key.error(f"`{name}` is missing", f"Add it, as in: {name} = {example}")
        return value

    def table(self, name: str, example: str = "{ ... }") -> Table:
        return Table(self.key / name, self.get(name, dict, example) or {})

    def flag(self, name: str) -> bool | None:
        return self.get(name, bool, "true")

    def integer(self, name: str, least: int, most: int) -> int | None:
        value = self.get(name, int, str(most))
        if value is not None and not least <= value <= most:
            raise (self.key / name).error(f"{value} is out of range", f"Use {least} to {most}.")
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        value = self.get(name, str, f'"{next(iter(choices))}"')
        if value is not None and value not in choices:
            raise (self.key / name).error(
                f"{value!r} is not a choice", f"Use one of: {', '.join(choices)}."
            )
        return value

    def strings(self, name: str, example: str) -> tuple[str, ...]:
        values: list[Any] = self.get(name, list, example) or []
        for value in values:
            if not isinstance(value, str) or not value.strip() or "\0" in value:
                raise (self.key / name).error(
                    f"expected a list of strings that hold text, but it has {describe(value)}",
                    f"For example: {name} = {example}",
                )
        return tuple(values)
