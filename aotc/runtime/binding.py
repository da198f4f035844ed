"""`bind`: a launch that is checked and packed once."""

from __future__ import annotations

from . import driver
from .errors import ARGUMENT_ERRORS, rephrase
from .frame import Frame
from .launch import launch_failure
from .state import dry_runs, recorders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .launch import Launch


def bind(launch: Launch) -> Callable[[], None]:
    """A closure, since calling an object would cost a tenth more."""
    variant, operands = launch.variant, launch.operands
    frames = [Frame(variant.signature)]  # those that no thread is using

    def run(frame: Frame, *, check_only: bool = False) -> None:
        # Without arrays, only the context can change, so the frame can be used again as it is.
        if launch.run(frame, check_only=check_only) and not operands.arrays:
            frame.key = None

    def bound_launch() -> None:
        """Launch the kernel with the arguments that were bound, on their current stream."""
        try:
            frame = frames.pop()
        except IndexError:
            frame = Frame(variant.signature)
        if (
            frame.key is None
            and not dry_runs
            and not recorders
            and not driver.quick_context_id(*frame.context_query)
            and frame.context_id.value == frame.function.ready_in
        ):
            status = driver.quick_launch(*frame.launch)
            frames.append(frame)
            if status:
                raise launch_failure(variant, status)
            return
        try:
            operands.refresh()
            run(frame)
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, variant.name) from None
        frames.append(frame)

    run(frames[0], check_only=True)
    if hasattr(frames[0], "function"):
        # Addresses belong to the GPU that they were bound on, whichever is current later.
        launch.ordinal = frames[0].function.device.ordinal
    return bound_launch
