"""A source's opening: its first directives, up to the last #include among them."""

from __future__ import annotations

import re

_BLANK = r"(?:\s|//[^\n\\]*\n|/\*.*?\*/)*+"
# A line with a backslash or a block comment may go on, so the opening ends before it. NVRTC
# precompiles nothing after a #line, and an opening's lines are not numbered as its source's are.
_DIRECTIVE = re.compile(
    rf"{_BLANK}(?P<line>#[ \t]*(?P<keyword>include|define|undef|if|ifdef|ifndef|elif|else|endif)\b"
    r"(?:(?!/\*|__LINE__)[^\n\\])*+)\n",
    re.DOTALL,
)


def opening_of(text: str) -> str:
    """The opening, without the comments and blank lines between its directives. May be empty."""
    lines: list[str] = []
    length = depth = position = 0
    has_new_include = False
    while directive := _DIRECTIVE.match(text, position):
        position, keyword = directive.end(), directive["keyword"]
        lines.append(directive["line"].rstrip() + "\n")
        if keyword.startswith("if"):
            depth += 1
        elif keyword == "endif":
            depth -= 1
        elif keyword == "include":
            has_new_include = True
        if has_new_include and depth == 0:
            length, has_new_include = len(lines), False
    return "".join(lines[:length])
