"""What a job is expected to take, in time and in memory."""

from __future__ import annotations

import re
from typing import NamedTuple

from aotc.manifest.model import TRITON
from aotc.toolchain.job import Job

_MIB = 1 << 20


class Cost(NamedTuple):
    seconds: float = 0.0
    memory: int = 0
    is_measured: bool = False  # by an earlier build


# What a source takes before its own code counts, by the heaviest library that it includes.
_LIBRARIES = (
    (re.compile(r"#\s*include\s*[<\"](cute|cutlass)/"), Cost(15.0, 3072 * _MIB)),
    (re.compile(r"#\s*include\s*[<\"](cub|cuda/|thrust|cooperative)"), Cost(1.5, 768 * _MIB)),
)


def guess_cost(job: Job) -> Cost:
    """From the job alone, so that all machines guess the same."""
    unit = job.unit
    if unit.options.compiler == TRITON:
        return Cost(1.0, 768 * _MIB)
    plain = Cost(0.05 * unit.text.count("#include"), 256 * _MIB)
    headers = next((cost for pattern, cost in _LIBRARIES if pattern.search(unit.text)), plain)
    kernels = max(1, len(unit.entries)) * (0.03 + len(unit.text) / 50_000)
    starting_nvcc = 1.0 if unit.options.compiler == "nvcc" else 0.0
    return Cost(starting_nvcc + headers.seconds + kernels, headers.memory)
