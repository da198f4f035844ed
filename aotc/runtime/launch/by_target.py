"""Reading what a variant has for each of its targets."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeVar

from .. import targets
from ..driver.memory import HOST

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..driver.devices import Device

T = TypeVar("T")


def on_device(table: Mapping[str, T], device: Device | None) -> T | None:
    """The value for a device's target, or else the first. Keys are space-separated targets."""
    by_target = {target: value for some, value in table.items() for target in some.split()}
    target: str | None = targets.CPU
    if device is None or device.ordinal != HOST:
        gpus = [name for name in by_target if name != targets.CPU]
        if os.environ.get("CUDA_FORCE_PTX_JIT") == "1":  # the driver then ignores every cubin
            gpus = list(filter(targets.is_ptx, gpus))
        target = targets.best_target(gpus, device.capability) if device else None
    return by_target.get(target or "") or next(iter(by_target.values()), None)
