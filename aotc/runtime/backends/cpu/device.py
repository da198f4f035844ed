"""The CPU, as a device."""

from __future__ import annotations

import os

from ...config import MAX_SHARED_ON_CPU
from ...driver.devices import Device
from ...driver.memory import HOST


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
            try:
                with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
                    names = (line for line in file if line.startswith(("model name", "CPU part")))
                    name = next(names, "").partition(":")[2].strip()
            except OSError:
                name = ""
            Cpu._model = f"cpu {name}".strip()
        return Cpu._model

    @property
    def multiprocessors(self) -> int:
        """The cores that a launch is spread over."""
        wanted = os.environ.get("AOTC_CPU_THREADS")
        if not wanted:
            return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        if not wanted.isdecimal() or not int(wanted):
            raise ValueError(f"AOTC_CPU_THREADS: expected a whole number from 1, not {wanted!r}")
        return int(wanted)

    def __str__(self) -> str:
        return "cpu"


CPU = Cpu()
