"""Merging the diagnostics of many jobs, so that each problem is reported once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

from aotc.errors import BuildError
from aotc.manifest.targets import in_order
from aotc.pipeline.events import Message
from aotc.pipeline.execute.lookup import Step
from aotc.pipeline.verify.performance import excess_losses
from aotc.toolchain.deps.inputs import is_toolkits
from aotc.toolchain.job import SETUP_KEY, Diagnostic
from aotc.wording import abridged

# The types, names and sizes that make one error's text differ between variants.
_PARTICULARS = re.compile(r"""\"[^"]*"|'[^']*'|`[^`]*`|0x[\da-f]+""")


@dataclass
class _Merged:
    first: Diagnostic
    messages: dict[str, None] = field(default_factory=dict)
    variants: dict[str, None] = field(default_factory=dict)
    targets: set[str] = field(default_factory=set)
    is_exact: bool = True

    def as_message(self) -> Message:
        message, *others = self.messages
        lines = [message, *self.first.detail]
        lines += [f"  also: {other}" for other in abridged(others)]
        where = "in" if self.is_exact else "while compiling"
        lines.append(f"  {where} {', '.join(abridged(list(self.variants)))}")
        lines.append(f"  for {', '.join(in_order(self.targets))}")
        first = self.first
        return Message(first.severity, first.file, first.line, "\n".join(lines), first.remedy)


class CompileError(BuildError):
    def __init__(self, root: Path, messages: Sequence[Message]) -> None:
        self._located = [message.located(root) for message in messages]
        _, place, text = next(located for located in self._located if located[0] == "error")
        remedy = next(message.remedy for message in messages if message.severity == "error")
        super().__init__(place, text.partition("\n")[0], remedy)

    def messages(self) -> list[tuple[str, str, str]]:
        return self._located


def merge(reports: Iterable[tuple[Step, Sequence[Diagnostic]]]) -> list[Message]:
    """Merge duplicates, and add an error for each performance loss that is over its limit.

    Warnings come first, so that the errors are nearest the prompt.
    """
    merged: dict[tuple[object, ...], _Merged] = {}
    for step, diagnostics in reports:
        served = step.planned.variants
        excess = excess_losses(step.planned, step.job, diagnostics)
        for found in filterfalse(_is_nvidias_own_notice, [*diagnostics, *excess]):
            found = replace(found, file=found.file or step.job.unit.source)
            if found.file == SETUP_KEY:
                found = _at_setup_key(found, step)
            gist = _PARTICULARS.sub("", found.message)
            # Without a line, only the remedy and the detail tell two faults apart.
            rest = () if found.line else (found.remedy, found.detail)
            key = found.severity, found.file, found.line, gist, rest
            fault = merged.setdefault(key, _Merged(found))
            fault.messages[found.message] = None
            fault.is_exact &= found.is_exact
            fault.targets.update(step.planned.targets_of(step.job))
            for entry in found.entries or range(len(served)):
                fault.variants.update(dict.fromkeys(variant.name for variant in served[entry]))
    messages = [fault.as_message() for fault in merged.values()]
    return sorted(messages, key=lambda message: message.severity == "error")


def _at_setup_key(found: Diagnostic, step: Step) -> Diagnostic:
    """Place an error at the `setup` of the first kernel that it may concern."""
    planned = step.planned
    entries = [planned.unit.entries[index] for index in found.entries] or planned.unit.entries
    concerned = [variant for variant, setup in planned.setups.items() if setup.entry in entries]
    named = (v for v in concerned if f"`{planned.setups[v].function}`" in found.message)
    key = next(named, concerned[0]).kernel.key / "setup"
    message = f"{key.dotted}: {found.message}"
    return replace(found, message=message, file=Path(key.file).name, line=key.line())


def _is_nvidias_own_notice(found: Diagnostic) -> bool:
    """Whether a warning is CUDA 12.9 deprecating old GPUs, or something that its own CUB uses.

    The user can fix neither: old GPUs are the reason to choose CUDA 12.
    """
    if found.severity != "warning" or "deprecated" not in found.message:
        return False
    origin = next((line[5:] for line in found.detail[:1] if line.startswith("  in ")), found.file)
    return is_toolkits(origin) or found.message.startswith("Architectures prior to")
