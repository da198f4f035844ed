"""Running candidates on a call's own arrays, which are restored afterwards."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ..launch import submit
from . import snapshot
from .regions import Region, Snapshot
from .snapshot import Output

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..backends import Backend, Timer
    from ..launch.launchable import Launchable
    from ..launch.plan import Plan


def _untimed() -> list[Callable[[], None]]:
    return []


class Benchmark:
    """Runs and times candidates. Use it in a `with` block, inside `backend.entered()`."""

    def __init__(self, plan: Plan, backend: Backend, stream: int) -> None:
        self._plan, self._backend, self._stream = plan, backend, stream
        self._snapshots: dict[object, Snapshot] = {}
        self._arrays: list[Snapshot] = []
        self._plans: dict[Launchable, Plan] = {}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Benchmark:  # noqa: PYI034 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            self._restore()
            self._backend.synchronize()

    def save(self, written: list[Region]) -> None:
        self._backend.streams_to_order(self._plan.operands, self._stream)
        self._backend.synchronize()
        self._arrays = list(map(self._saved, written))

    def outputs(self, variant: Launchable) -> dict[str, Output]:
        """Run a candidate once, as its warm-up, and return what it wrote.

        Raises as a launch does.
        """
        plan = self._plans[variant] = self._plan.with_variant(variant)
        submit(plan, self._backend, check_only=True, trial=_untimed)
        if plan.is_empty:
            raise ValueError("its grid is empty")
        variables = [self._saved(region) for region in snapshot.variables_of(plan, self._backend)]
        self._restore()
        before = {saved: saved.read() for saved in variables}
        submit(plan, self._backend, trial=_untimed)
        return {
            saved.region.name: Output(saved.region, before.get(saved, b""), saved.read())
            for saved in (*variables, *self._arrays)
            if not saved.region.is_scratch
        }

    def seconds(self, variant: Launchable) -> float:
        """Time one launch of a candidate. `outputs` must have run it first."""
        self._restore()
        timers: list[Timer] = []

        def timed() -> list[Callable[[], None]]:
            timers.append(self._backend.start_timer(self._stream))
            return [timers[0].stop]

        try:
            submit(self._plans[variant], self._backend, trial=timed)
            return timers[0].end.seconds_since(timers[0].start)
        finally:
            for timer in timers:
                timer.start.destroy()
                timer.end.destroy()

    def _saved(self, region: Region) -> Snapshot:
        key = region.memory
        if key not in self._snapshots:
            copy = self._backend.allocate(region.size)
            self._cleanup.callback(copy.free)
            self._snapshots[key] = Snapshot(region, self._backend, self._stream, copy.address)
        return self._snapshots[key]

    def _restore(self) -> None:
        for saved in self._snapshots.values():
            saved.restore()
