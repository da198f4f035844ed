"""The manifest's `maps`: each one's tiling for a call. The fast path runs this code too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..args.pointers import Pointer
from ..arrays import ArrayView
from ..arrays.tiling import Settings, checked_settings, data_type_for, tiling_of
from ..errors import ARGUMENT_ERRORS, with_context

if TYPE_CHECKING:
    from ..arrays.operands import Operands
    from ..arrays.tiling import Tiling
    from .scope import Scope


def tiling_for(scope: Scope, position: int, view: ArrayView, operands: Operands) -> Tiling:
    """Raises ValueError if TMA cannot reach the array, or if a ready map of it differs."""
    slot = scope.contract.slots[position]
    try:
        settings = _settings(scope, position, view)
        if ready := operands.ready_maps.get(view):
            _check_ready(Settings(*ready._settings), settings)
        return tiling_of(view, settings, merges_batch=bool(slot.shape and slot.shape.has_batch))
    except ARGUMENT_ERRORS as error:
        raise with_context(error, slot.name) from None


def check_map(scope: Scope, position: int, operands: Operands) -> None:
    """Check the array that the call gives for a map, or the output that it will allocate."""
    view = scope.array(position)
    if isinstance(view, ArrayView):  # None packs a map of zeros
        tiling_for(scope, position, view, operands)


def _settings(scope: Scope, position: int, view: ArrayView) -> Settings:
    written, pointer = scope.contract.maps[position], scope.types[position]
    assert isinstance(pointer, Pointer)
    box = [scope.evaluate("box", size) for size in written.box]
    steps = [scope.evaluate("element_strides", step) for step in written.element_strides]
    modes = {name: scope.evaluate(name, mode) or None for name, mode in written.modes.items()}
    # Some libraries can give a narrow float only as a record, so prefer the manifest's type.
    dtype = pointer.elements[0] if pointer.elements else view.dtype
    data_type = data_type_for(dtype, view.itemsize, modes.pop("data_type", None))
    return checked_settings(data_type, len(box), box, steps or None, **modes)


def _check_ready(found: Settings, expected: Settings) -> None:
    for name, theirs, ours in zip(Settings._fields, found, expected, strict=True):
        if theirs != ours:
            raise ValueError(
                f"the TensorMap has {name}={theirs!r}, but this variant needs {ours!r}. "
                "Pass the array itself, and the launch makes the right map"
            )
