"""`sm_count`, `blocks_per_sm` and `grid_blocks`: what expressions can ask of a call's launch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays.operands import Operands
from . import placement
from .gather import gather

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from ..backends import Backend
    from ..expressions import SlotValues
    from .launchable import Launchable


class Occupancy(NamedTuple):
    """Finding the backend may start the driver, so that waits until an expression asks.

    `variant` is None while several could serve the call.
    """

    find_backend: Callable[[], Backend | None]
    variant: Launchable | None
    options: Mapping[str, Any]

    def sm_count(self) -> int:
        return self._backend().sm_count

    def blocks_per_sm(self, values: SlotValues) -> int:
        """For the call's own block and shared memory. Raises KeyError without a variant."""
        if self.variant is None:
            raise KeyError("blocks_per_sm")
        try:
            block = self.variant._size("block", values, self.options)
        except ValueError:
            # An empty call may make a block of 0. With any other grid, the launch reports this.
            return 1
        shared = self.variant._size("shared", values, self.options)
        backend = self._backend()
        with backend.entered():
            return self.variant._function(backend).blocks_per_sm(block, shared)

    def grid_blocks(self, values: SlotValues) -> int:
        """For the call's own grid. Raises KeyError without a variant."""
        if self.variant is None:
            raise KeyError("grid_blocks")
        x, y, z = self.variant._size("grid", values, self.options)
        blocks: int = x * y * z
        return blocks

    def _backend(self) -> Backend:
        backend = self.find_backend()
        assert backend is not None
        return backend


def backend_of_call(
    variant: Launchable, values: Sequence[Any], options: Mapping[str, Any], takes_host: bool
) -> Backend | None:
    """Where a call that has no plan yet would run, if it got `variant`."""
    operands = Operands(options.get("stream"), takes_host)
    variant.signature.pack(gather(variant._signature_spec, values, operands)[0], operands)
    return placement.backend_for(operands, placement.demanded_place(variant, operands, options))
