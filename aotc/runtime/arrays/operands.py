"""The memory that one launch names, and the GPU and stream that it implies."""

from __future__ import annotations

from ctypes import c_void_p

from ..driver import streams
from ..driver.memory import ANY_GPU, HOST
from ..errors import ARGUMENT_ERRORS, with_context
from ..hooks import dry_runs, launches_are_skipped
from . import ArrayView, ambient, host_array_error
from .buffer import BufferView
from .dlpack import DLPackView
from .interface import CuPyView, InterfaceView, NumbaView
from .placeholder import PlaceholderView, is_placeholder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

    from ..protocol import AnyTensorMap
    from ..symbolic.trace import Ref, Trace
    from . import Uses

    Reader = Callable[[Any, "int | None"], "ArrayView | int"]


class Operands:
    """Collects a launch's arrays and addresses as they are converted, and keeps them alive.

    `stream` is the call's `stream=`. Host arrays are refused unless `takes_host` is set, as it is
    for a kernel with the cpu target.
    """

    __slots__ = (
        "addresses", "arrays", "chosen_stream", "filled", "is_dry", "name", "placeholder",
        "ready_maps", "stream_owner", "suppress", "takes_host", "unwritten", "written",
    )  # fmt: skip

    def __init__(self, stream: object = None, takes_host: bool = False) -> None:
        self.is_dry = launches_are_skipped() if dry_runs else False
        self.takes_host = takes_host or self.is_dry  # in a dry run, host arrays are placeholders
        self.stream_owner = stream
        self.chosen_stream = None if stream is None else streams.handle_of(stream)
        self.arrays: list[tuple[str, ArrayView]] = []  # (argument name, view)
        self.written: list[ArrayView] = []  # the arrays passed to non-const pointers
        # The allocated arrays that each launch fills first, with the bytes of one element.
        self.filled: dict[ArrayView, bytes] = {}
        self.ready_maps: dict[ArrayView, AnyTensorMap] = {}  # those given for one of `maps`
        # For the sanitizer: "empty" or "partial", by the name of each other new output; and the
        # manifest's `suppress`.
        self.unwritten: dict[str, str] = {}
        self.suppress: tuple[str, ...] = ()
        self.addresses: list[int] = []  # the non-null pointers that were given as integers
        self.name = ""  # the name of the argument that is being converted
        self.placeholder = ""  # the name of an argument that only a dry run can take

    def read(self, value: Any) -> ArrayView | int:
        """Read a pointer argument as an array view or an address. `Pointer` checks it later."""
        if self.is_dry and not isinstance(value, ArrayView) and is_placeholder(value):
            return PlaceholderView(value)
        try:
            reader = _readers[type(value)]
        except KeyError:
            reader = _readers[type(value)] = _reader_for(type(value))
        view = reader(value, self.chosen_stream)
        if type(view) is InterfaceView and not self.takes_host and view.is_on_host():
            raise host_array_error(view)  # reported ahead of any other error in the argument
        return view

    def is_array(self, value: Any) -> bool:
        return (
            is_array(value)
            or hasattr(value, "__cuda_array_interface__")
            or (self.is_dry and is_placeholder(value))
        )

    def without(self, views: Collection[ArrayView]) -> Operands:
        """A copy that lacks these arrays."""
        other = Operands()
        for name in Operands.__slots__:
            setattr(other, name, getattr(self, name))
        other.arrays = [(name, view) for name, view in self.arrays if view not in views]
        other.written = [view for view in self.written if view not in views]
        other.filled = {view: item for view, item in self.filled.items() if view not in views}
        return other

    def set_aside_placeholders(self, *, can_run_on_host: bool) -> None:
        """In a dry run, drop the placeholders and host arrays that stand in for device arrays."""
        placeholders = [name for name, view in self.arrays if type(view) is PlaceholderView]
        on_host, real = [], []
        for name, view in self.arrays:
            if view.is_on_host():
                on_host.append(name)
            elif type(view) is not PlaceholderView:
                real.append((name, view))
        if placeholders or any(view.size for _, view in real) or not can_run_on_host:
            self.arrays = real
            self.placeholder = next(iter(placeholders + on_host), "")

    def are_on_host(self) -> bool | None:
        """True if the operands are in host memory, False if on a GPU, None if nothing tells.

        Raises TypeError for a mix of the two.
        """
        for _, view in self.arrays:
            if view.is_host:
                break
        else:
            return False if self.arrays or self.addresses else None
        host, device = "", "an address" if self.addresses else ""
        empty = set()
        for name, view in self.arrays:
            if 0 in view.shape:
                empty.add(view.is_host)
            elif view.is_on_host():
                host = host or name
            else:
                device = name
        if host and device:
            raise TypeError(
                f"{host}: this is a host array, but {device} is in device memory, and nothing is "
                "copied unasked. Copy one of them, as with runtime.to_device(array) or tensor.cpu()"
            )
        if host or device:
            return bool(host)
        return empty.pop() if len(empty) == 1 else None  # only empty arrays, which may agree

    def ordinal(self, demanded: int | None, current: int | None) -> int | None:
        """The GPU that the arrays must be used on, or None if they would suit any."""
        expected = current if demanded is None else demanded
        for _, view in self.arrays:
            if view.place() != expected:
                return self._settle_ordinal(demanded)
        return expected if self.arrays else demanded

    def _settle_ordinal(self, demanded: int | None) -> int | None:
        ordinal, witness = demanded, ""
        for name, view in self.arrays:
            place = view.place()
            if place == HOST:
                raise with_context(host_array_error(view), name)
            if place in (ANY_GPU, ordinal) or view.is_portable():
                continue
            if ordinal is not None:
                other = f"{witness} is on" if witness else "device= asks for"
                raise ValueError(
                    f"{name}: the array is on GPU {place}, but {other} GPU {ordinal}. "
                    "Copy it there first"
                )
            ordinal, witness = place, name
        return ordinal

    def stream(self, ordinal: int) -> int:
        """The call's stream, or else the one that its arrays agree on, or else the legacy one.

        A graph would miss a launch on the legacy stream, so a library's capture takes its place.
        """
        if self.chosen_stream is not None:
            return self.chosen_stream
        stream, witness = None, ""
        for name, view in self.arrays:
            implied = view.stream(ordinal)
            if stream is None:
                stream, witness = implied, name
            elif implied not in (None, stream) and not streams.are_same(implied or 0, stream):
                raise ValueError(
                    f"stream: {witness} is used on stream {stream:#x}, but {name} on "
                    f"{implied:#x}. Pass stream= to choose"
                )
        if stream is not None:
            has_tensors = any(view.has_version for _, view in self.arrays)
            if has_tensors or stream > streams.LEGACY:  # a tensor's is PyTorch's current stream
                return stream
        return self.capturing_stream(ordinal) or (0 if stream is None else stream)

    def capturing_stream(self, ordinal: int) -> int:
        return ambient.capturing_stream(ordinal)

    def streams_to_order(self, stream: int) -> list[int]:
        """The other streams that a launch on `stream` waits for, and that then wait for it."""
        others: list[int] = []
        for _, view in self.arrays:
            other = view.make_ready(stream)
            if other is not None and not streams.are_same(other, stream) and other not in others:
                others.append(other)
        # A graph cannot depend on work outside it: ordering its replays is up to the caller.
        return [] if others and streams.is_capturing(stream) else others

    def buffers(self) -> list[tuple[Uses, bool]]:
        """The `uses` of each Buffer, and whether it is written."""
        return [(v.uses, v in self.written) for _, v in self.arrays if v.uses is not None]

    def may_lose_gradient(self) -> bool:
        """Whether the launch writes a tensor, while autograd follows one of its tensors."""
        for view in self.written:
            if view.has_version:
                return any(read.needs_gradient for _, read in self.arrays) or view.may_be_dual()
        return False

    def tensors(self) -> tuple[list[ArrayView], list[ArrayView]]:
        """PyTorch's tensors: the written ones, and all."""
        written = [view for view in self.written if view.has_version]
        return written, [view for _, view in self.arrays if view.has_version]

    def layouts(self) -> list[object]:
        return [view.layout for _, view in self.arrays]

    def refresh(self) -> None:
        for name, view in self.arrays:
            try:
                view.refresh()
            except ARGUMENT_ERRORS as error:
                raise with_context(error, name) from None


def is_array(value: object) -> bool:
    return _is_array_class(type(value))


def _is_array_class(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")


def is_integer_class(kind: type) -> bool:
    """Whether a class is an integer, a `c_void_p`, or a cuda.bindings handle like `CUdeviceptr`."""
    is_handle = kind.__module__.startswith("cuda.bindings") and hasattr(kind, "__int__")
    is_index = hasattr(kind, "__index__") and not _is_array_class(kind)
    return is_index or is_handle or kind is c_void_p


def integer(value: Any) -> int:
    """The int value of an object whose class passes `is_integer_class`."""
    if type(value) is c_void_p:
        return value.value or 0
    return int(value.__index__() if hasattr(value, "__index__") else value)


def traced_index(trace: Trace, ref: Ref) -> Ref:
    """`integer` for the fast path. It pins the class, and returns an object with `__index__`."""
    trace.pin_class(ref)
    return ref if hasattr(ref.value, "__index__") else trace.call(integer, ref)


_readers: dict[type, Reader] = {}


def _reader_for(kind: type) -> Reader:
    """The function that reads this class of pointer argument. Slow imports wait for their use."""
    if kind is type(None):
        return lambda none, stream: 0
    if issubclass(kind, ArrayView):
        return lambda view, stream: view
    if is_integer_class(kind) and kind is not bool:
        return lambda address, stream: integer(address)
    if any(base.__module__ == "torch" and base.__name__ == "Tensor" for base in kind.__mro__):
        from .torch import TorchView

        return TorchView
    if any(base.__module__.partition(".")[0] in ("jax", "jaxlib") for base in kind.__mro__):
        return lambda array, stream: _by_dlpack(array, stream, is_jax=True)
    if hasattr(kind, "_is_aotc_buffer"):
        return BufferView
    if any(base.__module__ == "cupy" and base.__name__ == "ndarray" for base in kind.__mro__):
        return lambda array, stream: _by_protocol(array, stream, CuPyView)
    if any(base.__name__ == "DeviceNDArrayBase" for base in kind.__mro__):
        return lambda array, stream: _by_protocol(array, stream, NumbaView)
    return _by_protocol


def _by_protocol(
    value: Any, stream: int | None, view: type[InterfaceView] = InterfaceView
) -> ArrayView:
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except RecursionError:
        raise
    except (KeyError, RuntimeError, TypeError) as error:
        # For example, the interface has no typestr for the dtype.
        if not hasattr(value, "__dlpack__"):
            raise TypeError(f"the array's __cuda_array_interface__ failed: {error}") from None
        interface = None
    if interface is not None:
        return view(value, interface)
    if hasattr(value, "__len__") and (interface := getattr(value, "__array_interface__", None)):
        return InterfaceView(value, interface, is_host=True)
    if hasattr(value, "__dlpack__"):
        return _by_dlpack(value, stream)
    raise TypeError(f"expected a device array, an address or None, not {type(value).__name__}")


def _by_dlpack(value: Any, stream: int | None, *, is_jax: bool = False) -> ArrayView:
    if not hasattr(value, "__dlpack_device__"):
        raise TypeError(f"this {type(value).__name__} has no __dlpack_device__, and so no memory")
    return DLPackView(value, stream, is_jax=is_jax)
