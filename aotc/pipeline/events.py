"""What a build tells its caller, as it goes and at the end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aotc.pipeline.findings import Finding


@dataclass(frozen=True)
class BuildResult:
    package: Path
    variants: int
    compiled: int  # jobs
    cached: int
    partial: bool
    warnings: Sequence[Finding]


class Progress:
    """Does nothing; a subclass shows it."""

    def started(self, jobs: int) -> None:
        pass

    def finished(self, label: str, targets: Sequence[str], seconds: float, failed: bool) -> None:
        pass
