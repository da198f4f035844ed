"""Running candidates on a call's own arrays, which are left as they were found."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

from . import driver, regions
from .events import Event
from .frame import Frame
from .launch import launch_failure
from .regions import DeviceCopy, HostCopy, Output, Region

if TYPE_CHECKING:
    from collections.abc import Callable

    from .contexts import Context
    from .launch import Launch
    from .variant import Variant


class Bench:
    """With no context, it is on the CPU. Otherwise that context must be current."""

    def __init__(self, launch: Launch, context: Context | None, stream: int) -> None:
        self._launch, self._context, self._stream = launch, context, stream
        self._copies: dict[tuple[int, int], HostCopy] = {}
        self._arrays: list[HostCopy] = []
        self._starters: dict[Variant, Callable[[], None]] = {}

    def save(self, written: list[Region]) -> None:
        if self._context:
            self._launch.operands.streams_to_order(self._stream, self._context.device.ordinal)
            driver.call("cuCtxSynchronize")
        self._arrays = list(map(self._saved, written))

    def _load(self, variant: Variant) -> list[HostCopy]:
        """Returns the copies of its variables."""
        launch, frame = self._launch.of(variant), Frame(variant.signature)
        if 0 in launch.shape.grid:
            raise ValueError("its grid is empty")
        launch.run_unwatched(frame, check_only=True)  # a trace must not take it for a use
        variables = []
        for name, (symbol, _) in variant._variables.items():
            found = variant._image.locate(symbol, self._context, variant.name)
            variables.append(self._saved(regions.of_variable(launch, name, *found)))
        if self._context:
            self._starters[variant] = functools.partial(_submit, variant, frame)
        else:
            run = variant._image.library(variant.name).run
            arguments = variant.symbol, launch.shape, launch.packed, variant.name
            self._starters[variant] = functools.partial(run, *arguments)
        return variables

    def outputs(self, variant: Variant) -> dict[str, Output]:
        """Its first run, which is also its warm-up. Raises what a launch of it would."""
        variables = self._load(variant)
        self._restore()
        before = {copy: copy.read() for copy in variables}
        self._starters[variant]()
        return {
            copy.region.name: Output(copy.region, before.get(copy, b""), copy.read())
            for copy in (*variables, *self._arrays)
            if not copy.region.is_scratch
        }

    def seconds(self, variant: Variant) -> float:
        self._restore()
        start = self._starters[variant]
        if not self._context:
            began = time.perf_counter()
            start()
            return time.perf_counter() - began
        events = [Event(self._stream)]
        try:
            start()
            events.append(Event(self._stream))
            return events[1].seconds_since(events[0])
        finally:
            for event in events:
                event.destroy()

    def close(self) -> None:
        try:
            self._restore()
        finally:
            for copy in self._copies.values():
                copy.close()

    def _saved(self, region: Region) -> HostCopy:
        key = region.address, region.size
        if key not in self._copies:
            self._copies[key] = (
                DeviceCopy(region, self._stream) if self._context else HostCopy(region)
            )
        return self._copies[key]

    def _restore(self) -> None:
        for copy in self._copies.values():
            copy.restore()


def _submit(variant: Variant, frame: Frame) -> None:
    """With nothing else between a sample's two events."""
    status = driver.quick_launch(*frame.launch)
    if status:
        raise launch_failure(variant, status)
