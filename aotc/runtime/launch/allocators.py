"""Making an output with the library of a call's own arrays, on the launch's device and stream."""

from __future__ import annotations

import functools
import math
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import hooks
from ..arrays.buffer import BufferView
from ..arrays.dtypes import is_narrow
from ..arrays.placeholder import PlaceholderView
from ..arrays.torch import current_stream
from ..backends.cuda import CudaBackend, buffers
from ..driver import contexts, graphs, streams
from ..driver.memory import HOST

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..arrays import ArrayView
    from ..backends import Backend
    from .scope import PendingOutput

_HOST_ALIGNMENT = 256  # as on a GPU; NumPy's own alignment is too small for vectors over 16 bytes


class Allocator(NamedTuple):
    """`function(like, shape, **settings)` allocates an array. `like` is an input array, or None."""

    function: Callable[..., Any]
    like: ArrayView | None
    settings: dict[str, Any]

    def bound(self) -> Callable[[Any, tuple[int, ...]], Any]:
        return functools.partial(self.function, **self.settings) if self.settings else self.function


def allocator_for(
    output: PendingOutput,
    arrays: Sequence[ArrayView],
    backend: Backend,
    stream: int,
    *,
    is_stream_given: bool,
    is_dry: bool,
) -> Allocator:
    """Allocate with the library of the first of `arrays` that can, or else as a Buffer."""
    dtype = output.dtype if output.record is None else output.record
    # Without stream=, the launch goes to the stream that the library allocates on anyway.
    named = {"stream": stream} if is_stream_given and backend.ordinal not in (None, HOST) else {}
    for like in arrays:
        if not is_dry and like.is_host != (backend.ordinal == HOST):
            continue  # a pinned or empty array, which is not where the launch runs
        library, is_alike = _library_of(like.owner), like.dtype == output.dtype
        is_alike = is_alike and output.record is None  # records of one size may still differ
        if library == "torch" and output.dtype[0] != "V":  # PyTorch has no records
            torch = sys.modules["torch"]
            typed = {} if is_alike else {"dtype": getattr(torch, output.dtype)}
            if named and like.owner.is_cuda:
                return Allocator(_tensor_on_stream, like, named | typed)
            return Allocator(type(like.owner).new_empty, like, typed)
        native = getattr(like.owner, "dtype", dtype) if is_alike else dtype
        if library == "cupy":
            return Allocator(
                _cupy_array, like, {"dtype": native, "ordinal": backend.ordinal} | named
            )
        if library == "numpy" and (is_alike or not is_narrow(output.dtype)):
            return Allocator(_numpy_array, like, {"dtype": native})
        if isinstance(like, PlaceholderView):
            return Allocator(_placeholder, like, {"dtype": native})
        if isinstance(like, BufferView):
            dtype = like.owner._numpy_dtype or dtype if is_alike else dtype
            break
    return Allocator(_buffer, None, {"dtype": dtype, "backend": backend, "stream": stream})


def is_kept_by_pytorch(array: Any, stream: int) -> bool:
    """Whether a new array is in the pool of a graph that PyTorch itself is capturing on `stream`.

    Such a tensor must not be held: it would keep the pool alive, and Inductor counts those in use.
    """
    if _library_of(array) != "torch" or not array.is_cuda:
        return False
    cuda = sys.modules["torch"].cuda
    if capturing_graph := getattr(cuda.CUDAGraph, "get_currently_capturing_graph", None):
        try:
            with _torch_stream(array.device, stream):
                return capturing_graph() is not None
        except RuntimeError:  # another library began the capture
            return False
    # Older releases tell only through a snapshot, which takes milliseconds.
    segments = cuda.memory_snapshot() if cuda.get_allocator_backend() == "native" else []
    return any(
        any(segment["segment_pool_id"])
        for segment in segments
        if 0 <= array.data_ptr() - segment["address"] < segment["total_size"]
    )


def keeping_context(allocator: Allocator, backend: Backend) -> Allocator:
    """To select a GPU, a library replaces the current context with the GPU's primary one."""
    if allocator.like and isinstance(backend, CudaBackend):
        current = contexts.current()
        if current is not None and current is not contexts.primary(backend.ordinal):
            settings = {"function": allocator.function, "context": backend.context.handle}
            return Allocator(_in_context, allocator.like, allocator.settings | settings)
    return allocator


def _in_context(
    like: Any, shape: tuple[int, ...], function: Callable[..., Any], context: int, **settings: Any
) -> Any:
    with contexts.Pushed(context):
        return function(like, shape, **settings)


def _library_of(array: object) -> str:
    classes = {(base.__module__, base.__name__) for base in type(array).__mro__}
    known = classes & {("torch", "Tensor"), ("cupy", "ndarray"), ("numpy", "ndarray")}
    return known.pop()[0] if known else ""


def _tensor_on_stream(like: Any, shape: tuple[int, ...], stream: int, **typed: Any) -> Any:
    """Allocate on `stream`: PyTorch ties memory to the current stream and its graph's pool."""
    if streams.are_same(current_stream(like.device.index) or 0, stream):
        return like.new_empty(shape, **typed)
    with _torch_stream(like.device, stream):
        return like.new_empty(shape, **typed)


def _torch_stream(device: Any, stream: int) -> Any:
    """A context manager that makes `stream` PyTorch's current one."""
    cuda = sys.modules["torch"].cuda
    if stream <= streams.LEGACY:
        return cuda.stream(cuda.default_stream(device))
    return cuda.stream(cuda.ExternalStream(stream, device))


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def _cupy_array(
    like: Any, shape: tuple[int, ...], dtype: Any, ordinal: int, stream: int | None = None
) -> Any:
    """Allocate on `stream`: CuPy's pool takes memory from the current stream's arena."""
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(ordinal):
        if stream is None:
            return cupy.empty(shape, dtype)
        wrap = getattr(cupy.cuda.Stream, "from_external", None)  # CuPy 14 deprecates ExternalStream
        with wrap(_Stream(stream)) if wrap else cupy.cuda.ExternalStream(stream):
            return cupy.empty(shape, dtype)


def _numpy_array(like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    numpy = sys.modules["numpy"]
    size = math.prod(shape) * numpy.dtype(dtype).itemsize
    memory = numpy.empty(size + _HOST_ALIGNMENT, "uint8")
    return numpy.ndarray(shape, dtype, memory, -memory.ctypes.data % _HOST_ALIGNMENT)


def _placeholder(like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    return hooks.public("Placeholder")(shape, dtype)


def _buffer(like: None, shape: tuple[int, ...], dtype: Any, backend: Backend, stream: int) -> Any:
    if not isinstance(backend, CudaBackend):
        return hooks.public("Buffer")(shape, dtype, device="cpu")
    with backend.entered():
        buffer = hooks.public("Buffer")(shape, dtype, device=backend.ordinal)
        if streams.is_capturing(stream):
            graphs.keep_alive(stream, buffer, buffer.address)
        else:
            buffer._uses = buffers.unused(buffers.key_of(backend.context, stream))
    return buffer
