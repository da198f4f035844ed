"""Emulating under NVRTC the macros that identify nvcc, its host compiler and the OS.

Defining them outright would mislead NVIDIA's headers, and any #if that has a branch for NVRTC. So
in the user's files, every other use is renamed to a macro of ours that has nvcc's value.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from aotc.toolchain.nvidia.installation import OWN_HEADERS, find_toolkit

PREFIX = "__aotc_as_nvcc_"

_NVCCS_OWN = ("__NVCC__", "__CUDACC_EXTENDED_LAMBDA__", "__CUDACC_RELAXED_CONSTEXPR__")
# The values are always those of GCC 12.2 on x86-64 Linux, so builds match across machines.
_SWITCHES = """
    __GNUC_STDC_INLINE__ __GXX_EXPERIMENTAL_CXX0X__ __GXX_RTTI __GXX_WEAK__ __STRICT_ANSI__
    __DEPRECATED __linux __linux__ __gnu_linux__ __unix __unix__ __ELF__
    __x86_64 __x86_64__ __amd64 __amd64__
    __k8 __k8__ __FXSR__ __MMX__ __SSE__ __SSE2__ __SSE_MATH__ __SSE2_MATH__ __MMX_WITH_SSE__
"""
VALUES = {
    **dict.fromkeys([*_NVCCS_OWN, *_SWITCHES.split()], "1"),
    "__GNUC__": "12",
    "__GNUG__": "12",
    "__GNUC_MINOR__": "2",
    "__GNUC_PATCHLEVEL__": "0",
    "__VERSION__": '"12.2.0"',
    "__GXX_ABI_VERSION": "1017",
    "__GLIBC__": "2",
    "__GLIBC_MINOR__": "36",
}
WITHOUT_HOST_MACROS = "#define __AOTC_NO_HOST_MACROS\n"  # goes before DEFINITIONS
# Code takes them to mean that `long` has 64 bits, so Windows gets none, as it does under nvcc.
_IF_AS_ON_LINUX = "#elif defined(__LP64__) && !defined(__AOTC_NO_HOST_MACROS)\n"
# A value from `defines` or `flags` takes precedence.
DEFINITIONS = "".join(
    f"#ifdef {name}\n#define {PREFIX}{name} {name}\n"
    + ("#else\n" if name in _NVCCS_OWN else _IF_AS_ON_LINUX)
    + f"#define {PREFIX}{name} {value}\n#endif\n"
    for name, value in VALUES.items()
)

_NAME = re.compile(rf"\b(?:{'|'.join(VALUES)})\b")
_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])* | /\*.*?\*/ | R"(?P<fence>[^(\s"]*)\(.*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])' | \\\n""",
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+).*", re.MULTILINE)
_NVRTC = re.compile(r"__CUDACC_RTC|NVRTC")
_NOT_NVRTC = re.compile(r"(?:ifndef|!\s*(?:defined)?)[\s(]*\w*(?:__CUDACC_RTC|NVRTC)")
_NVIDIAS_LIBRARY = re.compile(r"(?:^|/)(?:cute|cutlass)/")


def uses_host_macros(text: str) -> bool:
    """Whether a renamed text depends on a macro of the host compiler or of the system."""
    return not set(re.findall(rf"{PREFIX}(\w+)", text)) <= set(_NVCCS_OWN)


def renamed(text: str) -> str:
    """Add `PREFIX` to each use of an emulated macro. Line numbers do not change."""
    parts, done = [], 0
    for offset in _uses(text):
        parts += [text[done:offset], PREFIX]
        done = offset
    return "".join([*parts, text[done:]])


def as_written(log: str) -> str:
    """Undo the renaming of macros and `pow` in a log, except in symbols, which are parsed later."""
    return re.sub(rf'{PREFIX}(?=_)|(?<=[":]){PREFIX}', "", log)


def line_of_first_use(text: str) -> int | None:
    return next((text.count("\n", 0, offset) + 1 for offset in _uses(text)), None)


def may_need_renaming(name: str, data: bytes) -> bool:
    """Whether a header names an emulated macro. NVIDIA's headers, even copies, are exempt.

    They are already written for NVRTC.
    """
    text = data.decode("latin-1")
    return bool(_NAME.search(text)) and not ("NVIDIA" in text[:2000] and _is_named_as_nvidias(name))


def _is_named_as_nvidias(name: str) -> bool:
    parts, folders = name.split("/"), find_toolkit().include_dirs[len(OWN_HEADERS) :]
    return bool(_NVIDIAS_LIBRARY.search(name)) or any(
        os.path.isfile(os.path.join(folder, *parts[start:]))
        for folder in folders
        for start in range(len(parts))
    )


@dataclass
class _Conditional:
    """From an #if to its #endif. An #if right after an #else counts as an #elif."""

    tests: list[re.Match[str]] = field(default_factory=list)
    last_branch_is_nvrtcs: bool = False


def _uses(text: str) -> Iterator[int]:
    """The offset of each name to rename."""
    if not _NAME.search(text):
        return
    code = _NOT_CODE.sub(lambda match: " " * len(match[0]), text)
    kept = {
        name.start() for line in _kept_lines(code) for name in _NAME.finditer(code, *line.span())
    }
    yield from (name.start() for name in _NAME.finditer(code) if name.start() not in kept)


def _kept_lines(code: str) -> Iterator[re.Match[str]]:
    """The directives to leave unrenamed: includes, and tests that already handle NVRTC."""
    enclosing: list[_Conditional] = []
    previous = None
    for line in _DIRECTIVE.finditer(code):
        keyword = line[1]
        if keyword.startswith("include") or _NVRTC.search(line[0]):
            yield line
        if keyword.startswith("if"):
            follows_else = (
                previous and previous[1] == "else" and code[previous.end() : line.start()].isspace()
            )
            enclosing.append(
                _Conditional(enclosing[-1].tests if enclosing and follows_else else [])
            )
        if enclosing and keyword.startswith(("if", "elif", "else")):
            *outer, conditional = enclosing
            conditional.tests.append(line)
            is_for_nvrtc = bool(_NVRTC.search(line[0])) and not _NOT_NVRTC.search(line[0])
            conditional.last_branch_is_nvrtcs = is_for_nvrtc
            if is_for_nvrtc or (keyword == "else" and _NOT_NVRTC.search(conditional.tests[-2][0])):
                yield from conditional.tests
            elif any(other.last_branch_is_nvrtcs for other in outer) and "__NVCC__" in line[0]:
                yield line  # the outer #if admits both compilers, and this one tells them apart
        elif enclosing and keyword == "endif":
            enclosing.pop()
        previous = line
