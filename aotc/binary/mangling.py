"""From mangled symbols to the names that people wrote."""

from __future__ import annotations

import re

import pycxxfilt

_LENGTH = re.compile(r"L?(\d+)")


def demangle(symbol: str) -> str:
    """`void ops::fill<float>(float*)`, or the symbol itself if it is not a mangled name."""
    try:
        return (symbol.startswith("_Z") and pycxxfilt.demangle(symbol)) or symbol
    except ValueError:
        return symbol


def qualified_name(symbol: str) -> list[str] | None:
    """`["ns", "table"]` for `_ZN2ns5tableE`. None for a template or a function's local."""
    if not symbol.startswith("_Z"):
        return [symbol]
    rest = symbol[3:-1] if symbol.startswith("_ZN") else symbol[2:]
    parts = []
    while rest:
        match = _LENGTH.match(rest)
        if match is None or (end := match.end() + int(match[1])) > len(rest):
            return None
        parts.append(rest[match.end() : end])
        rest = rest[end:]
    # What is static, or in an unnamed namespace, gets a namespace that the user never wrote.
    return [part for part in parts if not part.startswith(("_GLOBAL__N_", "_INTERNAL_"))] or None


def last_name(symbol: str) -> str:
    """`Relu` for `_ZN2Op4ReluE`, also inside a template."""
    if parts := qualified_name(symbol):
        return parts[-1]
    text = symbol.removesuffix("E")
    for length in range(1, len(text)):
        if text[:-length].endswith(str(length)) and text[-length:].isidentifier():
            return text[-length:]
    return symbol
