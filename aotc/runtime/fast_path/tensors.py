"""Traced views of PyTorch's tensors: through libtorch where known safe, or Python methods."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from typing import TYPE_CHECKING, Any

from ..arrays import dlpack
from ..arrays.torch import bump_version, current_stream
from .trace import Constant, Memory, Uncacheable
from .views import TracedView

if TYPE_CHECKING:
    from ..arrays import ArrayView
    from .trace import Ref, Trace

# DLPack does not expose lazy views, null storage or version counters, and reading them through
# Python would double a launch's cost. So the extension calls these libtorch functions, in the order
# of `Torch` in native/tensors.h. The C++ ones are not a stable interface, so they are used only
# with the releases that were checked.
_CHECKED_RELEASES = ("2.10", "2.11", "2.12", "2.13", "2.14")
_FUNCTIONS = (
    "aoti_torch_get_dtype",
    "aoti_torch_get_storage_offset",
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN2at6native7is_conjERKNS_6TensorE",
    "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE",
    "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
)

# The layout of `TensorFields` in native/tensors.h.
_MOST_DIMENSIONS = 8
_ADDRESS, _STORAGE, _KIND, _IS_DENSE, _SIZE, _RANK, _SHAPE = range(7)
_STRIDES = _SHAPE + _MOST_DIMENSIONS


def traced_tensor(trace: Trace, ref: Ref, view: ArrayView) -> TracedView:
    torch, tensor = sys.modules["torch"], ref.value
    # A subclass may override any method.
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    if is_plain and tensor.dim() <= _MOST_DIMENSIONS and _libtorch():
        wrapped = ctypes.c_void_p.from_address(id(tensor) + object.__basicsize__)
        if wrapped.value == tensor._cdata:
            return _TensorByFunctions(trace, ref, view)
    return _TensorByMethods(trace, ref, view)


@functools.cache
def _libtorch() -> list[Any]:
    """The libtorch functions in `_FUNCTIONS`, or an empty list if they cannot be used."""
    torch = sys.modules["torch"]
    release = ".".join(torch.__version__.split(".")[:2])
    if release not in _CHECKED_RELEASES or dlpack.exchange_api(torch.Tensor) is None:
        return []
    try:
        library = ctypes.PyDLL(torch._C.__file__)
        return [library[name] for name in _FUNCTIONS]
    except (AttributeError, OSError):
        return []


class _TracedTensor(TracedView):
    def place(self) -> int:
        return self._view.place()

    def _require_memory(self, storage: Any) -> None:
        if not storage and self.size:
            raise Uncacheable("a tensor has no memory")


class _TensorByFunctions(_TracedTensor):
    def _read(self) -> None:
        trace, tensor = self._trace, self.owner
        api: Any = dlpack.exchange_api(type(tensor))
        functions = api.tensor_from_object, api.current_work_stream, *_libtorch()
        addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
        self._table = Memory(struct.pack("8Q", *addresses))
        self.address = trace.compute(
            "TENSOR", self._view.address, self._ref.register, 0, self._table
        )
        trace.integer_count += _STRIDES + _MOST_DIMENSIONS - 1
        dtype, wrapped = ctypes.c_int32(), ctypes.c_void_p(id(tensor) + object.__basicsize__)
        _libtorch()[0](wrapped, ctypes.byref(dtype))
        # Bit 0 is set for a lazy view, so this also guards against those.
        self._field(_KIND, self.place() << 32 | dtype.value << 1).pin()
        self.contiguous = bool(self._field(_IS_DENSE, self._view.contiguous))
        offset = tensor.storage_offset() * self.itemsize
        self._require_memory(self._field(_STORAGE, self._view.address - offset))

    def _field(self, index: int, value: int) -> Any:
        return self._trace.copy(self.address.register + index, int(value))

    def _dimensions(self, first: int, values: tuple[int, ...]) -> tuple[int, ...]:
        self._field(_RANK, len(values)).pin()
        return tuple(self._field(first + at, value) for at, value in enumerate(values))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._dimensions(_SHAPE, self._view.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return self._dimensions(_STRIDES, self._view.strides)

    @property
    def size(self) -> Any:
        return self._field(_SIZE, self._view.size)

    def stream(self, ordinal: int) -> Any:
        stream = self._view.stream(ordinal) or 0
        return self._trace.compute("TORCH_STREAM", stream, 0, ordinal, self._table)

    def mark_written(self) -> None:
        self._trace.emit("MARK_WRITTEN", self._ref.register, operand=self._table)


class _TensorByMethods(_TracedTensor):
    def _read(self) -> None:
        trace = self._trace
        dtype = trace.attribute(self._ref, "dtype")
        trace.emit("EQUALS", dtype.register, operand=Constant.by_identity(dtype.value))
        trace.pin(trace.attribute(self._ref, "device"))
        trace.pin(trace.attribute(self._ref, "is_nested"))
        self.address = trace.integer(self._call("data_ptr"))
        self.contiguous = trace.pin(self._call("is_contiguous"))
        for method in ("is_neg", "is_conj") if dtype.value.is_complex else ("is_neg",):
            if trace.pin(self._call(method)):
                raise Uncacheable("a tensor is a lazy view")
        offset = trace.integer(self._call("storage_offset")) * self.itemsize
        self._require_memory(self.address and self.address - offset)

    def _call(self, method: str) -> Ref:
        return self._trace.call(getattr(type(self.owner), method), self._ref)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._integers(self._trace.attribute(self._ref, "shape"))

    @property
    def strides(self) -> tuple[int, ...]:
        return self._integers(self._call("stride"))

    @property
    def size(self) -> Any:
        return self._trace.integer(self._call("numel"))

    def stream(self, ordinal: int) -> Any:
        return self._trace.integer(self._trace.call(current_stream, self._trace.constant(ordinal)))

    def mark_written(self) -> None:
        self._trace.load("CALL", self._ref, Constant.by_value(bump_version), None)
