"""What a caller asks of a build."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from aotc.errors import InputError
from aotc.wording import shown

DEFAULT_TIMEOUT = 1800.0
DEFAULT_REMOTE_TIMEOUT = 15.0

_MODULE_SUFFIX = re.compile(r"\.pyc?|(\.(abi3|cp|pypy)[\w-]*)?\.(so|pyd)")


@dataclass(frozen=True)
class JobLimits:
    """The worker count, and each job's time and memory limits. None picks a machine default."""

    workers: int | None = None
    seconds: float = DEFAULT_TIMEOUT
    memory: int | None = None

    def __post_init__(self) -> None:
        given = {"jobs": self.workers, "timeout": self.seconds, "memory_limit": self.memory}
        for name, value in given.items():
            if value is not None and not value > 0:
                raise InputError(name, f"is {value}", "Pass a number above 0.")


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            remedy = "Write I/N, with I from 1 to N, as in 1/4."
            raise InputError("--shard", f"{text!r} is not a shard", remedy)
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


@dataclass(frozen=True)
class RemoteCache:
    url: str = field(repr=False)  # which may hold a password
    read_only: bool
    timeout: float

    def __post_init__(self) -> None:
        if not 0 < self.timeout < 1e9:
            raise InputError("--remote-timeout", f"is {self.timeout}", "Pass seconds above 0.")


@dataclass(frozen=True)
class Request:
    manifest: Path
    out: Path | None
    kernels: tuple[str, ...]
    targets: tuple[str, ...]
    mode: Literal["build", "plan", "check"]
    keep_going: bool
    limits: JobLimits
    remote: RemoteCache | None = None
    scheduler: str | None = None
    shard: Shard | None = None
    traces: tuple[Path, ...] = ()
    drop_losers: bool = False

    def __post_init__(self) -> None:
        if self.shard and self.mode == "check":
            remedy = "Pass --check to the build that follows the shards."
            raise InputError("--shard", "makes no package to check", remedy)

    @property
    def root(self) -> Path:
        return Path(os.path.abspath(self.manifest)).parent

    @property
    def is_partial(self) -> bool:
        return bool(self.kernels or self.targets)

    def package(self, out: str, name: str) -> Path:
        """The package's folder, from the manifest's `out` and `name`. Fails if a module clashes."""
        package = package_folder(self.out or self.root / out, name)
        check_no_namesake(package, name)
        return package


def package_folder(out: Path, name: str) -> Path:
    return Path(os.path.abspath(out)).joinpath(*name.split("."))


def check_no_namesake(package: Path, name: str) -> None:
    """Fail if `kernels.py` is beside `kernels/`, at any level of the name: Python imports one."""
    for folder in [package, *package.parents][: name.count(".") + 1]:
        for module in sorted(folder.parent.glob(f"{folder.name}.*")):
            if _MODULE_SUFFIX.fullmatch(module.name.removeprefix(folder.name)) and module.is_file():
                cause = f"has the import name of {shown(folder)}, so one would hide the other"
                raise InputError(shown(module), cause, "Rename it, or choose another `name`.")
