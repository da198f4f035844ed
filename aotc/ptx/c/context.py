"""What the translation of one function needs to know of the whole program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from aotc.ptx.c.tables import Tables
from aotc.ptx.origins import Origins
from aotc.ptx.program import Program
from aotc.ptx.syntax import Address, Function, Instruction
from aotc.runtime.targets import HOPPER


@dataclass(frozen=True)
class Context:
    program: Program
    tables: Tables
    origins: Mapping[Address, Origins]
    kernels: Sequence[Function]
    atomics_of: Callable[[Function], Sequence[Instruction]]  # in a function, and all that it calls
    capability: int  # of the GPU that is emulated
    is_debug: bool

    @property
    def has_clusters(self) -> bool:
        return self.capability >= HOPPER
