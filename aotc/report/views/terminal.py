"""Sheets as lines of text that fit a width.

rich's tables take a millisecond a row, and a library has fifty thousand rows.
"""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from aotc.report.views.long_names import with_short_names
from aotc.report.views.sheet import Sheet, tone_of
from aotc.wording import printable

_GAP = "  "
_NARROWEST_TEXT = 12
_IN_SIZE = re.compile(r" (?=[\d.]+ (?:[KMG]i)?B\b)|(?<=\d) (?=(?:[KMG]i)?B\b)")  # sm_90 2.1 KiB
_CODES = {"good": 32, "doubtful": 33, "bad": 31, "faint": 2, "name": 1}


def as_lines(sheets: Iterable[Sheet], width: int, colour: bool = False) -> Iterator[str]:
    for index, sheet in enumerate(map(with_short_names, sheets)):
        if index:
            yield ""
        if sheet.rows:
            yield from _Grid(sheet, width, colour).lines()
        for note in sheet.notes:
            tone = "faint" if sheet.rows else tone_of(note)
            for line in _wrapped(printable(note), width):
                yield _painted(line, tone) if colour else line


def _painted(text: str, tone: str) -> str:
    return f"\x1b[{_CODES[tone]}m{text}\x1b[0m" if tone and text else text


class _Grid:
    """A sheet's layout. If rows are too wide, names get their own line, and then text wraps."""

    def __init__(self, sheet: Sheet, width: int, colour: bool) -> None:
        self._sheet, self._width, self._colour = sheet, width, colour
        columns = zip(sheet.headings, *sheet.rows, strict=True)
        widths = [max(len(printable(cell)) for cell in set(column)) for column in columns]
        self._names = sheet.kinds.count("n")
        self._is_stacked = self._names > 0 and _spanned(widths) > width and "t" in sheet.kinds
        self._first = self._names * self._is_stacked
        self._indent = _GAP * self._is_stacked
        self._kinds, self._widths = sheet.kinds[self._first :], widths[self._first :]
        wrapping = [column for column, kind in enumerate(self._kinds) if kind != "f"]
        while len(self._indent) + _spanned(self._widths) > width:
            widest = max(wrapping, key=self._slack)
            if self._slack(widest) <= 0:
                break
            self._widths[widest] -= 1

    def _slack(self, column: int) -> int:
        heading = self._sheet.headings[self._first + column]
        return self._widths[column] - max(_NARROWEST_TEXT, len(heading))

    def lines(self) -> Iterator[str]:
        yield from self._row(self._sheet.headings[self._first :], is_heading=True)
        yield "─" * (len(self._indent) + _spanned(self._widths))
        for names, rows in itertools.groupby(self._sheet.rows, lambda row: row[: self._names]):
            if self._is_stacked:
                label = printable(_GAP.join(filter(None, names)))
                yield from (self._paint(line, "name") for line in _wrapped(label, self._width))
            for index, row in enumerate(rows):
                repeated = self._names if index else self._first
                yield from self._row([""] * (repeated - self._first) + list(row[repeated:]))

    def _row(self, cells: Sequence[str], is_heading: bool = False) -> Iterator[str]:
        parts = [_wrapped(printable(c), size) for c, size in zip(cells, self._widths, strict=True)]
        for line in itertools.zip_longest(*parts, fillvalue=""):
            texts = []
            for text, cell, kind, size in zip(line, cells, self._kinds, self._widths, strict=True):
                padding = " " * (size - len(text))
                text = self._paint(text, "name" if is_heading else tone_of(cell))
                texts.append(padding + text if kind == "f" else text + padding)
            yield (self._indent + _GAP.join(texts)).rstrip()

    def _paint(self, text: str, tone: str) -> str:
        return _painted(text, tone) if self._colour else text


def _spanned(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _wrapped(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    lines = textwrap.wrap(_IN_SIZE.sub("\0", text), width, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]
