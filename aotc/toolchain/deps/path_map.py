"""Spelling folders to a compiler so that they read the same on any machine.

`assert` puts paths into the code as they are spelled, and line info makes them absolute. NVRTC has
no flag to remap them, so on Linux they are spelled through /proc.
"""

from __future__ import annotations

import os
import posixpath
from typing import Self

from aotc.toolchain.deps.inputs import is_toolkits, with_real_paths

HERE = "/proc/self/cwd/"
CAN_MOUNT = os.path.isdir(HERE)

_FIRST_DESCRIPTOR = 200


class PathMap:
    """Its spellings hold until it is closed, here and in a child that inherits `descriptors`.

    `mirror` is the folder that stands for the root, while a compile runs in a mirror.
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
        """`folder` is named as inputs are."""
        if folder not in self._spellings:
            path = with_real_paths(folder) or "."
            if self.mirror and not is_toolkits(folder) and os.path.isabs(path):
                path = self.mirror + path if os.path.isdir(self.mirror + path) else path
            can_mount = CAN_MOUNT and os.path.isdir(path)
            self._spellings[folder] = self._mount(path) if can_mount else path
        return self._spellings[folder]

    def portable(self, text: str) -> str:
        """With each path in it named as inputs are."""
        for folder, spelling in sorted(self._spellings.items(), key=lambda pair: -len(pair[1])):
            if os.path.isabs(spelling):
                text = text.replace(f"{spelling}/", posixpath.join(folder, ""))
        return text.replace(HERE, "")

    def _mount(self, path: str) -> str:
        import fcntl

        opened = os.open(path, os.O_RDONLY)
        self.descriptors.append(fcntl.fcntl(opened, fcntl.F_DUPFD, _FIRST_DESCRIPTOR))
        os.close(opened)
        return f"/proc/self/fd/{self.descriptors[-1]}"
