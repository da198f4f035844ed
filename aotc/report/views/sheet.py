"""A table, independent of how it is drawn. Cells are plain text, which each view escapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Toned(str):
    tone = ""


class Good(Toned):
    tone = "good"


class Doubtful(Toned):
    tone = "doubtful"


class Bad(Toned):
    tone = "bad"


class Faint(Toned):
    tone = "faint"


def tone_of(cell: str) -> str:
    return cell.tone if isinstance(cell, Toned) else ""


class Sheet(NamedTuple):
    title: str = ""
    headings: Sequence[str] = ()
    # A letter for each column: a `n`ame from the binary, `t`ext, or a `f`igure. Names come first.
    kinds: str = ""
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
