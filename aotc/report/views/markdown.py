"""Sheets as GitHub's Markdown, for a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from aotc.report.views.long_names import with_short_names
from aotc.report.views.sheet import Sheet, tone_of
from aotc.wording import printable

# A GitHub comment holds at most 65,536 characters.
_LONGEST_TABLE = 20_000
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#@!]|:(?! )|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)](?= )"
)


def as_markdown(sheets: Iterable[Sheet]) -> str:
    return "\n\n".join(block for sheet in map(with_short_names, sheets) for block in _blocks(sheet))


def _blocks(sheet: Sheet) -> Iterator[str]:
    if sheet.rows:
        yield f"### {sheet.title}"
        lines = [
            _line(sheet.headings),
            _line(["--:" if kind == "f" else "---" for kind in sheet.kinds]),
        ]
        length = 0
        for row in sheet.rows:
            cells = zip(row, sheet.kinds, strict=True)
            lines.append(_line([_code(c) if kind == "n" else _text(c) for c, kind in cells]))
            if (length := length + len(lines[-1])) > _LONGEST_TABLE:
                break
        yield "\n".join(lines)
        if rest := len(sheet.rows) + 2 - len(lines):
            yield f"And {rest:,} more, which `--json` and `--html` have."
    yield from map(_text, sheet.notes)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(cell: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(cell).strip())
    return f"**{text}**" if text and tone_of(cell) == "bad" else text


def _code(name: str) -> str:
    """Put a name in a code span, the only place where GitHub makes no links or mentions."""
    if not name:
        return ""
    name = printable(name).replace("|", r"\|")
    fence = "`" * (max(map(len, re.findall("`+", name)), default=0) + 1)
    space = " " if len(fence) > 1 else ""
    return f"{fence}{space}{name}{space}{fence}"
