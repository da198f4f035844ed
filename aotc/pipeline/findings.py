"""The diagnostics of many jobs, merged so that each fault is told once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aotc.errors import BuildError
from aotc.manifest.targets import in_order
from aotc.pipeline.plan import PlannedUnit
from aotc.toolchain.job import Job
from aotc.toolchain.log import Diagnostic, Severity
from aotc.wording import shown

_MOST_NAMED = 3

# Types, names and sizes, by which the same fault reads differently in each variant.
_PARTICULARS = re.compile(r"""\"[^"]*"|'[^']*'|`[^`]*`|0x[\da-f]+""")


@dataclass
class Finding:
    severity: Severity
    place: str
    first: Diagnostic
    messages: dict[str, None] = field(default_factory=dict)
    variants: dict[str, None] = field(default_factory=dict)
    targets: set[str] = field(default_factory=set)

    @property
    def body(self) -> str:
        """All that follows the place and the severity."""
        message, *others = self.messages
        lines = [message, *self.first.detail]
        lines += [f"  also: {other}" for other in _some(others)]
        lines.append(f"  in {', '.join(_some(list(self.variants)))}")
        lines.append(f"  for {', '.join(in_order(self.targets))}")
        if self.first.remedy:
            lines.append(f"  {self.first.remedy}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.body}"


class CompileError(BuildError):
    def __init__(self, findings: Sequence[Finding]) -> None:
        first = next(finding for finding in findings if finding.severity == "error")
        super().__init__(first.place, first.first.message, first.first.remedy)
        self.findings = findings

    def messages(self) -> list[tuple[str, str, str]]:
        return [(finding.severity, finding.place, finding.body) for finding in self.findings]


def merge(
    root: Path, reports: Iterable[tuple[PlannedUnit, Job, Sequence[Diagnostic]]]
) -> list[Finding]:
    """Warnings first, since the errors should be nearest the prompt."""
    findings: dict[tuple[object, ...], Finding] = {}
    for planned, job, diagnostics in reports:
        for diagnostic in diagnostics:
            gist = _PARTICULARS.sub("", diagnostic.message)
            # Without a line, only the remedy and the detail tell two faults apart.
            rest = () if diagnostic.line else (diagnostic.remedy, diagnostic.detail)
            key = diagnostic.severity, diagnostic.file, diagnostic.line, gist, rest
            if key not in findings:
                place = shown(root / (diagnostic.file or job.unit.source))
                place += f":{diagnostic.line}" if diagnostic.line else ""
                findings[key] = Finding(diagnostic.severity, place, diagnostic)
            finding = findings[key]
            finding.messages[diagnostic.message] = None
            finding.targets.update(planned.targets_of(job))
            for entry in diagnostic.entries or range(len(planned.variants)):
                finding.variants.update(dict.fromkeys(v.name for v in planned.variants[entry]))
    return sorted(findings.values(), key=lambda finding: finding.severity == "error")


def _some(items: list[str]) -> list[str]:
    rest = len(items) - _MOST_NAMED
    return items if rest <= 1 else [*items[:_MOST_NAMED], f"and {rest} more"]
