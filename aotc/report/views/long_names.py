"""Shortening C++ names for a table. One of CUTLASS's kernels has thousands of characters."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterable

from aotc.report.views.sheet import Sheet

MAX_LENGTH = 120

_SHORTENED = "Long names are shortened. --json has them whole."
_NAMESPACE = re.compile(r"\b\w+::")
_BRACKET = re.compile(r"([<>])")


def with_short_names(sheet: Sheet) -> Sheet:
    if not sheet.rows:
        return sheet
    forms = [
        {} if kind == "f" else _short_forms(set(column), are_names=kind == "n")
        for column, kind in zip(zip(*sheet.rows, strict=True), sheet.kinds, strict=True)
    ]
    if not any(forms):
        return sheet
    rows = [list(map(dict.get, forms, row, row)) for row in sheet.rows]
    return sheet._replace(rows=rows, notes=[*sheet.notes, _SHORTENED])


def _short_forms(texts: Iterable[str], *, are_names: bool) -> dict[str, str]:
    """A shorter form for each text that needs one. Different names stay different."""
    forms = {text: _shortened(text) for text in texts if len(text) > MAX_LENGTH}
    if are_names:
        forms = {text: _cut(form) for text, form in forms.items()}
        counts = Counter(forms.values())
        for text, form in forms.items():
            if counts[form] > 1:
                forms[text] = f"{form} #{zlib.crc32(text.encode(errors='replace')):08x}"
    return {text: form for text, form in forms.items() if form != text}


def _shortened(text: str) -> str:
    """Without the namespaces of template arguments, and then without the innermost of those."""
    name, bracket, arguments = text.partition("<")
    parts = _BRACKET.split(name + bracket + _NAMESPACE.sub("", arguments))
    depths, depth = [], 0  # of each part; a bracket counts as outside
    for part in parts:
        if part == ">":
            depth = max(0, depth - 1)
        depths.append(depth)
        if part == "<":
            depth += 1
    for deepest in reversed(range(max(depths) + 1)):
        form = "".join(
            "<…" if part == "<" and level == deepest else part
            for part, level in zip(parts, depths, strict=True)
            if level <= deepest
        )
        if len(form) <= MAX_LENGTH:
            break
    return form


def _cut(name: str) -> str:
    return name if len(name) <= MAX_LENGTH else name[: MAX_LENGTH - 1] + "…"
