"""Giving folders to a compiler under paths that are the same on every machine.

`assert` embeds paths in the code as they were given, and line info makes them absolute. NVRTC has
no flag to remap them, so on Linux the paths go through /proc/self.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from typing import Self

from aotc.toolchain.deps.inputs import is_toolkits, with_real_paths
from aotc.toolchain.platforms import HAS_PROC, with_slashes

HERE = "/proc/self/cwd/"

_FIRST_DESCRIPTOR = 200


class PathMap:
    """Maps folders to the paths that the compiler is given for them.

    The paths are valid until the map is closed, in this process and in a child that inherits
    `descriptors`. `mirror` is the root of the mirror tree (headers/mirror.py), if one is in use.
    """

    def __init__(self, mirror: str = "") -> None:
        self.mirror = mirror
        self.descriptors: list[int] = []
        self._spellings: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    def spell(self, folder: str) -> str:
        """The path to give the compiler for `folder`, which is an input name (see inputs.py)."""
        if folder not in self._spellings:
            path = with_real_paths(folder) or "."
            if self.mirror and not is_toolkits(folder) and os.path.isabs(path):
                path = self.mirror + path if os.path.isdir(self.mirror + path) else path
            can_open = HAS_PROC and os.path.isdir(path)
            self._spellings[folder] = self._open(path) if can_open else with_slashes(path)
        return self._spellings[folder]

    def portable(self, text: str) -> str:
        """Turn the compiler's paths in `text` back into input names."""
        for folder, spelling in sorted(self._spellings.items(), key=lambda pair: -len(pair[1])):
            if os.path.isabs(spelling):
                for separator in {"/", os.sep}:
                    text = text.replace(spelling + separator, posixpath.join(folder, ""))
        return text.replace(HERE, "")

    def _open(self, path: str) -> str:
        import fcntl

        opened = os.open(path, os.O_RDONLY)
        self.descriptors.append(fcntl.fcntl(opened, fcntl.F_DUPFD, _FIRST_DESCRIPTOR))
        os.close(opened)
        return f"/proc/self/fd/{self.descriptors[-1]}"


def name_in_line_info(path: str, portable: Callable[[str], str]) -> str:
    """The input name for a path of the line info, which the compiler may have made absolute."""
    return portable(with_slashes(path)).removeprefix(with_slashes(os.path.join(os.getcwd(), "")))
