"""What a caller asks of a build."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aotc.errors import InputError

DEFAULT_TIMEOUT = 1800.0


@dataclass(frozen=True)
class Limits:
    """For each job. None takes a default from the machine."""

    workers: int | None = None
    seconds: float = DEFAULT_TIMEOUT
    memory: int | None = None

    def __post_init__(self) -> None:
        given = {"jobs": self.workers, "timeout": self.seconds, "memory_limit": self.memory}
        for name, value in given.items():
            if value is not None and not value > 0:
                raise InputError(name, f"is {value}", "Pass a number above 0.")


@dataclass(frozen=True)
class Request:
    manifest: Path
    out: Path | None
    kernels: tuple[str, ...]
    targets: tuple[str, ...]
    mode: Literal["build", "plan", "check"]
    keep_going: bool
    limits: Limits

    @property
    def root(self) -> Path:
        return Path(os.path.abspath(self.manifest)).parent

    @property
    def is_partial(self) -> bool:
        return bool(self.kernels or self.targets)

    def package(self, out: str, name: str) -> Path:
        """The package's folder, given the manifest's `out` and `name`."""
        return package_folder(self.out or self.root / out, name)


def package_folder(out: Path, name: str) -> Path:
    return Path(os.path.abspath(out)).joinpath(*name.split("."))
