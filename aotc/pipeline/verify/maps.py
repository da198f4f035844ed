"""Holding each entry of `maps` to its argument, and to the rules for a tensor map."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.binary.ctype import Pointer
from aotc.codegen.lowering import KernelInterface
from aotc.codegen.types import elements_of
from aotc.pipeline.verify.computed import Known
from aotc.runtime.arrays import dtypes
from aotc.runtime.arrays.tiling import (
    MAX_ELEMENT_STRIDE,
    checked_data_type,
    checked_settings,
    data_type_for,
)
from aotc.runtime.contract import Map
from aotc.runtime.errors import ARGUMENT_ERRORS


def check_map(interface: KernelInterface, position: int, cases: Sequence[Known]) -> None:
    """Check the settings that need no call, in each case. Before a compile no type is known."""
    slot, found = interface.contract.slots[position], interface.members.get(position)
    key, written = interface.keys["maps", position], interface.contract.maps[position]
    dtype = ""
    if found:
        if not (isinstance(found.type, Pointer) and found.type.is_map):
            cause = f"`{found.name}` ({found.spelling}) is no tensor map"
            raise key.error(cause, "Name a CUtensorMap that the kernel takes by value.")
        dtype = next(iter(elements_of(found.type)), "")
    rank = len(written.box)
    if slot.shape and len(slot.shape.dimensions) != rank:
        raise key.error(
            f"its box has {rank} dimensions, but its shape is {slot.shape.text}",
            "Give the box a size for each dimension of the shape, in the same order.",
        )

    for known in cases:
        try:
            _check_known_settings(interface, written, dtype, known)
        except ARGUMENT_ERRORS as error:
            read = interface.needs(written.expressions)
            inputs = ", ".join(f"{name} = {known[name]!r}" for name in known if name in read)
            setting, _, rule = str(error).partition(": ")
            raise (key if setting == "array" else key / setting).error(
                f"{rule}, for {inputs}" if inputs else rule,
                "Correct it, or leave the variant out with `where`." if inputs else "Correct it.",
            ) from None


def _check_known_settings(
    interface: KernelInterface, written: Map, dtype: str, known: Known
) -> None:
    """A rule that involves a value which only a call can tell is left to the call."""
    formulas = {expression: interface.formulas[expression] for expression in written.expressions}
    values = {e: f.evaluate(known) for e, f in formulas.items() if f.is_known(known)}
    modes = {name: values[mode] or None for name, mode in written.modes.items() if mode in values}
    are_modes_known = len(modes) == len(written.modes)
    data_type = modes.pop("data_type", None)
    if dtype and are_modes_known:
        data_type = data_type_for(dtype, dtypes.size_of(dtype), data_type)
    elif data_type:
        data_type = checked_data_type(data_type)
    if not (are_modes_known and written.box[-1] in values):
        data_type = None
    if not are_modes_known:
        modes.pop("interleave", None)  # it has a rule for the swizzle
    # For an unknown size or step, take the one that makes the box smallest.
    box = [values.get(size, 1) for size in written.box]
    steps = [values.get(step, MAX_ELEMENT_STRIDE) for step in written.element_strides]
    checked_settings(data_type or "", len(box), box, steps or None, **modes)
