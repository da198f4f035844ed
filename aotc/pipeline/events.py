"""What a build tells its caller, as it goes and at the end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aotc.toolchain.deps.inputs import with_real_paths
from aotc.wording import shown


class Message(NamedTuple):
    """An error or a warning. Its paths are input names, so a stamp can store and replay it."""

    severity: str
    file: str
    line: int | None
    text: str
    remedy: str = ""

    def located(self, root: Path) -> tuple[str, str, str]:
        """The severity, the place as the user would type it, and the text."""
        file = self.file if "://" in self.file else shown(root / with_real_paths(self.file))
        place = file + (f":{self.line}" if self.line else "")
        remedy = f"\n  {self.remedy}" if self.remedy else ""
        return self.severity, place, with_real_paths(self.text + remedy)


class Compile(NamedTuple):
    """A job that the cache could not serve."""

    unit: str
    source: str
    targets: Sequence[str]
    reason: str


class Status(NamedTuple):
    """How far a running job has come."""

    phase: str
    seconds: float
    memory: int
    last_seconds: float | None = None  # what it took in an earlier build


@dataclass(frozen=True)
class BuildResult:
    package: Path
    root: Path
    variants: int
    compiled: int  # jobs compiled; with --plan, jobs that would be
    cached: int
    partial: bool
    warnings: Sequence[Message] = ()
    compiles: Sequence[Compile] = ()
    slowest: Sequence[tuple[str, float]] = ()  # units, with their seconds on all targets
    changed: bool = False  # whether any file of the package changed
    downloaded: int = 0  # of the cached jobs, those that came from the remote cache
    on_cluster: int = 0  # of the compiled jobs, those that the cluster ran
    pruned: int = 0  # variants left out, which `variants` does not count


class Progress:
    """Callbacks for a build's progress. They do nothing unless a subclass overrides them."""

    def started(self, compiles: Sequence[Compile]) -> None:
        pass

    def running(self, compile: Compile, status: Status) -> None:
        """Called several times a second, for each job that runs on this machine."""

    def finished(self, compile: Compile, seconds: float, failed: bool) -> None:
        pass
