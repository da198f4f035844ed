"""What a build gathers as its work finishes: diagnostics, times, and the files that it read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from aotc.pipeline.execute.lookup import Step
from aotc.pipeline.plan.units import PlannedUnit
from aotc.toolchain.deps.inputs import Inputs
from aotc.toolchain.job import Diagnostic


class InputLog:
    def __init__(self) -> None:
        self.states: dict[str, str | None] = {}
        self.stale: set[str] = set()  # the inputs that changed during the build

    def add(self, inputs: Inputs) -> None:
        for name, state in inputs.items():
            if self.states.setdefault(name, state) != state:
                self.stale.add(name)


class StepLog:
    def __init__(self, on_failure: Callable[[], None]) -> None:
        self._on_failure = on_failure
        self.diagnostics: defaultdict[Step, list[Diagnostic]] = defaultdict(list)
        self.seconds: defaultdict[PlannedUnit, float] = defaultdict(float)
        self.has_failed = False

    def add(self, step: Step, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics[step] += diagnostics
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            self.fail()

    def fail(self) -> None:
        self.has_failed = True
        self._on_failure()

    def slowest(self, count: int) -> list[tuple[str, float]]:
        """Each unit's label, and its seconds on all targets."""
        ranked = sorted(self.seconds.items(), key=lambda pair: -pair[1])
        return [(planned.label, seconds) for planned, seconds in ranked[:count]]
