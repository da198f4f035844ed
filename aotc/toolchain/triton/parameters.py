"""The parameters that Triton's code takes for a declaration, which vary by target and release.

a descriptor, with TMA      the map, its shape as i32 and its strides as i64
a descriptor, without       the address, shape and strides as i64, one or two flags, and then
                            the shape and strides again, as with TMA
after the last argument     the global scratch, and in some releases the profiler's
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aotc.manifest.signature import Declaration, Descriptor
from aotc.manifest.triton import GLOBAL_SCRATCH, SCRATCH_ALIGNMENT
from aotc.toolchain.job import Parameter


def parameters_of(
    declaration: Declaration, sizes: Sequence[int], *, has_tma: bool
) -> tuple[Parameter, ...] | None:
    """The layout whose sizes are the cubin's, or None if no known one has them."""
    # An older release lacks a flag, which is no loss unless the manifest sets it.
    needed = (
        2 if each.rounds_to_tf32 else int(each.pads_with_nan) for each in declaration.descriptors
    )
    for flag_count in range(max(needed, default=0), 3):
        for scratch_count in 2, 1:
            parameters = tuple(_layout(declaration, has_tma, flag_count, scratch_count))
            if [parameter.size for parameter in parameters] == list(sizes):
                return parameters
    return None


def _layout(
    declaration: Declaration, has_tma: bool, flag_count: int, scratch_count: int
) -> Iterator[Parameter]:
    descriptors = {descriptor.name: descriptor for descriptor in declaration.descriptors}
    scratch = [Parameter("number", 8)] * scratch_count
    for position, argument in enumerate(declaration.arguments):
        whole = Parameter("argument", argument.type.size, position)
        if argument.name == GLOBAL_SCRATCH:
            scratch[0] = Parameter("aligned", 8, position, SCRATCH_ALIGNMENT)
        elif descriptor := descriptors.get(argument.name):
            if has_tma:
                yield whole
            else:
                yield Parameter("address", 8, position)
                yield from _extents(descriptor, position, 8)
                flags = (descriptor.pads_with_nan, descriptor.rounds_to_tf32)[:flag_count]
                yield from (Parameter("number", 1, value=int(flag)) for flag in flags)
            yield from _extents(descriptor, position, 4)
        else:
            yield whole
    yield from scratch


def _extents(descriptor: Descriptor, position: int, shape_size: int) -> Iterator[Parameter]:
    for kind, size in ("shape", shape_size), ("stride", 8):
        for axis in range(len(descriptor.block_shape)):
            yield Parameter("shape" if kind == "shape" else "stride", size, position, axis)
