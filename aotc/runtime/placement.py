"""Where something can run, and where it should."""

from __future__ import annotations

from . import compatibility, contexts, gpus
from .errors import NoImageError
from .gpus import CPU, HOST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from .arrays import ArrayView
    from .gpus import Device
    from .variant import Variant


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
