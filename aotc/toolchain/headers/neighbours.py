"""The headers beside a source, for a host preprocessor that reads the source from elsewhere.

`-iquote` would do for the source, but would also lead every header's quoted includes there first.
"""

from __future__ import annotations

import os
import posixpath
import re

from aotc.manifest.model import Options
from aotc.toolchain.deps.inputs import with_real_paths
from aotc.toolchain.deps.path_map import PathMap
from aotc.toolchain.flags import include_dirs_of, pre_included
from aotc.toolchain.job import Unit

_QUOTED = re.compile(r'^([ \t]*#[ \t]*include[ \t]*")([^"/\n][^"\n]*)', re.MULTILINE)
_COMPUTED = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w|__has_include\s*\((?!\s*<)", re.MULTILINE)


def with_full_paths(text: str, folder: str, paths: PathMap) -> str:
    """Each quoted include of a file that is in the folder then names it by its full path."""

    def spelled(include: re.Match[str]) -> str:
        is_there = os.path.isfile(os.path.join(with_real_paths(folder), include[2]))
        return f"{include[1]}{_full(folder, paths)}/{include[2]}" if is_there else include[0]

    return _QUOTED.sub(spelled, text)


def pre_includes(options: Options, paths: PathMap) -> str:
    """The search for a header that a flag includes starts in the working folder."""
    lines = []
    for header in pre_included(options):
        folder, name = posixpath.split(header)
        if os.path.isfile(with_real_paths(header)):
            folder = _full(folder, paths)
        lines.append(f'#include "{posixpath.join(folder, name)}"\n')
    return "".join(lines)


def search_flags(unit: Unit, paths: PathMap) -> list[str]:
    """The source's folder is searched last, unless the source computes a header's name."""
    folder = posixpath.dirname(unit.source)
    if _COMPUTED.search(unit.text):
        return [f"-iquote{paths.spell(folder)}"]
    names = [folder, *include_dirs_of(unit.options)]
    own, *searched = (os.path.realpath(with_real_paths(name)) for name in names)
    # GCC ignores the -I of a folder that is also named by -idirafter.
    return [] if own in searched else [f"-idirafter{paths.spell(folder)}"]


def _full(folder: str, paths: PathMap) -> str:
    """Without /proc, a folder may be spelled from the working directory."""
    return os.path.abspath(paths.spell(folder))
