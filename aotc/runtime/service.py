"""Running a kernel by name, on the backend and the device that suit the call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from . import gpus, placement
from .errors import ARGUMENT_ERRORS, CANNOT_RUN_HERE, rephrase
from .frame import Frame
from .gpus import ANY_GPU, CPU, HOST
from .kernel import Kernel
from .operands import Operands
from .operations import Operation
from .options import BUILT_IN_BACKENDS
from .package import preload_those_that_fit
from .pruned import Pruned
from .records import Struct
from .registry import kernels, runtime_of
from .stand_ins import StandInView
from .state import launches_are_skipped, tuners
from .variant import or_default

if TYPE_CHECKING:
    from .choices import Choice
    from .gpus import Device
    from .handles import Handle
    from .launch import Launch


class Call(NamedTuple):
    """What is to serve a call, and the keywords that it is to be given."""

    server: Any  # a kernel or an operation
    named: dict[str, Any]
    place: int | None = None  # of the arrays, if that had to be known

    @property
    def is_foreign(self) -> bool:
        return not isinstance(self.server, (Kernel, Operation))


def execute(name: str | Handle, /, *arguments: Any, **named: Any) -> Any:
    """Run a kernel where its arrays are. `device=` demands a device; `backend=` prefers a backend.

    Returns what an operation returns, and None for a kernel.
    """
    call = route(name, arguments, named)
    if call.is_foreign:
        return runtime_of(call.server).execute(call.server, *arguments, **call.named)
    if isinstance(call.server, Operation):
        return call.server(*arguments, **call.named)
    run(*prepare(call, arguments))
    return None


def choice(name: str | Handle, /, *arguments: Any, **named: Any) -> Choice:
    """The variant that such a call of the kernel would get, and why. Nothing is run or tuned."""
    kernel, params, _ = _look_up(name)
    if kernel is None:
        raise ValueError(f"{name} has only operations, and so no variants to choose from")
    if not isinstance(kernel, Kernel):
        theirs: Choice = runtime_of(kernel).choice(kernel, *arguments, **params, **named)
        return theirs
    return kernel._choice(*prepare(Call(kernel, params | named), arguments), may_tune=False)


def supported_devices(name: str | Handle, /) -> list[Device]:
    """Those that a kernel or one of its operations can run on, the best first."""
    kernel, params, operations = _look_up(name)
    devices = _devices_of(kernel, params)
    for device in (*gpus.usable_gpus(), CPU) if operations else ():
        if device not in devices and any(each.takes(device.ordinal) for each in operations):
            devices.append(device)
    return sorted(devices, key=lambda device: device == CPU)


def best_device(name: str | Handle, /) -> Device:
    """The current GPU if it will do; else the largest with machine code; else the CPU."""
    for device in supported_devices(name):
        return device
    kernel, _, operations = _look_up(name)
    if kernel is None:
        raise placement.nowhere(operations[0].name, ["cuda"])
    raise placement.nowhere(kernel.name, kernel.variants[0].metadata["targets"])


def preload(name: str | Handle | None = None, /, *, device: object = None) -> None:
    """Load one kernel or module, or all that fit the device, so that no later launch has to.

    Call it before capturing a CUDA graph. `device` defaults to the current GPU, and may be "all".
    """
    if str(device) != "all" and not placement.is_imagined():
        gpus.place_of_device(device)
    chosen = _named(name)
    try:
        if chosen:
            preload_those_that_fit(chosen, device)
    except CANNOT_RUN_HERE:
        if not _operations_of(name):  # which would serve the calls
            raise


def close(name: str | Handle | None = None, /) -> None:
    """Unload one kernel or module, or all, and close their operations.

    A kernel is loaded again when it is next used.
    """
    for kernel in _named(name):
        kernel._close()
    for operation in _operations_of(name):
        operation.close()


def route(name: str | Handle, arguments: tuple[Any, ...], named: dict[str, Any]) -> Call:
    kernel, params, operations = _look_up(name)
    title = kernel.name if kernel else operations[0].name
    backend, place = named.get("backend"), None
    named = {**params, **named}
    try:
        known = [*BUILT_IN_BACKENDS, *(each.backend for each in kernels.operations())]
        if backend not in known:
            choices = ", ".join(map(repr, dict.fromkeys(known[1:])))
            raise ValueError(f"backend: expected one of {choices}, not {backend!r}")
        if operations:
            place = _place_of(kernel, arguments, named)
            fitting = [operation for operation in operations if operation.takes(place)]
            for operation in fitting:
                if operation.backend == backend:
                    return Call(operation, named, place)
            # What a dry run lacks, the real one may have.
            is_unknown = (
                kernel and launches_are_skipped() and (place == HOST or placement.is_imagined())
            )
            devices = _devices_of(kernel, params)
            if fitting and not is_unknown and not any(_is_at(each, place) for each in devices):
                return Call(fitting[0], named, place)
            if kernel is None:
                side = "host" if place == HOST else "device"
                raise TypeError(f"none of its backends takes {side} arrays, and nothing is copied")
    except ARGUMENT_ERRORS as error:
        raise rephrase(error, title) from None
    if backend != "cpu" or CPU not in _devices_of(kernel, params):
        named.pop("backend", None)
    return Call(kernel, named, place)


def prepare(call: Call, arguments: tuple[Any, ...]) -> tuple[Launch, tuple[Any, ...]]:
    """With the params that were given. Where nothing ties it to one GPU, it goes to the best."""
    launch, given = call.server._prepare(arguments, call.named)
    operands = launch.operands
    if launch.ordinal is None and not operands.chosen_stream and not launch.addresses():
        devices = gpus.usable_gpus()
        if len(devices) > 1 and all(view.is_portable() for _, view in operands.arrays):
            ranked = (gpu for gpu in placement.ranked_devices([launch.variant]) if gpu != CPU)
            launch.ordinal = next((gpu.ordinal for gpu in ranked), None)
    return launch, given


def run(launch: Launch, given: tuple[Any, ...], *, check_only: bool = False) -> None:
    default = winner = launch.variant
    kernel, frame = default.kernel, Frame(default.signature)
    try:
        if kernel._timings or tuners:
            winner = kernel._choice(launch, given, may_tune=not check_only).variant
        or_default(winner, default, lambda each: launch.of(each).run(frame, check_only=check_only))
    except ARGUMENT_ERRORS as error:
        raise rephrase(error, default.name) from None


def _look_up(name: Any) -> tuple[Any, dict[str, Any], list[Operation]]:
    """The kernel, if there is one; the params that a variant fixes; and the operations."""
    if isinstance(name, str):
        kernel, operations = kernels._kernels(name).get(name), kernels.operations(name)
        if kernel is None and not operations:
            if pruned := kernels._pruned(name):
                pruned()
            raise _unknown(name)
        return kernel, {}, operations
    if isinstance(name, Pruned):
        name()
    if isinstance(name, Operation):
        return None, {}, [name]
    kernel, params = (name.kernel, name._params) if hasattr(name, "_params") else (name, {})
    if not hasattr(kernel, "_table"):
        raise TypeError(f"expected a kernel or its name, not {name!r}")
    # A package that is asked on another's behalf must not add operations of its own.
    operations = kernels.operations(kernel.name) if isinstance(kernel, Kernel) else []
    return kernel, dict(params), operations


def _operations_of(name: Any) -> list[Operation]:
    """Of one name, of a module's kernels, or all."""
    if not isinstance(name, str):
        return kernels.operations() if name is None else [name] * isinstance(name, Operation)
    return [each for each in kernels.operations() if f"{each.name}.".startswith(f"{name}.")]


def _named(name: Any) -> list[Any]:
    if isinstance(name, Pruned):
        return []
    if name is not None and not isinstance(name, str):
        kernel = _look_up(name)[0] if not hasattr(name, "_files") else None
        return [name] if kernel else [] if isinstance(name, Operation) else list(name)
    tables = list(kernels._tables) if name is None else [name]
    found = [kernel for table in tables for kernel in kernels._kernels(table).values()]
    if name is not None and not (found or kernels.operations(name) or kernels._pruned(name)):
        raise _unknown(name)
    return found


def _unknown(name: str) -> ValueError:
    return ValueError(f"the registry has no kernel {name!r}; it has {', '.join(kernels)}")


def _devices_of(kernel: Any, params: dict[str, Any]) -> list[Device]:
    if kernel is None:
        return []
    if not isinstance(kernel, Kernel):
        theirs = runtime_of(kernel).supported_devices(
            kernel.variant(**params) if params else kernel
        )
        return [gpus.device_at(device.ordinal) for device in theirs]
    return placement.ranked_devices([kernel.variant(**params)] if params else kernel.variants)


def _place_of(kernel: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> int | None:
    """HOST, a GPU's ordinal or ANY_GPU, by `device=` and the arrays; None if they leave it open."""
    operands = Operands(named.get("stream"), takes_host=True)
    views: list[Any] = list(map(operands.resolve, _arrays_in([*arguments, named], operands)))
    signatures = kernel._table.signatures if kernel else ()
    has_addresses = any(
        type(value := arguments[at] if at < len(arguments) else named.get(name)) is int and value
        for at, name in (signatures[0].pointers.items() if signatures else ())
        if all(at in signature.pointers for signature in signatures)
    )
    if operands.is_dry and any(type(view) is StandInView for view in views):
        return ANY_GPU
    views = [view for view in views if 0 not in view.shape] or views
    # Beside device arrays, a host array may be the values of a vector.
    on_gpus = [v for v in views if not v.is_hosted() or (v.size and v.place() != HOST)]
    fixed = (view.place() for view in on_gpus if not view.is_portable())
    place = next(fixed, ANY_GPU) if on_gpus or has_addresses else HOST if views else None
    if named.get("device") is None or placement.is_imagined():
        return place
    demanded = gpus.place_of_device(named["device"])
    demanded = ANY_GPU if demanded is None else demanded
    if place not in (None, demanded) and (HOST in (place, demanded) or min(place, demanded) >= 0):
        where = "a GPU" if place == ANY_GPU else gpus.device_at(place)
        raise ValueError(f"device: the arrays are on {where}, and nothing is copied unasked")
    return demanded if place in (None, ANY_GPU) else place


def _arrays_in(value: Any, operands: Operands) -> list[Any]:
    """Those inside structs and sequences too."""
    if operands.is_array(value):
        return [value]
    parts = value._fields() if isinstance(value, Struct) else value
    parts = (
        parts.values()
        if isinstance(parts, dict)
        else parts
        if isinstance(parts, (list, tuple))
        else ()
    )
    return [array for part in parts for array in _arrays_in(part, operands)]


def _is_at(device: Device, place: int | None) -> bool:
    return place in (None, device.ordinal) or (place == ANY_GPU and device != CPU)
