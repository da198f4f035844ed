"""A launch from start to end: check it, choose its context and stream, and submit it."""

from __future__ import annotations

from . import contexts, driver, gpus, state, streams
from .arrays import ArrayView
from .errors import ARGUMENT_ERRORS, rephrase
from .shapes import Shape
from .signature import Frame
from .state import dry_runs, recorders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .contexts import Context
    from .function import Function
    from .operands import Operands
    from .variant import Variant

# The options that most launches leave alone travel as one tuple, in this order.
RARE_OPTIONS = ("cluster", "cooperative", "dependent", "device", "backend", "options")
NO_RARE_OPTIONS = (None,) * len(RARE_OPTIONS)
LAUNCH_OPTIONS = ("grid", "block", "shared", "stream", *RARE_OPTIONS)


class Launch:
    """A launch whose arguments are checked and converted. Its pointers must be resolved."""

    __slots__ = ("operands", "ordinal", "shape", "values", "variant")

    def __init__(
        self,
        variant: Variant,
        arguments: Sequence[Any],
        operands: Operands,
        grid: object,
        block: object,
        shared: object,
        rare: tuple[Any, ...],
    ) -> None:
        cluster, cooperative, dependent, device, backend, options = rare
        if backend not in (None, "cuda"):
            raise ValueError(f'backend: this package has only "cuda", not {backend!r}')
        if options:
            raise ValueError(f"options: this package knows none, but was given {options!r}")
        self.variant = variant
        self.operands = operands
        self.values = variant.signature.convert(arguments, operands)
        inputs = self.values.copy()
        for at, _, _ in variant.signature.pointers:
            if isinstance(arguments[at], ArrayView):
                inputs[at] = arguments[at]
        self.shape = shape = Shape(
            variant._from_manifest("grid", inputs) if grid is None else grid,
            variant._from_manifest("block", inputs) if block is None else block,
            variant._from_manifest("shared", inputs) if shared is None else shared,
            variant._from_manifest("cluster", inputs) if cluster is None else cluster,
            variant._cooperative if cooperative is None else _flag("cooperative", cooperative),
            dependent is not None and _flag("dependent", dependent),
        )
        if variant._required_block not in (None, shape.block):
            raise ValueError(
                f"block: {shape.block} differs from the {variant._required_block} "
                "that the kernel was compiled for"
            )
        self.ordinal = operands.ordinal(None if device is None else gpus.ordinal_of(device))

    def run(self, *, check_only: bool = False) -> Function | None:
        """Returns the function that was launched, or None for an empty grid."""
        if 0 in self.shape.grid:
            return None
        with self._context() as context:
            function = self.variant._function(context)
            function.admit(self.shape)
            stream = self.operands.stream(context.device.ordinal)
            if not check_only and not ((dry_runs or recorders) and self._observe(context, stream)):
                self._submit(function, stream)
        return function

    def _context(self) -> contexts.Entered:
        stream = self.operands.chosen_stream or 0
        if self.ordinal is not None:
            return contexts.Entered(self.ordinal)
        if stream > streams.PER_THREAD and (owner := contexts.owner_of_stream(stream)):
            return contexts.Entered(None, owner)
        # An address may be a peer's, so it only decides where the thread has no context.
        if contexts.current() is None and len(gpus.devices()) > 1:
            for address in filter(None, self.operands.addresses):
                if (place := gpus.place_of(address)) >= 0:
                    return contexts.Entered(place)
        return contexts.Entered(None)

    def _observe(self, context: Context, stream: int) -> bool:
        """Tell the recorders, and say whether to skip the launch."""
        skipped = state.launches_are_skipped()
        launch = {name: getattr(self.shape, name) for name in Shape.__slots__}
        launch.update(
            variant=self.variant, device=context.device.ordinal, stream=stream, skipped=skipped
        )
        for recorder in tuple(recorders):
            recorder(launch)
        return skipped

    def _submit(self, function: Function, stream: int) -> None:
        others = self.operands.streams_to_order(stream, function.device.ordinal)
        for other in others:
            streams.order(first=other, then=stream)
        frames = self.variant.signature.spare_frames
        frame = take_frame(frames) or Frame(self.variant.signature)
        frame.fill(self.shape, stream, self.values)
        status = driver.quick_launch(frame.config, function.argument, frame.parameters, None)
        frames.append(frame)
        if status:
            raise launch_failure(self.variant, status)
        for other in others:
            streams.order(first=stream, then=other)


def take_frame(frames: list[Frame]) -> Frame | None:
    try:
        return frames.pop()
    except IndexError:
        return None


def launch_failure(variant: Variant, status: int) -> Exception:
    error = driver.failure(f"launching {variant.name}", status)
    if status in (driver.INVALID_CONTEXT, driver.INVALID_HANDLE):
        error.args = (
            f"{error}. Check that the stream is alive, and on the same GPU as the arrays.",
        )
    return error


def _flag(option: str, value: object) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise TypeError(f"{option}: expected True or False, not {value!r}")
    return bool(value)


class BoundLaunch:
    """A launch that was checked and packed once. Call it to launch; any thread may.

    It keeps its arrays alive, and finds their stream anew at each call.
    """

    __slots__ = ("_frames", "_function", "_launch", "_ready")

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._ready = launch.variant._ready
        self._frames: list[Frame] = []
        function = launch.run(check_only=True)
        # With arrays, the stream is not settled, so every call must take the long way.
        self._function = None if launch.operands.arrays else function

    def __call__(self) -> None:
        function = self._function
        if function is not None and not dry_runs and not recorders:
            try:
                frame = self._frames.pop()
            except IndexError:
                frame = self._new_frame()
            if (
                not driver.quick_context_id(None, frame.context_id_out)
                and self._ready.get(frame.context_id.value) is function
            ):
                status = driver.quick_launch(
                    frame.config, function.argument, frame.parameters, None
                )
                self._frames.append(frame)
                if status:
                    raise launch_failure(self._launch.variant, status)
                return
            self._frames.append(frame)
        try:
            self._launch.operands.refresh()
            self._launch.run()
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self._launch.variant.name) from None

    def _new_frame(self) -> Frame:
        launch = self._launch
        frame = Frame(launch.variant.signature)
        frame.fill(launch.shape, launch.operands.chosen_stream or 0, launch.values)
        return frame

    def __repr__(self) -> str:
        shape = self._launch.shape
        return f"<bound {self._launch.variant.name} grid={shape.grid} block={shape.block}>"
