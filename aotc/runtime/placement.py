"""Where something can run, and where it should."""

from __future__ import annotations

from . import compatibility, contexts, gpus, state
from .errors import NoImageError
from .gpus import CPU, HOST
from .images import NO_CPU_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from .arrays import ArrayView
    from .gpus import Device
    from .launch import Launch
    from .variant import Variant


def is_imagined() -> bool:
    """Whether this is a dry run on a machine with no GPU, where nothing can be loaded."""
    return state.launches_are_skipped() and not gpus.usable_gpus()


def default_place(targets: Sequence[str], device: object) -> int | None:
    """For a `device=` beside code for these targets. None is the current GPU."""
    if device is not None or compatibility.CPU not in targets:
        return gpus.place_of_device(device)
    own = [target for target in targets if target != compatibility.CPU]
    usable = gpus.usable_gpus() if own else ()
    return None if any(compatibility.best_target(own, gpu.capability) for gpu in usable) else HOST


def ranked_devices(variants: Sequence[Variant]) -> list[Device]:
    """Those that can run any of them, the best first.

    That is the current GPU, where frameworks make their arrays; then those that need no JIT
    compile; then the larger. The CPU is last.
    """
    usable = gpus.usable_gpus() if any(variant._image.targets for variant in variants) else ()
    context = contexts.current() if usable else None
    ranks = {}
    for gpu in usable:
        targets = [target for variant in variants if (target := variant._target_for(gpu))]
        if targets:
            is_current = context is not None and context.device is gpu
            is_native = not all(map(compatibility.is_ptx, targets))
            ranks[gpu] = not is_current, not is_native, -gpu.multiprocessors, gpu.ordinal
    on_cpu = [CPU] if any(variant._target_for(CPU) for variant in variants) else []
    return [*sorted(ranks, key=ranks.__getitem__), *on_cpu]


def nowhere(name: str, targets: Iterable[str]) -> Exception:
    """Raises the driver's own error instead, where there is no GPU at all."""
    found = ", ".join(map(str, gpus.devices()))
    return NoImageError(
        f"{name} cannot run here: it was built for {', '.join(targets)}, and this machine has "
        f"{found}. Add a target that fits, or cpu, to `targets` in kernels.toml and rebuild."
    )


def place_of_launch(launch: Launch) -> int | None:
    """HOST, the GPU that was asked for, or None to leave it to the arrays and the context."""
    variant, operands, options = launch.variant, launch.operands, launch.options
    backend, device = options.get("backend"), options.get("device")
    has_cpu = variant._image.library_file is not None
    if backend not in (None, "cuda") and not (backend == "cpu" and has_cpu):
        known = '"cuda" and "cpu"' if has_cpu else 'only "cuda"'
        raise ValueError(
            f"backend: it has {known}, not {backend!r}. For an operation's, use execute"
        )
    if operands.is_dry and str(device) != "cpu":
        is_for_gpu = device is not None or operands.chosen_stream or launch.addresses()
        launch.stand_in = operands.set_aside_stand_ins(has_cpu=has_cpu and not is_for_gpu)
        if device is not None and is_imagined():
            return None
    place = gpus.place_of_device(device)
    if place == HOST and not has_cpu:
        raise ValueError(f"device: {NO_CPU_TARGET}")
    if not has_cpu or launch.stand_in:
        return place
    on_cpu = is_on_cpu(operands.arrays, bool(launch.addresses()))
    if device is not None:
        if on_cpu is False and place == HOST:
            raise TypeError(
                "device: the cpu cannot reach the device memory among the arguments, and "
                "nothing is copied unasked. Pass host arrays"
            )
        if on_cpu and place != HOST:
            raise TypeError(
                "device: a GPU cannot reach the host arrays among the arguments, and nothing is "
                "copied unasked. Copy them with runtime.to_device, or leave device= out"
            )
        on_cpu = place == HOST
    elif on_cpu is None and not operands.chosen_stream:
        on_cpu = backend == "cpu" or ranked_devices([variant])[:1] == [CPU]
    if on_cpu and operands.chosen_stream:
        raise ValueError("stream: the cpu has no streams, and a launch there ends in the call")
    return HOST if on_cpu else place


def is_on_cpu(arrays: Sequence[tuple[str, ArrayView]], has_addresses: bool) -> bool | None:
    """By the memory that a call names. None if it names none."""
    host, device = "", "an address" if has_addresses else ""
    empty = set()
    for name, view in arrays:
        is_hosted = view.is_hosted()
        if 0 in view.shape:
            empty.add(is_hosted)
        elif is_hosted and view.place() == HOST:
            host = host or name
        else:
            device = name
    if host and device:
        raise TypeError(
            f"{host}: this is a host array, but {device} is in device memory, and nothing is "
            "copied unasked. Copy one of them, as with runtime.to_device(array) or tensor.cpu()"
        )
    return bool(host) if host or device else empty.pop() if len(empty) == 1 else None
