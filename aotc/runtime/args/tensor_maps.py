"""The objects that stand for a `CUtensorMap`: `runtime.TensorMap`, and cuda-python's two."""

from __future__ import annotations

import ctypes
import sys

from ..arrays import TENSOR_MAP_SIZE, ArrayView
from ..symbolic import Uncacheable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeGuard

    from ..arrays import TracedView
    from ..arrays.operands import Operands
    from ..protocol import AnyTensorMap
    from ..symbolic.trace import Ref
    from .tracer import ArgumentTracer


def is_tensor_map(value: object) -> TypeGuard[AnyTensorMap]:
    """Whether `value` is a `runtime.TensorMap`, from any package in the process."""
    return hasattr(type(value), "_is_aotc_tensor_map")


def descriptor_of(value: Any, operands: Operands) -> bytes | None:
    """The bytes of a tensor map, or None if the value is something else."""
    if is_tensor_map(value):
        return _of_aotc(value, operands)
    module, name = type(value).__module__, type(value).__name__
    if module.startswith("cuda.bindings") and name in ("CUtensorMap", "CUtensorMap_st"):
        return ctypes.string_at(value.getPtr(), TENSOR_MAP_SIZE)
    if module.startswith("cuda.core") and name == "TensorMapDescriptor":
        # cuda.core exposes the descriptor's bytes only through its kernel argument packer.
        packing = sys.modules[f"{module.rpartition('.')[0]}._kernel_arg_handler"]
        packed = packing.ParamHolder([value])
        return ctypes.string_at(ctypes.c_uint64.from_address(packed.ptr).value, TENSOR_MAP_SIZE)
    return None


def array_of(tensor_map: AnyTensorMap, operands: Operands) -> ArrayView:
    """The array that a `runtime.TensorMap` describes. Raises ValueError if that has changed."""
    if tensor_map._descriptor is None and not operands.is_dry:
        raise TypeError("the TensorMap was made in a dry run, with no device memory. Make it again")
    view = operands.read(tensor_map.array)
    assert isinstance(view, ArrayView)
    # An older package's TensorMap has no `_layout`.
    _check_unchanged(view, tensor_map._address, getattr(tensor_map, "_layout", None))
    return view


def _of_aotc(tensor_map: AnyTensorMap, operands: Operands) -> bytes:
    view = array_of(tensor_map, operands)
    operands.arrays.append((operands.name, view))
    if not tensor_map.readonly:
        operands.written.append(view)
    return tensor_map._descriptor or bytes(TENSOR_MAP_SIZE)


def trace_tensor_map(tracer: ArgumentTracer, ref: Ref, offset: int) -> TracedView:
    """Trace a `runtime.TensorMap`, and return its array."""
    trace = tracer.trace
    array, view, is_readonly = load_array(tracer, ref)
    traced = tracer.add_array(array, view, "", is_written=not is_readonly)
    guard_unchanged(tracer, ref, traced)
    descriptor = trace.attribute(ref, "_descriptor")
    trace.pin_class(descriptor)
    tracer.store_bytes(descriptor, TENSOR_MAP_SIZE, offset)
    return traced


def load_array(tracer: ArgumentTracer, ref: Ref) -> tuple[Ref, ArrayView, bool]:
    """Trace a `runtime.TensorMap`'s array and its `readonly`. The view is the Python path's."""
    trace = tracer.trace
    trace.pin_class(ref)
    array = trace.attribute(ref, "array")
    view = tracer.view_of(array)
    if view is None:
        raise Uncacheable("a TensorMap was given another array")
    return array, view, trace.pin(trace.attribute(ref, "readonly"))


def guard_unchanged(tracer: ArgumentTracer, ref: Ref, array: TracedView) -> None:
    trace = tracer.trace
    address, layout = trace.integer(trace.attribute(ref, "_address")), None
    if hasattr(ref.value, "_layout"):
        layout = trace.integers(trace.attribute(ref, "_layout"))
    _check_unchanged(array, address, layout)


def _check_unchanged(view: ArrayView, address: int, layout: tuple[int, ...] | None) -> None:
    if view.address != address:
        raise ValueError("the array's memory has moved since the TensorMap was made. Make it again")
    if layout is not None and layout != (*view.shape, *view.strides):
        raise ValueError("the array has been reshaped since the TensorMap was made. Make it again")
