"""A launch from start to end: check it, choose its context and stream, and submit it."""

from __future__ import annotations

from . import contexts, driver, gpus, state, streams
from .options import check_options
from .shapes import Shape
from .state import dry_runs, recorders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .contexts import Context
    from .frame import Frame
    from .function import Function
    from .operands import Operands
    from .variant import Variant


class Launch:
    """A launch whose arguments are checked and packed. Its pointers must be resolved already."""

    __slots__ = ("_packed", "_values", "operands", "ordinal", "shape", "variant")

    def __init__(
        self,
        variant: Variant,
        arguments: Sequence[Any],
        operands: Operands,
        options: Mapping[str, Any],
    ) -> None:
        self.variant = variant
        self.operands = operands
        self.ordinal: int | None = None  # the GPU that was asked for
        values, self._packed = variant.signature.pack(arguments, operands)
        for at in variant.signature.pointers:  # formulas see arrays, not their addresses
            values[at] = arguments[at]
        self._values = values
        if options:
            check_options(options)
            self.ordinal = gpus.ordinal_of(options.get("device"))
        self.shape = variant._shapes.shape(values, options)

    def run(self, frame: Frame, *, check_only: bool = False) -> bool:
        """Launch from `frame`. False if the grid is empty, which leaves the frame as it was."""
        context = contexts.current() if driver.is_ready() else None
        here = context.device.ordinal if context else None
        ordinal = self.operands.ordinal(self.ordinal, here)
        if 0 in self.shape.grid:
            return False
        stream = self.operands.chosen_stream or 0
        handle = contexts.owner_of_stream(stream) if stream > streams.PER_THREAD else None
        if context and ordinal in (None, here) and handle in (None, context.handle):
            self._run_in(context, frame, check_only)
            return True
        if ordinal is None and handle is None and not contexts.current():
            ordinal = self._ordinal_of_addresses()
        with contexts.Entered(ordinal, handle) as context:
            if ordinal not in (None, context.device.ordinal):
                # Managed, pinned and empty arrays go where the stream is.
                ordinal = self.operands.ordinal(self.ordinal, context.device.ordinal)
            if ordinal not in (None, context.device.ordinal):
                raise ValueError(f"stream: it is on {context.device}, not on GPU {ordinal}")
            self._run_in(context, frame, check_only)
        return True

    def _ordinal_of_addresses(self) -> int | None:
        """An address may be a peer's, so it only decides where the thread has no context."""
        if len(gpus.devices()) > 1:
            direct = [self._values[at] for at in self.variant.signature.pointers]
            for address in (*direct, *self.operands.addresses):
                if type(address) is int and address and (place := gpus.place_of(address)) >= 0:
                    return place
        return None

    def _run_in(self, context: Context, frame: Frame, check_only: bool) -> None:
        operands, ordinal = self.operands, context.device.ordinal
        function = self.variant._function(context)
        function.admit(self.shape)
        stream = operands.stream(ordinal)
        frame.configure(function, self.shape, stream)
        frame.values[:] = self._packed
        if check_only or ((dry_runs or recorders) and self._observe(function, stream)):
            return
        others = operands.streams_to_order(stream, ordinal)
        for other in others:
            streams.order(first=other, then=stream)
        status = driver.quick_launch(*frame.launch)
        if status:
            raise launch_failure(self.variant, status)
        for other in others:
            streams.order(first=stream, then=other)

    def _observe(self, function: Function, stream: int) -> bool:
        """Tell the recorders, and say whether to skip the launch."""
        skipped = state.launches_are_skipped()
        launch = {name: getattr(self.shape, name) for name in Shape.__slots__}
        launch.update(
            variant=self.variant, device=function.device.ordinal, stream=stream, skipped=skipped
        )
        for recorder in tuple(recorders):
            recorder(launch)
        return skipped


def launch_failure(variant: Variant, status: int) -> Exception:
    error = driver.failure(f"launching {variant.name}", status)
    if status in (driver.INVALID_CONTEXT, driver.INVALID_HANDLE):
        error.args = (f"{error}. Check that the stream is alive, and on the arrays' GPU.",)
    return error
