"""A launch from start to end: check it, choose its context and stream, and submit it."""

from __future__ import annotations

from . import contexts, driver, gpus, placement, state, streams
from .gpus import HOST
from .images import NO_CPU_TARGET
from .options import check_options
from .shapes import Shape
from .state import dry_runs, recorders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from .contexts import Context
    from .frame import Frame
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
        self.ordinal: int | None = None  # the GPU that was asked for, or HOST
        values, self._packed = variant.signature.pack(arguments, operands)
        for at in variant.signature.pointers:  # formulas see arrays, not their addresses
            values[at] = arguments[at]
        self._values = values
        if options:
            check_options(options)
            self.ordinal = gpus.place_of_device(options.get("device"))
        if (options or variant._image.library_file) and self._is_for_cpu(options):
            self.ordinal = HOST
        self.shape = variant._shapes.shape(values, options)

    def _is_for_cpu(self, options: Mapping[str, Any]) -> bool:
        variant, operands, backend = self.variant, self.operands, options.get("backend")
        has_cpu = variant._image.library_file is not None
        if backend not in (None, "cuda") and not (backend == "cpu" and has_cpu):
            known = '"cuda" and "cpu"' if has_cpu else 'only "cuda"'
            raise ValueError(f"backend: it has {known}, not {backend!r}")
        if not has_cpu:
            if self.ordinal == HOST:
                raise ValueError(f"device: {NO_CPU_TARGET}")
            return False
        on_cpu = placement.is_on_cpu(operands.arrays, any(self.addresses()))
        if options.get("device") is not None:
            if on_cpu is False and self.ordinal == HOST:
                raise TypeError(
                    "device: the cpu cannot reach the device memory among the arguments, and "
                    "nothing is copied unasked. Pass host arrays"
                )
            on_cpu = self.ordinal == HOST
        elif on_cpu is None and not operands.chosen_stream:
            on_cpu = backend == "cpu" or placement.ranked_devices([variant])[:1] == [gpus.CPU]
        if on_cpu and operands.chosen_stream:
            raise ValueError("stream: the cpu has no streams, and a launch there ends in the call")
        return bool(on_cpu)

    def addresses(self) -> list[int]:
        """Those that were passed in place of arrays."""
        direct = (self._values[at] for at in self.variant.signature.pointers)
        return [a for a in (*direct, *self.operands.addresses) if type(a) is int and a]

    def run(self, frame: Frame, *, check_only: bool = False) -> bool:
        """Launch from `frame`. False if that was left as it was: on the CPU, or with no grid."""
        if self.ordinal == HOST:
            self._run_on_cpu(check_only)
            return False
        return self.in_context(self._run_in, frame, check_only)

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
        frame.values[:] = self._packed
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
        library.run(variant.symbol, self.shape, self._packed, variant.name)
        for callback in afterwards:
            callback()

    def _is_skipped(self, ordinal: int, stream: int) -> bool:
        skipped = state.launches_are_skipped()
        if skipped:
            self._announce(ordinal, stream, skipped=True)
        return skipped

    def _announce(
        self, ordinal: int, stream: int, skipped: bool = False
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
