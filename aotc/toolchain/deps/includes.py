"""Finding every input of a compile, starting from the headers that it read.

The inputs also include each path where the include search found nothing, since a new file there
would shadow a header, and each file that `__has_include` may have probed.
"""

from __future__ import annotations

import functools
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from aotc.toolchain.deps.inputs import (
    EXISTS,
    LISTING,
    SAME,
    SYSTEM,
    Files,
    digest,
    is_toolkits,
    toolkit_name,
)
from aotc.toolchain.deps.staleness import StaleInput, Start, require_unchanged, unchanged_contents
from aotc.toolchain.flags import include_dirs_of, named_files, pre_included
from aotc.toolchain.job import Unit
from aotc.toolchain.nvidia.installation import OWN_HEADERS, find_toolkit
from aotc.toolchain.nvidia.log import NAME_MAP

# These also match the wrappers that libraries define, such as _CCCL_HAS_INCLUDE.
_PROBE = re.compile(r'(?:has_include|HAS_INCLUDE)\w*\s*\(\s*(?:<([^>\n]+)>|"([^"\n]+)")')
_COMPUTED_PROBE = re.compile(
    r'(defined\s*\(?\s*|def\s+)?(?:__has_include\w*+|HAS_INCLUDE\w*+(?=\s*\())(?!\s*\(\s*[<"])'
)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define\b(?:.*\\\r?\n)*.*", re.MULTILINE)
_MACRO_OR_TEST = re.compile(_MACRO.pattern.replace("define", "(?:define|if|elif)"), re.MULTILINE)
_FILE_NAME = re.compile(r'[<"]([\w./+-]*\.\w+)[>"]')


def find_inputs(unit: Unit, listings: Sequence[str], start: Start) -> dict[str, str | None]:
    """The name and state of each input. Raises StaleInput if one changed during the compile.

    `listings` has one header list for each compiler run: a header per line, indented by depth.
    """
    if listings[-1].splitlines()[-1:] != [NAME_MAP]:  # earlier runs may have failed halfway
        raise StaleInput("the list of headers")
    files = Files(Path.cwd())
    user_dirs = include_dirs_of(unit.options)
    inputs: dict[str, str | None] = {}
    defines = [f"#define {name} {value}" for name, value in unit.options.defines]
    defines += (f"#define {flag}" for flag in unit.options.flags)  # any of them may be a -D
    texts = {unit.source: "\n".join([unit.text, *defines])}
    # The search for a --pre-include header starts in the working directory.
    first = [""] if pre_included(unit.options) else []
    if unit.options.compiler == "nvcc":  # nvcc may search the source's folder first or last
        user_dirs = [posixpath.dirname(unit.source), *user_dirs, posixpath.dirname(unit.source)]
    search_path = [*user_dirs, *map(toolkit_name, range(len(find_toolkit().include_dirs)))]
    elsewhere: set[str] = set()
    read = {pair for listing in listings for pair in inclusions(listing, unit.source)}
    for includer, header in read:
        if header not in inputs:
            data = unchanged_contents(header, start)
            inputs[header], texts[header] = digest(data), data.decode(errors="replace")
        folders = [*first, posixpath.dirname(includer), *search_path]
        elsewhere.update(_passed_over(header, [*folders, *_system_folders(header)]))

    # `#pragma once` skips a symlink to a header but reads a copy, so record which of the two each
    # duplicate is.
    firsts: dict[str | None, str] = {}
    for header in sorted(name for name in inputs if not is_toolkits(name)):
        if "once" in texts[header] and firsts.setdefault(inputs[header], header) != header:
            pair = f"{SAME}{firsts[inputs[header]]}\n{header}"
            inputs[pair] = files.state(pair)

    for name in filter(os.path.isfile, named_files(unit.options)):
        inputs[name] = digest(unchanged_contents(name, start))

    probed, listed = _probes(texts, user_dirs, search_path[len(user_dirs) + len(OWN_HEADERS) :])
    inputs.update((LISTING + folder, files.state(LISTING + folder)) for folder in listed)
    for name in (elsewhere | probed) - inputs.keys():
        inputs[EXISTS + name] = files.state(EXISTS + name)
        if inputs[EXISTS + name]:
            require_unchanged(name, start)
    # Creating or deleting a probed file during the compile shows only in its folder's times.
    for folder in listed | {posixpath.dirname(name) for name in probed - inputs.keys()}:
        if os.path.isdir(files.path(folder)):
            require_unchanged(folder or ".", start)
    return dict(sorted(inputs.items()))


def _probes(
    texts: Mapping[str, str], user_dirs: Sequence[str], nvidias: Sequence[str]
) -> tuple[set[str], set[str]]:
    """The files that `__has_include` may have probed, and the folders to watch in full.

    Folders are returned only if a macro computes the probed name, which could then be any file.
    """
    user_texts = {name: text for name, text in texts.items() if not is_toolkits(name)}
    # A probe inside a macro searches from wherever the macro is used.
    reach = {*map(posixpath.dirname, user_texts), *user_dirs}
    probed: set[str] = set()
    is_computed = False
    for name, text in texts.items():
        if "has_include" in text or "HAS_INCLUDE" in text:
            wanted = [angled or quoted for angled, quoted in _PROBE.findall(text)]
            # Another wheel, such as cuRAND's, may add to NVIDIA's folders.
            folders = [*(reach if name in user_texts else user_dirs), *nvidias]
            probed.update(posixpath.join(folder, file) for folder in folders for file in wanted)
            is_computed |= name in user_texts and _computes_a_name(text)
    if not is_computed:
        return probed, set()
    # A file name written in a macro may point outside the watched folders.
    macros = "\n".join(
        macro for text in user_texts.values() for macro in _MACRO_OR_TEST.findall(text)
    )
    spelled, folders = set(_FILE_NAME.findall(macros)), [*reach, *nvidias]
    return probed | {posixpath.join(folder, file) for folder in folders for file in spelled}, reach


def _computes_a_name(text: str) -> bool:
    """Whether a probe's name may come from a macro. Inside one, `<my/x>` may hold a parameter."""
    return "" in _COMPUTED_PROBE.findall(text) or any(map(_PROBE.search, _MACRO.findall(text)))


def include_chain(listing: str, source: str, header: str) -> list[str]:
    """The files from the source down to the header's first inclusion. Empty if it has none."""
    return next((stack for stack in _stacks(listing, source) if stack[-1] == header), [])


def inclusions(listing: str, source: str) -> Iterator[tuple[str, str]]:
    """(includer, header) for each header on disk. In-memory headers are skipped."""
    for *_, includer, header in _stacks(listing, source):
        if not header.startswith(("__nv_", "__aotc_")) or os.path.isfile(header):
            yield includer, header


def _stacks(listing: str, source: str) -> Iterator[list[str]]:
    stack = [source]
    for line in listing.splitlines():
        header = line.lstrip(" ")
        stack = [*stack[: len(line) - len(header) + 1], header]
        yield stack


def _passed_over(header: str, search_path: Sequence[str]) -> Iterator[str]:
    """The paths that the include search may have tried before it found `header`.

    The #include's spelling is not known, so every possible spelling is covered.
    """
    earlier: list[str] = []
    for prefix, is_the_users in map(_as_prefix, search_path):
        if earlier and header.startswith(prefix) and not is_toolkits(header[len(prefix) :]):
            yield from (posixpath.join(other, header[len(prefix) :]) for other in earlier)
        if is_the_users:
            earlier.append(prefix)


@functools.cache
def _as_prefix(folder: str) -> tuple[str, bool]:
    """The start of the names in a folder, and whether a file may come to be there."""
    return folder.rstrip("/") + "/" if folder else "", not is_toolkits(folder)


def _system_folders(header: str) -> list[str]:
    """The system folders in which the host compiler may have found `header`."""
    if not header.startswith(SYSTEM):
        return []
    return [header.rsplit("/", depth)[0] for depth in range(1, min(4, header.count("/")))]
