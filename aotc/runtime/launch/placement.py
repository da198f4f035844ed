"""Where something can run, and where it should: from a call to its backend.

A "place" is a GPU's ordinal, HOST, or None for whichever GPU is current.
"""

from __future__ import annotations

from .. import driver, hooks, targets
from ..backends import NO_CPU_TARGET, cpu, cuda
from ..backends.cpu import CPU_BACKEND
from ..backends.cpu.device import CPU
from ..backends.cuda.module import target_for as gpu_target_for
from ..backends.no_gpu import NO_GPU_BACKEND
from ..driver import contexts, devices, memory, streams
from ..driver.memory import HOST
from ..errors import NoImageError
from .by_target import on_device

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from ..arrays.operands import Operands
    from ..backends import Backend
    from ..driver.devices import Device
    from .launchable import Launchable


def is_dry_run_without_gpu() -> bool:
    """Whether launches are being skipped on a machine where no GPU could load them."""
    return hooks.launches_are_skipped() and not devices.usable_gpus()


def place_of_device(device: object) -> int | None:
    """The place that a `device=` names."""
    return HOST if device is not None and str(device) == "cpu" else devices.ordinal_of(device)


def device_at(place: int) -> Device:
    return CPU if place == HOST else devices.devices()[place]


def backend_at(place: int | None) -> Backend:
    return CPU_BACKEND if place == HOST else cuda.backend_of(contexts.on_gpu(place))


def default_place(built_for: Sequence[str], device: object) -> int | None:
    """The place for a `device=`. Without one it is a GPU, unless only the cpu target can run."""
    if device is not None or targets.CPU not in built_for:
        return place_of_device(device)
    for_gpus = [target for target in built_for if target != targets.CPU]
    usable = devices.usable_gpus() if for_gpus else ()
    return None if any(targets.best_target(for_gpus, gpu.capability) for gpu in usable) else HOST


def target_for(variant: Launchable, device: Device) -> str | None:
    """The target of the variant that `device` would run, or None."""
    code = variant._image.code
    target = cpu.target_for(code) if device.ordinal == HOST else gpu_target_for(code, device)
    # An #if can leave a module's kernel out of some of its image's targets.
    return target if not variant._is_in_module or target in variant.metadata["targets"] else None


def may_fit(variants: Iterable[Any], device: object) -> bool:
    """False if no target of the variants is for the cpu, or for a GPU that `device=` names.

    The variants may be of any release.
    """
    built_for = {target for variant in variants for target in variant.metadata["targets"]}
    if targets.CPU in built_for or str(device) == "cpu":
        return True
    gpus = devices.usable_gpus()
    if gpus and str(device) != "all":
        gpus = (contexts.on_gpu(devices.ordinal_of(device)).device,)
    return any(targets.best_target(built_for, gpu.capability) for gpu in gpus)


def can_be_dependent(variant: Launchable, device: Device | None) -> bool:
    """Whether the code that a GPU runs can wait for its predecessor. Older PTX cannot, anywhere."""
    if device is None or device is CPU:
        return device is None
    target = target_for(variant, device)
    return target is not None and targets.capability_of(target) >= targets.HOPPER


def constants_on(variant: Launchable, device: Device | None) -> Mapping[str, Any]:
    """The constants of the target that `device` runs, or of the first target if it runs none."""
    return on_device(variant._constants, device) or {}


def constants_for(variant: Launchable, operands: Operands, place: int | None) -> Mapping[str, Any]:
    """The constants for a call. Its device is looked up only if they differ by target."""
    if len(variant._constants) < 2:
        return next(iter(variant._constants.values()), {})
    backend = backend_for(operands, place)
    return constants_on(variant, backend.device if backend else None)


def ranked_devices(variants: Sequence[Launchable]) -> list[Device]:
    """The devices that can run any of `variants`, best first.

    The current GPU leads, since frameworks allocate there. Next come GPUs that need no JIT compile,
    and ties go to the one with more SMs. The CPU is last.
    """
    is_for_gpus = any(variant._image.code.gpu_targets for variant in variants)
    usable = devices.usable_gpus() if is_for_gpus else ()
    context = contexts.current() if usable else None
    ranks = {}
    for gpu in usable:
        if fitting := [target for variant in variants if (target := target_for(variant, gpu))]:
            is_current = context is not None and context.device is gpu
            is_native = not all(map(targets.is_ptx, fitting))
            ranks[gpu] = not is_current, not is_native, -gpu.multiprocessors, gpu.ordinal
    on_cpu = [CPU] if any(target_for(variant, CPU) for variant in variants) else []
    return [*sorted(ranks, key=ranks.__getitem__), *on_cpu]


def nowhere_error(name: str, built_for: Iterable[str]) -> Exception:
    """The error for a kernel that fits no device.

    With no GPU, raises the driver's error instead.
    """
    found = ", ".join(map(str, devices.devices()))
    return NoImageError(
        f"{name} cannot run here: it was built for {', '.join(built_for)}, and this machine has "
        f"{found}. Add a target that fits, or cpu, to `targets` in kernels.toml and rebuild."
    )


def demanded_place(
    variant: Launchable, operands: Operands, options: Mapping[str, Any]
) -> int | None:
    """HOST, the GPU that a call asks for, or None to leave it to the arrays and the context."""
    backend, device = options.get("backend"), options.get("device")
    has_cpu = variant._image.code.spec.cpu_library is not None
    if backend not in (None, "cuda") and not (backend == "cpu" and has_cpu):
        known = '"cuda" and "cpu"' if has_cpu else 'only "cuda"'
        raise ValueError(
            f"backend: it has {known}, not {backend!r}. An operation serves once it is "
            "registered, and never through a variant or `bind`"
        )
    if operands.is_dry and str(device) != "cpu":
        is_for_gpu = device is not None or operands.chosen_stream or operands.addresses
        operands.set_aside_placeholders(can_run_on_host=has_cpu and not is_for_gpu)
        if device is not None and is_dry_run_without_gpu():
            return None
    place = None if device is None else place_of_device(device)
    if place == HOST and not has_cpu:
        raise ValueError(f"device: {NO_CPU_TARGET}")
    if not has_cpu or operands.placeholder:
        return place
    on_host = operands.are_on_host()
    if device is not None:
        if on_host is False and place == HOST:
            raise TypeError(
                "device: the cpu cannot reach the device memory among the arguments, and "
                "nothing is copied unasked. Pass host arrays"
            )
        if on_host and place != HOST:
            raise TypeError(
                "device: a GPU cannot reach the host arrays among the arguments, and nothing is "
                "copied unasked. Copy them with runtime.to_device, or leave device= out"
            )
        on_host = place == HOST
    elif on_host is None and not operands.chosen_stream:
        on_host = backend == "cpu" or ranked_devices([variant])[:1] == [CPU]
    if on_host and operands.chosen_stream:
        raise ValueError("stream: the cpu has no streams, and a launch there ends in the call")
    return HOST if on_host else place


def backend_for(operands: Operands, place: int | None, is_empty: bool = False) -> Backend | None:
    """The backend for a launch from this thread. An empty launch needs none, and starts no GPU."""
    if place == HOST:
        return None if is_empty else CPU_BACKEND
    if hooks.dry_runs and is_dry_run_without_gpu():
        return NO_GPU_BACKEND
    if not driver.is_ready():
        operands.ordinal(place, None)  # report a host array ahead of a missing driver
        if is_empty:
            return None
    context = contexts.current()
    ordinal = operands.ordinal(place, context.device.ordinal if context else None)
    if is_empty:
        return None
    stream = operands.chosen_stream or 0
    if stream > streams.PER_THREAD and (owner := contexts.of_stream(stream)):
        if ordinal not in (None, owner.device.ordinal):
            # Managed, pinned and empty arrays suit any GPU, so try the stream's.
            ordinal = operands.ordinal(place, owner.device.ordinal)
        if ordinal not in (None, owner.device.ordinal):
            raise ValueError(f"stream: it is on {owner.device}, not on GPU {ordinal}")
        context = owner
    elif context is None:
        context = contexts.primary(_ordinal_of_addresses(operands) if ordinal is None else ordinal)
    elif ordinal not in (None, context.device.ordinal):
        context = contexts.primary(ordinal or 0)
    return cuda.backend_of(context)


def _ordinal_of_addresses(operands: Operands) -> int:
    """The GPU of the raw addresses. Used only with no current context: they may be a peer's."""
    places = map(memory.place_of, operands.addresses if len(devices.devices()) > 1 else ())
    return next((place for place in places if place >= 0), 0)
