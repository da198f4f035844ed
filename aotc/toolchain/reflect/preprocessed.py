"""The text that a compile's preprocessor made, and the kernels that are defined in it.

It has no macros or comments, and no branch that the compiler skipped. After it come the names that
the compiler was to mangle, with their macros expanded too.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from aotc.toolchain.nvidia.log import NAME_MAP
from aotc.toolchain.reflect import probe

# NVRTC lists the names in pragmas of its own. For nvcc they are put in strings.
EXPANDS_A_NAME = (
    "#define __AOTC_QUOTED(...) #__VA_ARGS__\n"
    '#define __AOTC_EXPANDED(...) static_assert(true, "__aotc_name" __AOTC_QUOTED(__VA_ARGS__));'
)
_NAME = re.compile(r'^#pragma nv_mangled_name (.*)|"__aotc_name"\s*"(.*)"\s*\)', re.MULTILINE)
_LINE_MARKER = r"^#(?:line)? \d+.*"

_GLOBAL = "__attribute__((global))"
# Each bracket and semicolon, and everything that may hide one.
_TOKEN = re.compile(
    r"""[(){};] | ^[ \t]*\#[^\n]* | R"(?P<fence>[^(\s"]*)\(.*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*" | \b\d[\w.']* | '(?:\\.|[^'\\\n])*'""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_CLOSING = {"(": ")", "<": ">", "[": "]", "{": "}"}
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_PRAGMA = re.compile(r'^[ \t]*#[ \t]*pragma[ \t]+pack\b.*|_Pragma\s*\(\s*"\s*pack\b', re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    head: str  # from `template` or the first specifier, to the brace of the body
    body_start: int


class Preprocessed:
    def __init__(self, data: bytes) -> None:
        code = without_names(data)
        self._text = code.decode(errors="surrogateescape")
        self._tail = data[len(code) :].decode(errors="surrogateescape")

    @functools.cached_property
    def names(self) -> list[str]:
        tail = re.sub(rf"(?m){_LINE_MARKER}", "", self._tail)
        return [
            plain.strip() or re.sub(r"\\(.)", r"\1", quoted)
            for plain, quoted in _NAME.findall(tail)
        ]

    @functools.cached_property
    def definitions(self) -> list[Definition]:
        """Those of every kernel and kernel template, in order."""
        text, found = self._text, []
        position = text.find(_GLOBAL)
        while position >= 0:
            end = next(self._outermost(position), None)
            if end and end[0] == "{":
                head = text[self._statement_start(position) : end.start()]
                found.append(Definition(_DIRECTIVE.sub("", head), end.start()))
            position = text.find(_GLOBAL, end.end()) if end else -1
        return found

    def parameter_lists(self, name: str) -> list[list[str]]:
        """That of each function with this name that is defined here, in whatever scope.

        Only those count whose first parameter is a reference.
        """
        lists = []
        for found in re.finditer(rf"\b{re.escape(name)}\s*(<[^;{{}}()]*>\s*)?\(", self._text):
            end = next(self._outermost(found.start()), None)
            if end and end[0] == "{":
                head = _DIRECTIVE.sub("", self._text[found.end() - 1 : end.start()])
                if re.match(r"\([^,]*&", head):  # a call may come before a brace too
                    lists.append(list_at(head, 0) or [])
        return lists

    def without_bodies(self) -> str:
        """A source with the same declarations, in which each kernel is empty."""
        text = self._text
        # NVRTC's built-in header comes before ours, and it will add that again.
        ours = re.search(rf'(?m)^#line \d+ "{re.escape(probe.HEADER)}"', text)
        kept, position = [], ours.start() if ours else 0
        for definition in self.definitions:
            start = definition.body_start + 1
            if start < position or not definition.head.rstrip().endswith((")", "noexcept", "void")):
                continue  # then this brace may not open the body
            end = self._closing_brace(start)
            if end and not _PRAGMA.search(text, start, end):  # which would outlast the body
                kept.append(text[position:start])
                position = end
        return "".join([*kept, text[position:]])

    def _statement_start(self, position: int) -> int:
        # Each search stops at the last one's find, so that none goes through the whole text.
        start = 0
        for end_of_another in ";{}":
            start = max(start, self._text.rfind(end_of_another, start, position) + 1)
        return start

    def _outermost(self, position: int) -> Iterator[re.Match[str]]:
        """The braces and semicolons from `position` on that are in no parentheses."""
        depth = 0
        for token in _TOKEN.finditer(self._text, position):
            if token[0] == "(":
                depth += 1
            elif token[0] == ")":
                depth -= 1
            elif depth <= 0 and token[0] in ("{", "}", ";"):
                yield token

    def _closing_brace(self, position: int) -> int | None:
        depth = 0
        for token in self._outermost(position):
            if token[0] == "{":
                depth += 1
            elif token[0] == "}":
                if depth == 0:
                    return token.start()
                depth -= 1
        return None


def list_at(text: str, start: int) -> list[str] | None:
    """The items between the bracket at `start` and its partner. None if it has none."""
    expected: list[str] = []
    items, item_start = [], start + 1
    for position in range(start, len(text)):
        character = text[position]
        is_operator = character in "<>" and expected[-1:] == [")"]
        if character in _CLOSING and not is_operator:
            expected.append(_CLOSING[character])
        elif character == expected[-1]:
            expected.pop()
        if not expected or (character == "," and len(expected) == 1):
            items.append(text[item_start:position].strip())
            item_start = position + 1
        if not expected:
            return items
    return None


def expansion_of(name: str) -> str:
    """A line, to follow `EXPANDS_A_NAME`, that leaves a name in nvcc's preprocessed text."""
    return f"__AOTC_EXPANDED({name})"


def without_names(data: bytes) -> bytes:
    position = data.find(f' 1 "{NAME_MAP}"'.encode())
    return data if position < 0 else data[: data.rfind(b"\n", 0, position) + 1]
