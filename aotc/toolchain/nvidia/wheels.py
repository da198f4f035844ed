"""Finding an installed wheel by its `.dist-info` folder.

importlib.metadata does this too, but importing it takes twice as long as starting Python.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import NamedTuple

_SUFFIX = ".dist-info"


class Wheel(NamedTuple):
    site: str  # the folder that it is installed in
    metadata: str  # the name of its folder there, such as nvidia_nvfatbin-13.0.85.dist-info

    @property
    def version(self) -> str:
        return self.metadata.removesuffix(_SUFFIX).partition("-")[2]

    def locate(self, file: str) -> str:
        return os.path.join(self.site, *file.split("/"))

    def record(self) -> str:
        """The RECORD file, with each file's path, hash and size. Empty if there is none."""
        path = self.locate(f"{self.metadata}/RECORD")
        with contextlib.suppress(OSError), open(path, encoding="utf-8") as file:
            return file.read()
        return ""

    def files(self) -> list[str]:
        return [self.locate(line.rsplit(",", 2)[0]) for line in self.record().splitlines()]


def find_wheel(name: str) -> Wheel | None:
    """The first installed wheel of that name on `sys.path`, or None."""
    return _installed().get(name.replace("-", "_"))


def find_program(wheel: str, name: str) -> str | None:
    """The path of a program, if the wheel that brings it is installed."""
    files = found.files() if (found := find_wheel(wheel)) else ()
    return next((file for file in files if os.path.basename(file) in (name, f"{name}.exe")), None)


@functools.cache
def _installed() -> dict[str, Wheel]:
    wheels: dict[str, Wheel] = {}
    for site in map(os.path.abspath, sys.path):
        with contextlib.suppress(OSError):
            for name in os.listdir(site):
                if name.endswith(_SUFFIX):
                    wheels.setdefault(name.partition("-")[0].lower(), Wheel(site, name))
    return wheels
