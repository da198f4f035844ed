"""A `CUtensorMap` that the manifest's `maps` describes, and that therefore stands for an array."""

from __future__ import annotations

from ..arrays import TENSOR_MAP_SIZE, ArrayView
from . import tensor_maps
from .pointers import Pointer
from .tensor_maps import descriptor_of, is_tensor_map

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..arrays.operands import Operands
    from ..symbolic.trace import Ref
    from .tracer import ArgumentTracer, TracedValue


class MappedArray(Pointer):
    """It takes what a pointer does, and packs zeros. The launch encodes the map in their place.

    A ready `runtime.TensorMap` is read as its array, and noted in `Operands.ready_maps` so that
    the plan can hold it to the manifest.
    """

    size, format = TENSOR_MAP_SIZE, f"{TENSOR_MAP_SIZE}s"
    scalars: frozenset[str] = frozenset()

    def __init__(self, *elements: str, **rest: Any) -> None:
        super().__init__(*elements, **rest)
        self.strided = True  # the map holds the strides

    def read(self, value: Any, operands: Operands) -> ArrayView | int:
        if isinstance(value, ArrayView):
            return value
        if is_tensor_map(value) and hasattr(value, "_settings"):
            view = tensor_maps.array_of(value, operands)
            operands.ready_maps[view] = value
            return view
        if is_tensor_map(value) or isinstance(value, bytes) or descriptor_of(value, operands):
            raise TypeError(
                f"this {type(value).__name__} cannot be checked against `maps` in kernels.toml. "
                "Pass the array, or this package's runtime.TensorMap of it"
            )
        return operands.read(value)

    def convert(self, value: Any, operands: Operands) -> Any:
        view = self.read(value, operands)
        ready = operands.ready_maps.get(view) if isinstance(view, ArrayView) else None
        if ready and ready.readonly and not self.const:
            raise ValueError(
                "the TensorMap is readonly, but the kernel may store through it. Pass a writable "
                'one; or, if the kernel only loads, give it "const" under `elements`'
            )
        super().convert(view, operands)
        return bytes(TENSOR_MAP_SIZE)

    def check_address(self, address: int) -> None:
        if address:
            raise TypeError("expected an array or None, since a map needs the array's shape")

    def trace(self, tracer: ArgumentTracer, ref: Ref, offset: int, name: str) -> TracedValue:
        if not is_tensor_map(ref.value):
            return super().trace(tracer, ref, offset, name)
        array, view, _ = tensor_maps.load_array(tracer, ref)
        traced = self.trace_array(tracer, array, view, offset, name)
        tensor_maps.guard_unchanged(tracer, ref, traced)
        tracer.trace.pin(tracer.trace.attribute(ref, "_settings"))
        tracer.trace.pin_class(tracer.trace.attribute(ref, "_descriptor"))
        tracer.operands.ready_maps[traced] = ref.value
        return traced

    def store_address(self, tracer: ArgumentTracer, address: int, offset: int) -> None:
        pass
