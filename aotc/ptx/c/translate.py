"""A program's kernels as one C file, whose library exports a `Program` of abi.h."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from aotc.binary.ctype import Pointer, padding_of

# Importing these modules registers their instruction handlers.
from aotc.ptx.c import (  # noqa: F401
    clusters,
    collectives,
    conversions,
    copies,
    floats,
    integers,
    matrices,
    mbarriers,
    memory,
    video,
    warpgroups,
)
from aotc.ptx.c.checks import traced_addresses
from aotc.ptx.c.context import Context
from aotc.ptx.c.function import RESUME_POINT_SIZE, FunctionWriter
from aotc.ptx.c.semantics import is_cluster_barrier, orders_finely
from aotc.ptx.c.spins import is_hinted_load
from aotc.ptx.c.tables import Tables
from aotc.ptx.c.text import c_array, c_list, c_string, c_struct
from aotc.ptx.c.unsupported import UnsupportedUse
from aotc.ptx.c.yields import YieldPoints, is_strong
from aotc.ptx.flow import Flow
from aotc.ptx.origins import Analysis, Origins, PointerArgument
from aotc.ptx.program import Program, calls_in
from aotc.ptx.syntax import Address, Function, Instruction, Variable
from aotc.ptx.writes import written_by

# Extra bytes for each of a thread's two stacks, if the kernel may recurse.
_FOR_RECURSION = 64 << 10


@dataclass(frozen=True)
class EntryPoint:
    """A kernel to translate, with the `pointers` among its arguments, and its limits on a GPU."""

    symbol: str
    pointers: Mapping[PointerArgument, Pointer]
    max_threads: int
    static_shared: int


@dataclass(frozen=True)
class Settings:
    capability: int  # the compute capability whose tensor cores are emulated
    is_debug: bool
    distance: Callable[[str], int]  # ranks a source file: 0 for the user's, more for a library's
    path_of: Callable[[str], str]  # where a debugger finds a file


class Translation:
    """Translates kernels into the C source `text`, which is unusable if any is `unsupported`."""

    def __init__(
        self,
        program: Program,
        kernels: Sequence[EntryPoint],
        exported: Collection[str],
        settings: Settings,
    ) -> None:
        """`exported` are the variables that the host may use, whether or not a kernel does."""
        self._program = program
        self._kernels = {program.kernel(kernel.symbol): kernel for kernel in kernels}
        self._analyses = {f: Analysis(program, f, k.pointers) for f, k in self._kernels.items()}
        named = (v for m in program.modules for v in m.variables.values() if v.name in exported)
        reached = program.reached_from([*self._kernels, *filter(_is_static, named)])
        functions = [f for f in reached if isinstance(f, Function) and f.is_defined]
        variables = [v for v in reached if isinstance(v, Variable) and _is_static(v)]
        self._variables = {
            kernel: [
                v
                for v in program.reached_from([kernel])
                if isinstance(v, Variable) and _is_static(v)
            ]
            for kernel in self._kernels
        }
        self._tables = Tables(variables, functions, self._variables, settings.distance)
        self._pointers = {f: sorted(analysis.pointers) for f, analysis in self._analyses.items()}
        self._writes = {f: written_by(analysis) for f, analysis in self._analyses.items()}
        self._context = context = Context(
            program,
            self._tables,
            self._origins(),
            list(self._kernels),
            functools.cache(self._atomics_of),
            settings.capability,
            settings.is_debug,
        )
        flow_of = functools.cache(Flow)
        yield_points = YieldPoints(program, flow_of)
        self._writers = {
            f: FunctionWriter(context, f, flow_of(f), yield_points, settings.path_of)
            for f in functions
            if any(f in analysis.functions for analysis in self._analyses.values())
        }
        self._functions = functions
        self._stacks: dict[Function, tuple[int, int]] = {}
        self.text = "\n".join(self._parts())

    @property
    def unsupported(self) -> Mapping[str, Sequence[UnsupportedUse]]:
        """The unsupported features that each kernel reaches, by symbol.

        Kernels with none are omitted.
        """
        found = {
            kernel.name: [use for w in self._reached(kernel) for use in w.unsupported]
            for kernel in self._kernels
        }
        return {symbol: list(dict.fromkeys(uses)) for symbol, uses in found.items() if uses}

    def _reached(self, kernel: Function) -> list[FunctionWriter]:
        return [self._writers[f] for f in self._analyses[kernel].functions if f.is_defined]

    def _atomics_of(self, function: Function) -> list[Instruction]:
        reached = (f for f in self._program.reached_from([function]) if isinstance(f, Function))
        return [i for f in reached for i in f.body if i.opcode == "atom"]

    def _origins(self) -> dict[Address, Origins]:
        """The origins of every address, merged over all the kernels that reach its function."""
        origins: dict[Address, Origins] = {}
        for analysis in self._analyses.values():
            instructions = (i for f in analysis.functions for i in f.body)
            for address in (a for i in instructions for a in traced_addresses(i)):
                found = analysis.of(address)
                origins[address] = found.merged(origins.get(address, found))
        return origins

    def _parts(self) -> Iterator[str]:
        tables = self._tables
        yield '#include "kernel.h"'
        yield from tables.storage()
        for function in self._functions:
            # A function that no kernel can call is only an address in a variable, so stub it.
            body = ";" if function in self._writers else " { return 0; }"
            yield f"static int {tables.name_of(function)}(Block* b, Thread* t, Frame frame){body}"
        for number, kernel in enumerate(self._kernels):
            yield from self._kernel_lists(number, kernel)
        rows = (self._kernel_row(number, kernel) for number, kernel in enumerate(self._kernels))
        yield c_array("KernelInfo", "kernels", rows)
        yield from tables.definitions()
        yield "static void start(const Runtime* runtime) {\n  rt = runtime;"
        yield from tables.start()
        yield "}"
        program = c_struct(
            start="start",
            kernels="kernels",
            variables="variables",
            checks="checks",
            accesses="accesses",
            origins="origins",
            sites="sites",
            constants="constants",
            kernel_count=len(self._kernels),
            **tables.counts,
            needs_fma="NEEDS_FMA",
        )
        yield f"EXPORT const Program aotc_program = {program};"
        # Functions go last, so that their `#line` directives do not affect the tables.
        yield from (writer.text for writer in self._writers.values())

    def _kernel_lists(self, number: int, kernel: Function) -> Iterator[str]:
        """The arrays that a kernel's row points to."""
        offsets = self._writers[kernel].frame.io
        parameters = (c_struct(offset=offsets[p], size=p.size) for p in kernel.parameters)
        yield c_array("Parameter", f"parameters{number}", parameters)
        pointers = (self._pointer_row(kernel, pointer) for pointer in self._pointers[kernel])
        yield c_array("PointerArgument", f"pointers{number}", pointers)
        indices = (self._tables.variables[variable] for variable in self._variables[kernel])
        yield c_array("u32", f"variables{number}", indices)

    def _pointer_row(self, kernel: Function, pointer: PointerArgument) -> str:
        start = self._writers[kernel].frame.io[kernel.parameters[pointer.position]]
        declared = self._kernels[kernel].pointers.get(pointer)
        is_padding = padding_of(declared.item) if declared and declared.item else b""
        return c_struct(
            offset=start + pointer.offset,
            position=pointer.position,
            is_written=pointer in self._writes[kernel].pointers,
            item_size=len(is_padding),
            is_padding=c_string(is_padding) if any(is_padding) else 0,
        )

    def _kernel_row(self, number: int, kernel: Function) -> str:
        entry = self._kernels[kernel]
        instructions = [i for writer in self._reached(kernel) for i in writer.function.body]
        local_size, saved_size = self._stack_sizes(kernel)
        directives = kernel.directives
        cluster = directives.get("reqnctapercluster")
        return c_struct(
            symbol=c_string(entry.symbol),
            run=self._tables.name_of(kernel),
            parameters=f"parameters{number}",
            pointers=f"pointers{number}",
            variables=f"variables{number}",
            parameter_count=len(kernel.parameters),
            pointer_count=len(self._pointers[kernel]),
            variable_count=len(self._variables[kernel]),
            max_threads=entry.max_threads,
            static_shared=entry.static_shared,
            shared_size=self._tables.shared_sizes[kernel],
            local_size=local_size,
            saved_size=saved_size + RESUME_POINT_SIZE,
            yields=self._writers[kernel].yields,
            copies_asynchronously=any(i.opcode == "cp" and not i.has("bulk") for i in instructions),
            writes_anywhere=bool(self._writes[kernel].untraced),
            uses_heap=any(f.name in ("malloc", "free") for f in self._analyses[kernel].functions),
            may_need_replay=any(variable.space == "shared" for variable in self._variables[kernel])
            or any(i.opcode == "shfl" or is_strong(i) or is_hinted_load(i) for i in instructions),
            orders_finely=any(map(orders_finely, instructions)),
            has_clusters=self._context.has_clusters,
            has_cluster_barrier=any(map(is_cluster_barrier, instructions)),
            needs_cluster=bool(cluster) or "explicitcluster" in directives,
            required_cluster=c_list((*cluster, 1, 1)[:3] if cluster else [0]),
            max_cluster=max(directives.get("maxclusterrank", ()), default=0),
        )

    def _stack_sizes(self, function: Function) -> tuple[int, int]:
        """The peak bytes of the local and saved-register stacks, including the callees' use."""
        if function not in self._stacks:
            # Provisional sizes, which a recursive call sees while the real ones are computed.
            self._stacks[function] = _FOR_RECURSION, _FOR_RECURSION
            callees = (f for call in calls_in(function) for f in self._program.callees(call))
            below = [(0, 0), *(self._stack_sizes(f) for f in callees if f.is_defined)]
            writer = self._writers[function]
            local, saved = map(max, zip(*below, strict=True))
            self._stacks[function] = local + writer.frame.size, saved + writer.saved_size
        return self._stacks[function]


def _is_static(variable: Variable) -> bool:
    """Whether a variable has static storage here: global, const or shared, and defined."""
    is_defined = variable.linkage != "extern" or variable.space == "shared"
    return variable.space in ("global", "const", "shared") and is_defined
