"""A job and its results: plain data, which any process can be handed."""

from __future__ import annotations

from dataclasses import dataclass, field

from aotc.binary.ctype import Interface
from aotc.binary.cubin import Function
from aotc.manifest.model import Options
from aotc.toolchain.inputs import Inputs
from aotc.toolchain.log import Diagnostic, Spills


@dataclass(frozen=True)
class Unit:
    """One input of the compiler. Variants with the same source and options share one."""

    source: str  # the path from the manifest
    text: str = field(repr=False)
    options: Options
    entries: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """A unit for one architecture. It yields the cubin and its PTX, so all PTX is assembled."""

    unit: Unit
    architecture: str  # "90a"
    wants_interface: bool


@dataclass(frozen=True)
class Entry:
    function: Function
    spills: Spills
    prototype: str  # equal for two targets exactly if the parameters' types are


@dataclass(frozen=True)
class Compiled:
    cubin: bytes = field(repr=False)
    ptx: str = field(repr=False)
    entries: tuple[Entry, ...]
    variable_sizes: dict[str, int]
    interface: Interface | None
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Failed:
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Finished:
    outcome: Compiled | Failed
    seconds: float
    inputs: Inputs = field(default_factory=dict)
    unsettled: str = ""  # an input that changed while the compiler ran; then `inputs` is empty
