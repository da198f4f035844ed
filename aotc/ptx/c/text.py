"""Literals and initialisers, as C source."""

from __future__ import annotations

from collections.abc import Iterable

_PUNCTUATION = b" #%&'()*+,-./:;<=>[]_{|}~"  # none of which needs an escape, or starts a trigraph


def c_string(text: str | bytes) -> str:
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return '"' + "".join(map(_c_character, data)) + '"'


def _c_character(byte: int) -> str:
    is_plain = (byte < 128 and chr(byte).isalnum()) or byte in _PUNCTUATION
    return chr(byte) if is_plain else f"\\{byte:03o}"


def c_struct(**fields: str | int) -> str:
    """A designated initialiser, so that abi.h alone decides the order of a struct's fields.

    A string is a C expression.
    """
    values = (int(value) if isinstance(value, bool) else value for value in fields.values())
    pairs = zip(fields, values, strict=True)
    return "{" + ", ".join(f".{name} = {value}" for name, value in pairs) + "}"


def c_list(values: Iterable[object]) -> str:
    """The initialiser of an array."""
    return "{" + ", ".join(map(str, values)) + "}"


def c_array(kind: str, name: str, rows: Iterable[str | int]) -> str:
    """The definition of a constant array. It ends with a zero row, since C has no empty arrays."""
    lines = [f"static const {kind} {name}[] = {{", *(f"  {row}," for row in rows), "  {0}};"]
    return "\n".join(lines)
