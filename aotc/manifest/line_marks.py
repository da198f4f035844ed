"""Tracing rendered lines back to the template, so that the compiler reports the user's lines.

A template is rendered a second time with an invisible mark in front of each piece of its text.
The marks say where each output line came from, and `#line` directives pass that on. The text that
is compiled always comes from the unmarked run, so a filter that sees a mark cannot change the code.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from jinja2.ext import Extension
from jinja2.lexer import TOKEN_DATA, TOKEN_VARIABLE_BEGIN, Token, TokenStream

Origin = tuple[str, int]

# Noncharacters, which Unicode sets aside for a program's own use.
_MARK = re.compile("\ufdd0([^\ufdd1\n]*)\ufdd1(\\d+)\ufdd2")
_LEADING_MARKS = re.compile(rf"(?:\s*{_MARK.pattern})+")

# Where a directive cannot go: in a comment, a raw string or a continued line. Ordinary literals
# are matched only so that a `/*` inside one is not taken for a comment.
_UNBREAKABLE = re.compile(
    r"""
      //(?:\\[ \t]*\n|[^\n])* | /\*.*?(?:\*/|\Z)
    | (?<!\w)(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?(?:\)(?P=tag)"|\Z)
    | "(?:\\.|[^"\\\n])*" | (?<![\w.])\d[\w.']* | '(?:\\.|[^'\\\n])*'
    | \\[ \t]*\n
    """,
    re.VERBOSE | re.DOTALL,
)
_INCLUDE = re.compile(r"\s*#\s*include")
_ENDS_A_BRANCH = re.compile(r"\s*#\s*(el|endif)")


class LineMarks(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        def mark(line: int) -> str:
            return f"\ufdd0{stream.filename}\ufdd1{line}\ufdd2"

        for token in stream:
            if token.type == TOKEN_DATA:
                lines = [
                    line.removesuffix(text) + mark(n) + text if (text := line.lstrip()) else line
                    for n, line in enumerate(token.value.split("\n"), token.lineno)
                ]
                token = token._replace(value="\n".join(lines))
            elif token.type == TOKEN_VARIABLE_BEGIN:
                yield Token(token.lineno, TOKEN_DATA, mark(token.lineno))
            yield token


def with_line_directives(text: str, marked: str, file: str) -> str:
    lines = text.split("\n")
    unbreakable = _unbreakable_lines(text)
    output = []
    expected: Origin | None = (file, 1)
    for number, (line, origin) in enumerate(zip(lines, _origins(lines, marked, file), strict=True)):
        if origin != expected and line.strip() and number not in unbreakable:
            output += _lines_to_reach(origin, expected, line)
            expected = origin
        output.append(line)
        # The preprocessor may skip a branch and its #line directives, so emit a new one after it.
        if expected is not None:
            expected = None if _ENDS_A_BRANCH.match(line) else (expected[0], expected[1] + 1)
    return "\n".join(output)


def _lines_to_reach(origin: Origin, expected: Origin | None, line: str) -> list[str]:
    file, number = origin
    # NVRTC precompiles no header after a #line, so blank lines lead to an #include if they can.
    if expected and expected[0] == file and expected[1] < number and _INCLUDE.match(line):
        return [""] * (number - expected[1])
    escaped = file.replace("\\", "\\\\").replace('"', '\\"')
    return [f'#line {number} "{escaped}"']


def _origins(lines: list[str], marked: str, file: str) -> list[Origin]:
    marked_lines = marked.split("\n")
    origins, origin = [], (file, 1)
    for line in marked_lines:
        # Of several marks in a row, the last is the innermost: a macro's line, not its call's.
        if match := _LEADING_MARKS.match(line):
            origin = match[1], int(match[2])
        origins.append(origin)
        if marks := _MARK.findall(line):  # for the remaining lines of a multi-line value
            origin = marks[-1][0], int(marks[-1][1])
    if len(origins) == len(lines):
        return origins
    # The marks changed what the template did. Match up the lines that still agree.
    unmarked = [_MARK.sub("", line) for line in marked_lines]
    matched = {
        to + step: origins[start + step]
        for start, to, size in difflib.SequenceMatcher(None, unmarked, lines).get_matching_blocks()
        for step in range(size)
    }
    origin = (file, 1)
    return [origin := matched.get(number, origin) for number in range(len(lines))]


def _unbreakable_lines(text: str) -> set[int]:
    lines: set[int] = set()
    line = position = 0
    for match in _UNBREAKABLE.finditer(text):
        if inside := match[0].count("\n"):
            line += text.count("\n", position, match.start())
            lines.update(range(line + 1, line + inside + 1))
            line, position = line + inside, match.end()
    return lines
