"""Jobs and their results, as plain data that can be sent to another process."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, Protocol, TypedDict, TypeVar

from aotc.binary.ctype import Argument, Interface, Pointer, Scalar
from aotc.binary.cubin import Function
from aotc.binary.objects import Part
from aotc.manifest.model import Options
from aotc.manifest.signature import Declaration
from aotc.toolchain.flags import macros_of

if TYPE_CHECKING:
    from aotc.ptx.program import Program

Severity = Literal["error", "warning", "remark"]

# How much of the standard library a source sees without including it. "c++": what nvcc includes
# implicitly. "c": only the C part of that. "included": only what it includes. "none": no stand-in
# headers at all.
Standard = Literal["c++", "c", "included", "none"]

# What a compile is to yield. The text is the preprocessor's, which adds a tenth to NVRTC's time.
Makes = Literal["code", "code and text", "text"]


class Source(NamedTuple):
    """A source text and its macros. Its author expects one copy of each of its variables."""

    name: str
    text: str
    macros: frozenset[tuple[str, str | None]]


class Setup(NamedTuple):
    """A host function that makes the parameters and the launch of an entry."""

    entry: str
    function: str


# As a diagnostic's file, it stands for the manifest's line with the kernel's `setup`.
SETUP_KEY = "<setup>"


@dataclass(frozen=True)
class Unit:
    """One input of the compiler. Variants with the same source and options share one."""

    source: str  # the path from the manifest
    text: str = field(repr=False)
    options: Options
    entries: tuple[str, ...]  # none for a module, or for a source that others link
    is_module: bool = False
    standard: Standard = "c"
    has_math_overloads: bool = True  # nvcc's math overloads, even when `standard` is "included"
    has_host_macros: bool = True  # __GNUC__, __linux__ and their like
    has_device_api: bool = False  # cudaGridDependencySynchronize and its like
    defaults_to_device: bool = True  # a function needs no __device__
    constants: tuple[str, ...] = ()  # C++ expressions to evaluate
    setups: tuple[Setup, ...] = ()
    declarations: tuple[Declaration, ...] = ()  # one for each entry, unless it is in C++
    makes: Makes = "code"
    is_twin: bool = False  # its text is already preprocessed: see reflect/debug_pass.py

    @property
    def as_source(self) -> Source:
        return Source(self.source, self.text, frozenset(macros_of(self.options).items()))


@dataclass(frozen=True)
class Host:
    """What a job for the cpu target needs besides its unit."""

    compiler: str  # its identity
    emulated: str  # the target that the CPU plays, such as "sm_90a"
    linked: tuple[Unit, ...]


@dataclass(frozen=True)
class Job:
    """A unit for one architecture. It yields the cubin and its PTX, so all PTX is assembled."""

    unit: Unit
    architecture: str  # "90a", or "cpu"
    wants_interface: bool
    wants_ir: bool = False  # for link-time optimisation, or to link into PTX
    host: Host | None = None  # for the cpu target
    wants_setups: bool = False  # their library, which serves every target
    # If set, its worker precompiles the source's opening, for its next jobs with the same value.
    shared_opening: str = ""
    expected_memory: int = 0  # the bytes that are set aside for it

    @property
    def units(self) -> tuple[Unit, ...]:
        return (self.unit, *(self.host.linked if self.host else ()))


@dataclass(frozen=True)
class Link:
    """The job of linking a unit's code for one architecture."""

    architecture: str
    options: Options
    sources: tuple[tuple[str, Compiled], ...]  # (name, code) pairs; the first has the kernels
    files: tuple[Part, ...]
    wants_ptx: bool


class Pack(NamedTuple):
    """The task of compressing a unit's images into a fatbin."""

    targets: tuple[str, ...]
    images: tuple[bytes, ...]  # a cubin or PTX for each target
    compress: str
    identifier: str


class Analysis(NamedTuple):
    """The task of reading one architecture's code, to learn its `ProgramFacts`."""

    program: str  # the PTX of the unit and of the sources that it links
    ptx: str  # the PTX that ships
    cubin: bytes
    is_linked: bool
    kernels: Mapping[str, tuple[Argument, ...]]  # the arguments of each, by symbol
    tuned: tuple[str, ...]
    wants_writes: bool  # trace the tuned kernels' stores
    wants_shared: bool
    variables: KnownVariables | None  # set if the kernels' use of variables is wanted
    dependent: tuple[str, ...] = ()  # the kernels that should wait for their predecessor


class KnownVariables(NamedTuple):
    """What PTX does not say about a unit's variables."""

    named: tuple[str, ...]  # the symbols of those that the host can write
    const: tuple[str, ...]
    is_open: bool  # code that is not in the PTX may be linked to it


class KernelFacts(TypedDict, total=False):
    uses_dynamic_shared: bool
    accesses: Mapping[str, bool]  # by a global variable's symbol, whether it may write it
    reads_variables: bool
    writes_indirectly: bool
    waits_for_predecessor: bool  # only for a dependent kernel
    # Only for a tuned kernel:
    writes: Sequence[tuple[int, int]] | None  # written pointer slots; None if a store is untraced
    ptx_hash: str
    machine_code_hash: str
    holds_offsets: bool  # so other kernels of the file can change its machine code


class ProgramFacts(TypedDict):
    kernels: Mapping[str, KernelFacts]  # by symbol
    linked_variables: Mapping[str, int]  # by symbol, which source defines it; the unit's is 0


Task = Pack | Analysis
Work = Job | Link | Task


@dataclass(frozen=True)
class Output:
    """The result of one compiler run."""

    succeeded: bool
    log: str
    ptx: str  # present even if ptxas then failed
    cubin: bytes
    lowered_names: tuple[str, ...]
    ir: bytes = b""  # in place of the PTX and the cubin, if it was asked for
    headers: str = ""  # the headers that were read, one per line, indented by depth
    preprocessed: bytes = field(default=b"", repr=False)  # see reflect/preprocessed.py
    portable: Callable[[str], str] = str  # rewrites the paths in a text as input names
    uses_host_macros: bool = False  # see nvcc_macros.py

    @functools.cached_property
    def program(self) -> Program:
        from aotc.ptx.parser import read_program  # only a worker needs the parser

        return read_program(self.ptx)


class Invoke(Protocol):
    def __call__(
        self, unit: Unit, target: str, *extra: str, names: Sequence[str] | None = None
    ) -> Output: ...


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    file: str = ""
    line: int | None = None
    detail: tuple[str, ...] = ()  # the compiler's own lines: source, caret, instantiations
    remedy: str = ""
    entries: tuple[int, ...] = ()  # indices of the unit's entries that it concerns; empty for all
    is_exact: bool = True  # false if `entries` is only approximate


@dataclass(frozen=True)
class Spills:
    stores: int = 0
    loads: int = 0

    def __add__(self, other: Spills) -> Spills:
        return Spills(self.stores + other.stores, self.loads + other.loads)


@dataclass(frozen=True)
class Parameter:
    """Where a launch gets one of a kernel's parameters. See runtime/launch/parameters.py."""

    kind: Literal["argument", "aligned", "address", "shape", "stride", "number"]
    size: int
    argument: int = 0  # the position of the call's argument that it comes from
    value: int = 0  # the number, the dimension or the alignment


@dataclass(frozen=True)
class Entry:
    function: Function
    spills: Spills
    prototype: str  # equal on two targets if and only if the parameter types are
    parameters: tuple[Parameter, ...] = ()  # unless they are just the call's arguments

    def takes(self, arguments: tuple[Argument, ...]) -> tuple[Argument, ...]:
        """The kernel's own parameters, for a call with these arguments."""
        taken = []
        for parameter in self.parameters:
            argument = Argument("", Scalar(f"int{8 * parameter.size}", parameter.size), "")
            if parameter.kind in ("argument", "aligned", "address"):
                argument = arguments[parameter.argument]
            if parameter.kind == "address" and isinstance(argument.type, Pointer):
                argument = replace(argument, type=replace(argument.type, size=8, is_map=False))
            taken.append(argument)
        return tuple(taken) or arguments


@dataclass(frozen=True)
class Compiled:
    cubin: bytes = field(repr=False)  # for the cpu target, a shared library
    ptx: str = field(repr=False)  # empty if a link could not produce PTX
    entries: tuple[Entry, ...]
    variable_sizes: dict[str, int]
    interface: Interface | None
    diagnostics: tuple[Diagnostic, ...]
    # Each constant's value, by expression. If one fails, only that one, with its error message.
    constants: dict[str, bool | int | float | str] = field(default_factory=dict)
    setup_library: bytes = field(default=b"", repr=False)
    setup_headers: str = ""  # a hash of those that its host code read, but for the toolchain's
    # Set for relocatable code.
    is_relocatable: bool = False
    ir: bytes = field(default=b"", repr=False)
    function_spills: dict[str, Spills] = field(default_factory=dict)
    # Set by a link.
    undefined: tuple[str, ...] = ()  # what is left to link at run time
    needs_device_runtime: bool = False


@dataclass(frozen=True)
class Failed:
    diagnostics: tuple[Diagnostic, ...]


Product = TypeVar("Product")  # `Compiled` for a job or a link, and bytes for a task


@dataclass(frozen=True)
class Finished(Generic[Product]):
    outcome: Product | Failed
    seconds: float
    inputs: Mapping[str, str | None] = field(default_factory=dict)  # see deps/inputs.py
    stale: str = ""  # an input that changed while the compiler ran; then `inputs` is empty
    peak_memory: int = 0  # as its pool saw it, so 0 for a very short job


class FrontEnd(Protocol):
    """Compiles the units of one job. This is all that a language has to give."""

    def compile(self, job: Job) -> Compiled:
        """A unit's code for one GPU, with its entries. Raises CompileFailure.

        For the cpu target, it gets a job for each source, as the GPU that is emulated.
        """

    def inputs(self, compiled: Compiled) -> dict[str, str | None]:
        """All that the result depends on besides the job. Raises StaleInput."""


class CompileFailure(Exception):
    """Raised inside a job to end it with a `Failed` outcome."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        self.diagnostics = diagnostics
