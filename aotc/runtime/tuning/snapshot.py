"""The memory that a launch may write: finding it, and comparing it."""

from __future__ import annotations

import math
import re
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

from ..args.structs import Array
from ..arrays import ArrayView, dtypes
from ..arrays.operands import Operands
from ..driver.memory import HOST
from .regions import Region, region_of

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..arrays.dtypes import DType
    from ..backends import Backend
    from ..launch.launchable import Launchable
    from ..launch.plan import Plan

_CHUNK = 1 << 16


class Output(NamedTuple):
    region: Region
    before: bytes  # only for a variable, since each fatbin's copy may start out different
    after: bytes


class UnknownWrites(Exception):
    """Neither the kernel's code nor the call tells which memory a launch writes."""


def written_by(plan: Plan, variants: Sequence[Launchable]) -> list[Region]:
    """The regions that the call may write, with any of `variants`.

    Non-const arrays always count.
    """
    signature, operands = plan.variant.signature, plan.operands
    options = plan.options.get("options") or {}
    named = options.get("writes")
    arrays = {name: view for name, view in operands.arrays if view in operands.written}
    unknown = []
    for position, offset in sorted({pair for variant in variants for pair in variant._writes}):
        name = signature.names[position]
        (address,) = struct.unpack_from("<Q", plan.packed, signature.offsets[position] + offset)
        given = {
            path: view
            for path, view in operands.arrays
            if view.address == address and re.split(r"[.[]", path)[0] == name
        }
        if address and not given:
            unknown.append(f"it writes through an address in {name}, to memory of unknown size")
        # The CPU refuses a write to a read-only array, so there is nothing to restore.
        arrays |= {path: v for path, v in given.items() if v.writable or plan.place != HOST}
    if any(variant._writes_anywhere for variant in variants):
        unknown.append("it writes through an address that cannot be traced to an argument")
    unchecked = {slot.name for slot in plan.variant._contract.slots if slot.scratch}
    regions = [
        region_of(name, view)._replace(is_scratch=name in unchecked)
        for name, view in arrays.items()
    ]
    if named is None and unknown:
        raise UnknownWrites(
            f'{" and ".join(unknown)}. Pass options={{"writes": [...]}}, with each array, or '
            "(address, size), that the kernel may write and that is not an array argument"
        )
    regions += [_named(plan, f"writes[{index}]", item) for index, item in enumerate(named or ())]
    scratch = [
        _named(plan, f"scratch[{index}]", item)._replace(is_scratch=True)
        for index, item in enumerate(options.get("scratch", ()))
        if not isinstance(item, str)
    ]
    return [*{region.memory: region for region in (*regions, *scratch) if region.size}.values()]


def variables_of(plan: Plan, backend: Backend) -> Iterator[Region]:
    variant, scratch = plan.variant, (plan.options.get("options") or {}).get("scratch", ())
    for name, variable in variant._variables.items():
        kind = variable.type
        while isinstance(kind, Array):
            kind = kind.element
        try:
            address, size = variant._image.variable(backend, variable.symbol, variant.name)
        except KeyError:  # this target lacks it, so no kernel here can write it
            continue
        is_scratch = any(isinstance(item, str) and item == name for item in scratch)
        yield Region(name, address, size, kind.name, is_scratch)


def _named(plan: Plan, name: str, item: Any) -> Region:
    on_host = plan.place == HOST
    if isinstance(item, tuple) and len(item) in (2, 3) and not on_host:
        address, size, *dtype = item
        if not all(type(number) is int and number >= 0 for number in (address, size)):
            raise TypeError(f"options: {name}: expected an address and a size in bytes")
        return Region(name, address, size, dtypes.element_type(*dtype)[0] if dtype else "uint8")
    view = Operands(takes_host=on_host).read(item)
    if not isinstance(view, ArrayView) or (view.size and (view.place() == HOST) != on_host):
        raise TypeError(f"options: {name}: expected an array on the launch's device")
    if not view.writable:
        raise ValueError(f"options: {name}: the array is read-only")
    return region_of(name, view)


def difference(
    expected: dict[str, Output], found: dict[str, Output], rtol: float | None, atol: float | None
) -> str:
    for name, (region, before, after) in expected.items():
        is_comparable = name in found and found[name].before == before
        if is_comparable and (fault := compare(region, after, found[name].after, rtol, atol)):
            return fault
    return ""


def compare(
    region: Region, expected: bytes, found: bytes, rtol: float | None, atol: float | None
) -> str:
    """Describe the first mismatch, or return "". Only floats have a tolerance."""
    if expected == found:
        return ""
    dtype = dtypes.DTYPES.get(region.dtype)
    for start in range(0, region.size, _CHUNK):
        old, new = expected[start : start + _CHUNK], found[start : start + _CHUNK]
        if old == new:
            continue
        if dtype is None or not dtype.part.rtol:
            index = next(index for index, (a, b) in enumerate(zip(old, new, strict=True)) if a != b)
            return f"{region.name} differs at byte {start + index}"
        wanted, given = _reals(old, dtype.part), _reals(new, dtype.part)
        relative = dtype.part.rtol if rtol is None else rtol
        # A sum that cancels is only as accurate as its terms. Those are unknown, so the median
        # magnitude of the nearby values stands in for them.
        sizes = sorted(abs(value) for value in wanted if math.isfinite(value)) or [0.0]
        absolute = relative * sizes[len(sizes) // 2] if atol is None else atol
        for index, (a, b) in enumerate(zip(wanted, given, strict=True)):
            is_close = math.isfinite(a) and abs(a - b) <= absolute + relative * abs(a)
            if not (a == b or is_close or (math.isnan(a) and math.isnan(b))):
                element = start * len(wanted) // len(old) + index
                return f"{region.name} has {b:.7g} at {element}, where {a:.7g} was expected"
    return ""


def _reals(data: bytes, dtype: DType) -> tuple[float, ...]:
    if dtype.name == "bfloat16":  # the upper half of a float32
        wide = bytearray(2 * len(data))
        wide[2::4], wide[3::4] = data[::2], data[1::2]
        data, dtype = bytes(wide), dtypes.DTYPES["float32"]
    return struct.unpack_from(f"<{len(data) // dtype.size}{dtype.code}", data)
