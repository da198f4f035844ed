"""A call's outputs and scratch: allocating those that it leaves out, and what it returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..args import LEFT_OUT
from ..args.pointers import Pointer
from ..args.scalars import SCALARS
from ..arrays import ArrayView
from ..driver import graphs
from ..errors import ARGUMENT_ERRORS, KernelError, with_context
from ..sanitizer import is_sanitizing, record_launch
from .allocators import Allocator, allocator_for, is_kept_by_pytorch, keeping_context

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from ..arrays.operands import Operands
    from ..backends import Backend
    from .scope import Scope


class Allocation(NamedTuple):
    """An allocated output. `pointer` is its packed argument, which is null for a placeholder."""

    allocator: Allocator
    view: ArrayView
    pointer: bytes


def allocate(
    scope: Scope,
    positions: Iterable[int],
    inputs: Sequence[ArrayView],
    operands: Operands,
    backend: Backend,
) -> dict[int, Allocation]:
    """Make the arrays of these slots, which the call left out, and add them to its operands."""
    with backend.entered():
        stream = backend.stream_for(operands)
    is_dry = bool(operands.placeholder) or backend.ordinal is None
    is_given, allocations = operands.chosen_stream is not None, {}
    for position in positions:
        slot, output, kind = scope.contract.slots[position], scope[position], scope.types[position]
        assert isinstance(kind, Pointer)
        operands.name = slot.name
        try:
            allocator = allocator_for(
                output, inputs, backend, stream, is_stream_given=is_given, is_dry=is_dry
            )
            if not is_dry:
                allocator = keeping_context(allocator, backend)
            like = allocator.like.owner if allocator.like else None
            view = operands.read(allocator.bound()(like, output.shape))
            assert isinstance(view, ArrayView)
            pointer = kind.encode(None if is_dry else view, operands)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, slot.name) from None
        allocations[position] = Allocation(allocator, view, pointer)
        if slot.scratch and not is_dry:
            with backend.entered():
                if backend.is_capturing(stream) and not is_kept_by_pytorch(view.owner, stream):
                    graphs.keep_alive(stream, view.owner, view.address)
        if not is_dry and slot.fill is not None:
            operands.filled[view] = _pattern(kind, slot.fill, operands)
    return allocations


def _pattern(pointer: Pointer, fill: float, operands: Operands) -> bytes:
    if type(fill) is int and not fill:  # which suits records too
        return b"\0"
    return SCALARS[pointer.elements[0]].encode(fill, operands)


def unwritten(scope: Scope) -> dict[str, str]:
    """By name, the kind of each output that is new and holds no values."""
    found: dict[str, str] = {}
    for position in scope.contract.allocated:
        slot, given = scope.contract.slots[position], scope.given[position]
        is_new = given is LEFT_OUT or (isinstance(given, ArrayView) and given.is_new_output)
        if is_new and slot.fill is None:
            found[slot.name] = slot.output or "partial"  # a kernel need not use all its scratch
    return found


def returned(scope: Scope, allocations: dict[int, Allocation]) -> Any:
    """The call's result: a single output, or a tuple of several. A null pointer gives None."""
    views = [
        allocations[position].view if position in allocations else scope.given[position]
        for position in scope.contract.outputs
    ]
    outputs = tuple(view.owner if isinstance(view, ArrayView) else view or None for view in views)
    return outputs[0] if len(outputs) == 1 else outputs or None


def check_without_a_launch(operands: Operands, owner: str) -> None:
    """When sanitizing, report unwritten outputs here: an empty grid skips the C sanitizer."""
    if not is_sanitizing():
        return
    for name, view in operands.arrays:
        if view.is_host and view.size and operands.unwritten.get(name) == "empty":
            error = KernelError(
                f"{owner}: {name}[0] was never written, and it is an `empty` output: "
                "the grid has no blocks"
            )
            record_launch({}, error)
            raise error
