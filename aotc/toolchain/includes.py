"""From the headers that a compile read to all that its result depends on.

That is more than those headers: also each place where the search for one found nothing, since a
new file there would shadow it, and each file that `__has_include` may have probed.
"""

from __future__ import annotations

import os
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from aotc.toolchain.flags import include_dirs_of
from aotc.toolchain.inputs import EXISTS, LISTING, Files, digest, is_nvidias, toolkit_name
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.job import Unit

# Also matches the wrappers that libraries define, such as _CCCL_HAS_INCLUDE.
_PROBE = re.compile(r'(?:has_include|HAS_INCLUDE)\w*\s*\(\s*(?:<([^>\n]+)>|"([^"\n]+)")')
_COMPUTED_PROBE = re.compile(r'(defined\s*\(?\s*|def\s+)?__has_include\w*+(?!\s*\(\s*[<"])')

# File times lag the clock by up to a timer tick, or are kept only to the second or two.
_TICK_NS, _COARSE_NS = 20_000_000, 2_000_000_000


class Unsettled(Exception):
    """A file changed while the compiler ran, so nobody knows which version it saw."""


def find_inputs(unit: Unit, listings: Sequence[str], started_ns: int) -> dict[str, str | None]:
    """`listings` are what NVRTC printed for -H: a header to a line, indented by its depth."""
    files = Files(Path.cwd())
    own_dirs = include_dirs_of(unit.options)
    search_path = [*own_dirs, *map(toolkit_name, range(len(find_toolkit().include_dirs)))]
    inputs: dict[str, str | None] = {}
    texts = {
        unit.source: "\n".join([unit.text, *map(str, (unit.options.defines, unit.options.flags))])
    }
    elsewhere: set[str] = set()
    for includer, header in {pair for listing in listings for pair in _pairs(listing, unit.source)}:
        if header not in inputs:
            data = _settled_contents(files.path(header), header, started_ns)
            inputs[header], texts[header] = digest(data), data.decode(errors="replace")
        elsewhere.update(_passed_over(header, [posixpath.dirname(includer), *search_path]))

    # A probe inside a macro searches from wherever the macro is used.
    beside = {posixpath.dirname(name) for name in texts if not is_nvidias(name)}
    probed: set[str] = set()
    for name, text in texts.items():
        folders = own_dirs if is_nvidias(name) else [*beside, *own_dirs]
        if "has_include" in text or "HAS_INCLUDE" in text:
            wanted = [angled or quoted for angled, quoted in _PROBE.findall(text)]
            probed.update(posixpath.join(folder, file) for folder in folders for file in wanted)
            if not is_nvidias(name) and "" in _COMPUTED_PROBE.findall(text):
                inputs.update((LISTING + f, files.state(LISTING + f)) for f in folders)

    for name in (elsewhere | probed) - inputs.keys():
        inputs[EXISTS + name] = files.state(EXISTS + name)
        if inputs[EXISTS + name]:
            _require_settled(files.path(name), name, started_ns)
    # A probed file that came or went leaves a trace only in its folder.
    folders_probed = {posixpath.dirname(name) for name in probed - inputs.keys()}
    folders_probed |= {name.removeprefix(LISTING) for name in inputs if name.startswith(LISTING)}
    for folder in folders_probed:
        if os.path.isdir(files.path(folder)):
            _require_settled(files.path(folder), folder or ".", started_ns)
    return dict(sorted(inputs.items()))


def include_chain(listing: str, source: str, header: str) -> list[str]:
    """The files from the source down to the header's first inclusion. Empty if it has none."""
    return next((stack for stack in _stacks(listing, source) if stack[-1] == header), [])


def _pairs(listing: str, source: str) -> Iterator[tuple[str, str]]:
    """Each header, after the file that included it."""
    if listing.splitlines()[-1:] != ["__nv_name_map"]:
        raise Unsettled("the list of headers")
    for *_, includer, header in _stacks(listing, source):
        if not header.startswith(("__nv_", "__aotc_")):
            yield includer, header


def _stacks(listing: str, source: str) -> Iterator[list[str]]:
    stack = [source]
    for line in listing.splitlines():
        header = line.lstrip(" ")
        stack = [*stack[: len(line) - len(header) + 1], header]
        yield stack


def _passed_over(header: str, search_path: Sequence[str]) -> Iterator[str]:
    """How the include was spelled is not known, so this allows for every spelling."""
    for index, folder in enumerate(search_path):
        prefix = folder.rstrip("/") + "/" if folder else ""
        spelling = header.removeprefix(prefix)
        if header.startswith(prefix) and not is_nvidias(spelling):
            earlier = (other for other in search_path[:index] if not is_nvidias(other))
            yield from (posixpath.join(other, spelling) for other in earlier)


def _settled_contents(path: str, name: str, started_ns: int) -> bytes:
    try:
        if not os.path.isfile(path):
            raise Unsettled(name)
        data = Path(path).read_bytes()
    except OSError:
        raise Unsettled(name) from None
    _require_settled(path, name, started_ns)  # after reading, so that it vouches for `data`
    return data


def _require_settled(path: str, name: str, started_ns: int) -> None:
    try:
        statuses = [os.stat(path), os.lstat(path)]
    except OSError:
        raise Unsettled(name) from None
    for status in statuses:
        # No program can set the change time back, and a rename moves it too. Windows has none.
        changed_ns = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        if changed_ns + (_TICK_NS if changed_ns % 1_000_000_000 else _COARSE_NS) >= started_ns:
            raise Unsettled(name)
