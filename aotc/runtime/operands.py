"""The arrays of one launch, and the GPU and stream that they imply together."""

from __future__ import annotations

from . import arrays, streams
from .arrays import ArrayView, HostView, host_array_error
from .errors import ARGUMENT_ERRORS, rephrase
from .gpus import ANY_GPU, HOST
from .stand_ins import StandInView, is_stand_in
from .state import dry_runs, launches_are_skipped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Reader = Callable[[Any, "int | None"], "ArrayView | int"]


class Operands:
    """Collects arrays as a launch's arguments are converted, and keeps them alive."""

    __slots__ = (
        "addresses",
        "arrays",
        "chosen_stream",
        "is_dry",
        "name",
        "stream_owner",
        "takes_host",
    )

    def __init__(self, stream: object = None, takes_host: bool = False) -> None:
        self.is_dry = bool(dry_runs) and launches_are_skipped()
        self.takes_host = takes_host or self.is_dry  # to run on the CPU, or as stand-ins
        self.stream_owner = stream
        self.chosen_stream = None if stream is None else streams.handle_of(stream)
        self.arrays: list[tuple[str, ArrayView]] = []
        self.addresses: tuple[int, ...] = ()  # those that needed converting, as inside a struct
        self.name = ""  # of the argument that is being converted

    def resolve(self, value: Any) -> ArrayView | int:
        """A pointer's argument as a view or as an address, neither of them checked yet."""
        if self.is_dry and is_stand_in(value):
            return StandInView(value)
        reader = _readers.get(type(value))
        if reader is None:
            reader = _readers[type(value)] = _reader_for(type(value))
        view = reader(value, self.chosen_stream)
        if type(view) is HostView and not self.takes_host and view.place() == HOST:
            raise host_array_error(view)  # the first thing to say, whatever else is wrong
        return view

    def is_array(self, value: Any) -> bool:
        return (
            _is_array_class(type(value))
            or hasattr(value, "__cuda_array_interface__")
            or (self.is_dry and is_stand_in(value))
        )

    def set_aside_stand_ins(self, *, has_cpu: bool) -> str:
        """Leaves only the arrays that a launch could be made on. Returns a name of the others."""
        imagined = [pair for pair in self.arrays if type(pair[1]) is StandInView]
        hosted = [pair for pair in self.arrays if pair[1].is_hosted() and pair[1].place() == HOST]
        real = [pair for pair in self.arrays if pair not in imagined and pair not in hosted]
        if not imagined and not any(view.size for _, view in real) and has_cpu:
            return ""
        self.arrays = real
        return next((name for name, _ in imagined + hosted), "")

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
                raise rephrase(host_array_error(view), name)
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
        if self.chosen_stream is not None:
            return self.chosen_stream
        stream, witness = None, ""
        for name, view in self.arrays:
            implied = view.stream(ordinal)
            if stream is None:
                stream, witness = implied, name
            elif implied is not None and not streams.are_same(implied, stream):
                raise ValueError(
                    f"stream: {witness} is used on stream {stream:#x}, but {name} on "
                    f"{implied:#x}. Pass stream= to choose"
                )
        return stream or 0

    def streams_to_order(self, stream: int, ordinal: int) -> set[int]:
        """The streams that a launch on `stream` must wait for, and then hold up."""
        others = set()
        for _, view in self.arrays:
            view.make_ready(stream)
            own = view.stream(ordinal) if view.guards_its_stream else None
            if own is not None and not streams.are_same(own, stream):
                others.add(own)
        # A graph cannot depend on work outside it: ordering its replays is up to the caller.
        if others and stream > streams.LEGACY and streams.is_capturing(stream):
            return set()
        return others

    def refresh(self) -> None:
        for name, view in self.arrays:
            try:
                view.refresh()
            except ARGUMENT_ERRORS as error:
                raise rephrase(error, name) from None


def is_array(value: object) -> bool:
    return _is_array_class(type(value))


def _is_array_class(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")


_readers: dict[type, Reader] = {}


def _reader_for(kind: type) -> Reader:
    if kind is type(None):
        return lambda none, stream: 0
    if hasattr(kind, "__index__") and kind is not bool and not _is_array_class(kind):
        return lambda address, stream: int(address.__index__())
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if any(base.__module__ == "torch" and base.__name__ == "Tensor" for base in kind.__mro__):
        return lambda tensor, stream: arrays.TorchView(tensor)
    if "jax" in libraries or "jaxlib" in libraries:
        return lambda array, stream: _by_dlpack(array, stream, is_jax=True)
    if hasattr(kind, "_is_aotc_buffer") or hasattr(kind, "_launch_view"):  # as earlier ones have
        return lambda buffer, stream: arrays.BufferView(buffer)
    return _by_protocol


def _by_protocol(value: Any, stream: int | None) -> ArrayView:
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except (KeyError, RuntimeError, TypeError) as error:  # as for a type that it cannot name
        if not hasattr(value, "__dlpack__"):
            raise TypeError(f"the array's __cuda_array_interface__ failed: {error}") from None
        interface = None
    if interface is not None:
        return arrays.InterfaceView(value, interface)
    if hasattr(value, "__array_interface__") and hasattr(value, "__len__"):
        return HostView(value)
    if hasattr(value, "__dlpack__"):
        return _by_dlpack(value, stream)
    raise TypeError(f"expected a device array, an address or None, not {type(value).__name__}")


def _by_dlpack(value: Any, stream: int | None, *, is_jax: bool = False) -> ArrayView:
    from .dlpack import DLPackView

    if not hasattr(value, "__dlpack_device__"):
        raise TypeError(f"this {type(value).__name__} has no __dlpack_device__, and so no memory")
    return DLPackView(value, stream, is_jax=is_jax)
