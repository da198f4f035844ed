"""A launch from start to end: check it, choose its device and stream, and submit it."""

from __future__ import annotations

from . import contexts, driver, gpus, placement, state, streams
from .gpus import HOST
from .options import check_options
from .shapes import MAX_THREADS, Shape, check_bounds
from .state import dry_runs, recorders, watchers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from .contexts import Context
    from .frame import Frame
    from .gpus import Device
    from .operands import Operands
    from .variant import Variant


class Launch:
    """A launch whose arguments are checked and packed. Its pointers must be resolved already."""

    __slots__ = (
        "operands", "options", "ordinal", "packed", "shape", "stand_in", "values", "variant",
    )  # fmt: skip

    def __init__(
        self,
        variant: Variant,
        arguments: Sequence[Any],
        operands: Operands,
        options: Mapping[str, Any],
    ) -> None:
        self.variant = variant
        self.operands = operands
        self.options = options
        self.ordinal: int | None = None  # the GPU that was asked for, or HOST
        self.stand_in = ""  # an argument that only a dry run can take
        values, self.packed = variant.signature.pack(arguments, operands)
        for at in variant.signature.pointers:  # formulas see arrays, not their addresses
            values[at] = arguments[at]
        self.values = values
        if options:
            check_options(options)
        if options or operands.takes_host:
            self.ordinal = placement.place_of_launch(self)
        self.shape = variant._shapes.shape(values, options)

    def of(self, variant: Variant) -> Launch:
        """The same call of another variant, which must have the same signature."""
        if variant is self.variant:
            return self
        other = object.__new__(Launch)
        for name in Launch.__slots__:
            setattr(other, name, getattr(self, name))
        other.variant, other.shape = variant, variant._shapes.shape(self.values, self.options)
        return other

    def addresses(self) -> list[int]:
        """Those that were passed in place of arrays."""
        direct = (self.values[at] for at in self.variant.signature.pointers)
        return [a for a in (*direct, *self.operands.addresses) if type(a) is int and a]

    def device(self) -> Device | None:
        """None if it has no grid, or if there is only a dry run's imagined one."""
        found: list[Device] = [gpus.CPU] if self.ordinal == HOST else []
        if not found and not placement.is_imagined():
            self.in_context(lambda context: found.append(context.device))
        return found[0] if found else None

    def run(self, frame: Frame, *, check_only: bool = False) -> bool:
        """Launch from `frame`. False if that was left as it was, since no GPU had work to do."""
        if self.stand_in and not state.launches_are_skipped():
            raise TypeError(f"{self.stand_in}: it stood in for a device array in a dry run")
        for watcher in watchers:  # since a check, or an empty grid, tells no recorder
            watcher(self.variant)
        return self.run_unwatched(frame, check_only)

    def run_unwatched(self, frame: Frame, check_only: bool) -> bool:
        if self.ordinal == HOST:
            self._run_on_cpu(check_only)
        elif dry_runs and placement.is_imagined():
            self._imagine(check_only)
        else:
            return self.in_context(self._run_in, frame, check_only)
        return False

    def in_context(self, step: Callable[..., None], *arguments: object) -> bool:
        """Call `step` with the launch's context made current, unless the grid is empty."""
        context = contexts.current() if driver.is_ready() else None
        here = context.device.ordinal if context else None
        ordinal = self.operands.ordinal(self.ordinal, here)
        if 0 in self.shape.grid:
            return False
        stream = self.operands.chosen_stream or 0
        handle = contexts.owner_of_stream(stream) if stream > streams.PER_THREAD else None
        if context and ordinal in (None, here) and handle in (None, context.handle):
            step(context, *arguments)
            return True
        if ordinal is None and handle is None and not contexts.current():
            ordinal = self._ordinal_of_addresses()
        with contexts.Entered(ordinal, handle) as context:
            if ordinal not in (None, context.device.ordinal):
                # Managed, pinned and empty arrays go where the stream is.
                ordinal = self.operands.ordinal(self.ordinal, context.device.ordinal)
            if ordinal not in (None, context.device.ordinal):
                raise ValueError(f"stream: it is on {context.device}, not on GPU {ordinal}")
            step(context, *arguments)
        return True

    def _ordinal_of_addresses(self) -> int | None:
        """An address may be a peer's, so it only decides where the thread has no context."""
        if len(gpus.devices()) > 1:
            for address in self.addresses():
                if (place := gpus.place_of(address)) >= 0:
                    return place
        return None

    def _run_in(self, context: Context, frame: Frame, check_only: bool) -> None:
        operands, ordinal = self.operands, context.device.ordinal
        function = self.variant._function(context)
        function.admit(self.shape)
        stream = operands.stream(ordinal)
        frame.configure(function, self.shape, stream)
        frame.values[:] = self.packed
        if check_only or (dry_runs and self._is_skipped(ordinal, stream)):
            return
        others = operands.streams_to_order(stream, ordinal)
        for other in others:
            streams.order(first=other, then=stream)
        afterwards = self._announce(ordinal, stream) if recorders else ()
        status = driver.quick_launch(*frame.launch)
        if status:
            raise launch_failure(self.variant, status)
        for callback in afterwards:
            callback()
        for other in others:
            streams.order(first=stream, then=other)

    def _run_on_cpu(self, check_only: bool) -> None:
        variant = self.variant
        if 0 in self.shape.grid:
            return
        library = variant._image.library(variant.name, variant.symbol)
        library.admit(variant.symbol, self.shape, variant.name)
        if check_only or (dry_runs and self._is_skipped(HOST, 0)):
            return
        afterwards = self._announce(HOST, 0) if recorders else ()
        library.run(variant.symbol, self.shape, self.packed, variant.name)
        for callback in afterwards:
            callback()

    def _imagine(self, check_only: bool) -> None:
        check_bounds(self.shape.block, self.variant.metadata["max_threads"] or MAX_THREADS)
        if not check_only and 0 not in self.shape.grid:
            self._announce(None, self.operands.chosen_stream or 0, skipped=True)

    def _is_skipped(self, ordinal: int, stream: int) -> bool:
        skipped = state.launches_are_skipped()
        if skipped:
            self._announce(ordinal, stream, skipped=True)
        return skipped

    def _announce(
        self, ordinal: int | None, stream: int, skipped: bool = False
    ) -> list[Callable[[], None]]:
        return state.announce(
            **{name: getattr(self.shape, name) for name in Shape.__slots__},
            variant=self.variant,
            backend="cpu" if ordinal == HOST else "cuda",
            device=ordinal,
            stream=stream,
            skipped=skipped,
        )


def launch_failure(variant: Variant, status: int) -> Exception:
    error = driver.failure(f"launching {variant.name}", status)
    if status in (driver.INVALID_CONTEXT, driver.INVALID_HANDLE):
        error.args = (f"{error}. Check that the stream is alive, and on the arrays' GPU.",)
    return error
