"""The CPU, as a device."""

from __future__ import annotations

import os

from ...config import MAX_SHARED_ON_CPU
from ...driver.devices import Device
from ...driver.memory import HOST
from ...platforms import core_count, processor_name


class Cpu(Device):
    """The device of the cpu target."""

    backend = name = "cpu"
    ordinal = HOST
    capability = 0
    max_shared = MAX_SHARED_ON_CPU
    supports_cooperative = True

    _model = ""

    def __init__(self) -> None:
        pass

    @property
    def model(self) -> str:
        if not Cpu._model:
            Cpu._model = f"cpu {processor_name()}".strip()
        return Cpu._model

    @property
    def multiprocessors(self) -> int:
        """The cores that a launch is spread over."""
        wanted = os.environ.get("AOTC_CPU_THREADS")
        if not wanted:
            return core_count()
        if not wanted.isdecimal() or not int(wanted):
            raise ValueError(f"AOTC_CPU_THREADS: expected a whole number from 1, not {wanted!r}")
        return int(wanted)

    def __str__(self) -> str:
        return "cpu"


CPU = Cpu()
