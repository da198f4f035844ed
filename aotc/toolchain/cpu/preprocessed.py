"""Preprocessed C++, in which the few things that no macro can replace are replaced."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator

from aotc.toolchain.inputs import SYSTEM

# Inline PTX becomes a call of this, with a number. Only the link shows which calls are reached.
INLINE_PTX = "__aotc_inline_ptx_"

INDICES = ("threadIdx", "blockIdx", "blockDim", "gridDim")

_MARKER = re.compile(r'# (\d+) "(.*)"((?: \d)*)')
_SKIPPED = r"""
    ^\#.* | R"(?P<fence>[^(\s]*)\((?s:.*?)\)(?P=fence)" | "(?:\\.|[^"\\\n])*"
    | \b\d[\w']* | '(?:\\.|[^'\\\n])*'
"""
_CUDA_ONLY = re.compile(
    rf"""{_SKIPPED}
    | (?P<asm>\b(?:asm|__asm|__asm__)\b[\s\w]*\()
    | (?P<index>\b(?:{"|".join(INDICES)})\b)
    | (?P<dropped>\b__noinline__\b | (?<!operator)<<<[^;]*?>>>(?=\s*\())
    """,
    re.VERBOSE | re.MULTILINE,
)
_PARENTHESES = re.compile(rf"{_SKIPPED} | [()]", re.VERBOSE | re.MULTILINE)
_REDECLARED = re.compile(
    r"\b(?:typedef\b[^;{]*?|using\s)\b(u?int(?:\d+|ptr|max)_t|u(?:char|short|int|long)|s?size_t"
    r"|ptrdiff_t|(?:float|double|time|key|id|mode|off)_t)\s*[;=]"
    r"|\b(?!return\b)\w+[\s*&]+(gammaf?|select|s?rand(?:om)?|lerp|r?index|finite|drem|scalb|ffs|div"
    r"|remove|rename|time|timezone|system|significand|signgam|basename|drand48)\s*[(;=[]"
)
# C++ wants it before `extern` and `thread_local`, and CUDA does not mind.
_LATE_ALIGNAS = re.compile(
    r"((?:\b(?:extern|static|volatile|thread_local)\s+(?:\#.*\s+)*)+)"
    r"(alignas\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))"
)
# A source's own limits for a narrow float replace ours. `half` names __half, and so on.
_OWN_LIMITS = re.compile(r"\b(?:struct|class)\s+(?:std\s*::\s*)?numeric_limits\s*<[\s:]*(\w+)\s*>")
_OUR_LIMITS = r"template <> struct numeric_limits<__{}> : __aotc_narrow_limits<[^>]*> {{}};"
_NO_INSTRUCTION = re.compile(r'\s*""\s*[:)]')


class Preprocessed:
    """`portable` gives a path its name as an input. The markers then hold only such names.

    `inline_ptx` gains the place of each, whose number is its index.
    """

    def __init__(
        self, text: str, portable: Callable[[str], str], inline_ptx: list[tuple[str, int]]
    ) -> None:
        self._portable = portable
        self._system: set[str] = set()
        self._headers: list[str] = []
        self._inline_ptx = inline_ptx
        runs: list[tuple[bool, list[str]]] = []  # each starts with a marker
        depth = 0
        for line in text.split("\n"):
            if marker := _MARKER.fullmatch(line):
                path = os.fsdecode(codecs.escape_decode(os.fsencode(marker[2]))[0])
                name, flags = self._name(path), marker[3].split()
                if "1" in flags and not path.startswith("<"):  # as in <built-in>
                    self._headers.append(" " * depth + name)
                    self._system.update([name] if "3" in flags else ())
                depth += ("1" in flags) - ("2" in flags)
                is_own = name not in self._system
                if not runs or runs[-1][0] != is_own:
                    runs.append((is_own, []))
                line = f'# {marker[1]} "{_escaped(name)}"{marker[3]}'
            if runs:
                runs[-1][1].append(line)
        texts = [(is_own, "\n".join(lines)) for is_own, lines in runs]
        # An index is read faster through a function, but a source may declare the name for itself.
        own = "\n".join(text for is_own, text in texts if is_own)
        self._built_in = {
            n for n in INDICES if not re.search(rf"\b{n}\b(?!\s*\.)|(\.|::|->)\s*{n}\b", own)
        }
        self._runs = [(is_own, self._replaced(text) if is_own else text) for is_own, text in texts]
        for name in _OWN_LIMITS.findall(own):
            ours = re.compile(_OUR_LIMITS.format(name.removeprefix("__")))
            self._runs = [(is_own, ours.sub("", text)) for is_own, text in self._runs]
        self._redeclared = {a or b for a, b in _REDECLARED.findall(re.sub(r"(?m)^#.*", "", own))}

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self._runs)

    def attempts(self) -> Iterator[str]:
        """If the text fails, that may be for names of the C library's that NVRTC leaves free."""
        yield self.text
        if self._redeclared:
            names = re.compile(
                rf"{_SKIPPED} | (?<!std::)\b(?P<name>{'|'.join(self._redeclared)})\b",
                re.VERBOSE | re.MULTILINE,
            )
            yield "\n".join(
                names.sub(lambda match: "__aotc_" * bool(match["name"]) + match[0], text)
                if is_own
                else text
                for is_own, text in self._runs
            )

    @property
    def listing(self) -> str:
        """The headers that were read, one to a line and indented by depth."""
        return "\n".join(self._headers)

    def _name(self, path: str) -> str:
        name = self._portable(path)
        return SYSTEM + name if os.path.isabs(name) else name

    def _replaced(self, text: str) -> str:
        parts, done = [], 0
        text = _LATE_ALIGNAS.sub(r"\2 \1", text)
        for match in _CUDA_ONLY.finditer(text):
            is_index = match["index"] in self._built_in
            if match.start() < done or not (match["asm"] or match["dropped"] or is_index):
                continue
            end, replacement = match.end(), f"__aotc::{match[0]}_()" if is_index else ""
            if match["asm"]:
                end = _after_parentheses(text, end)
                name = f"{INLINE_PTX}{len(self._inline_ptx)}"
                replacement = f"({{ extern void {name}(); {name}(); }})"
                if _NO_INSTRUCTION.match(text, match.end()):
                    replacement = 'asm volatile("" ::: "memory")'
                self._inline_ptx.append(_place(text, match.start()))
            lines = re.findall(r"\n(?:#.*\n)*", text[match.start() : end])
            parts += [text[done : match.start()], replacement, *lines]
            done = end
        return "".join([*parts, text[done:]])


def _after_parentheses(text: str, start: int) -> int:
    depth = 1
    for match in _PARENTHESES.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if not depth:
            return match.end()
    return len(text)


def _place(text: str, offset: int) -> tuple[str, int]:
    start = text.rfind("\n# ", 0, offset) + 1
    marker = _MARKER.match(text, start)
    assert marker is not None
    name = re.sub(r"\\(.)", r"\1", marker[2])
    return name, int(marker[1]) + text.count("\n", marker.end() + 1, offset)


def _escaped(name: str) -> str:
    return re.sub(r'["\\]', r"\\\g<0>", name)
