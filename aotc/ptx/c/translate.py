"""A program's kernels as one C file, whose library exports a `Program` of abi.h."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

# Importing these modules registers their instruction handlers.
from aotc.ptx.c import collectives, conversions, floats, integers, matrices, memory, video  # noqa: F401
from aotc.ptx.c.checks import PLAIN, width_of
from aotc.ptx.c.function import FunctionWriter, Obstacle
from aotc.ptx.c.tables import Tables, c_array, c_row, c_string
from aotc.ptx.c.waits import Waits
from aotc.ptx.c.writer import Context
from aotc.ptx.flow import Flow
from aotc.ptx.origins import Analysis, Origins, Slot
from aotc.ptx.program import Program, calls_in
from aotc.ptx.syntax import Address, Function, Variable
from aotc.ptx.writes import written_by

# Extra bytes for each of a thread's two stacks, if the kernel may recurse.
_FOR_RECURSION = 64 << 10


@dataclass(frozen=True)
class Kernel:
    """A kernel to translate, with the `pointers` among its arguments, and its limits on a GPU."""

    symbol: str
    pointers: Collection[Slot]
    max_threads: int
    static_shared: int


@dataclass(frozen=True)
class Settings:
    capability: int  # the compute capability whose tensor cores are emulated
    is_debug: bool
    distance: Callable[[str], int]  # ranks a source file: 0 for the user's, more for a library's
    path_of: Callable[[str], str]  # where a debugger finds a file


class Translation:
    """Translates kernels into the C source `text`, which is unusable if there are `obstacles`."""

    def __init__(
        self,
        program: Program,
        kernels: Sequence[Kernel],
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
        self._tables = Tables(variables, functions, settings.distance)
        self._slots = {f: sorted(analysis.slots) for f, analysis in self._analyses.items()}
        context = Context(
            program,
            self._tables,
            self._origins(),
            self._slots,
            settings.capability,
            settings.is_debug,
        )
        flow_of = functools.cache(Flow)
        waits = Waits(program, flow_of)
        self._writers = {
            f: FunctionWriter(context, f, flow_of(f), waits, settings.path_of)
            for f in functions
            if any(f in analysis.functions for analysis in self._analyses.values())
        }
        self._functions = functions
        self._stacks: dict[Function, tuple[int, int]] = {}
        self.text = "\n".join(self._parts())

    @property
    def obstacles(self) -> Mapping[str, Sequence[Obstacle]]:
        """The unsupported features that each kernel reaches, by symbol.

        Kernels with none are omitted.
        """
        found = {
            kernel.name: [o for w in self._reached(kernel) for o in w.obstacles]
            for kernel in self._kernels
        }
        return {symbol: list(dict.fromkeys(own)) for symbol, own in found.items() if own}

    def _reached(self, kernel: Function) -> list[FunctionWriter]:
        return [self._writers[f] for f in self._analyses[kernel].functions if f.is_defined]

    def _origins(self) -> dict[Address, Origins]:
        """The origins of every address, merged over all the kernels that reach its function."""
        origins: dict[Address, Origins] = {}
        for analysis in self._analyses.values():
            for address in (a for f in analysis.functions for i in f.body for a in i.addresses):
                own = analysis.of(address)
                origins[address] = own.merged(origins.get(address, own))
        return origins

    def _parts(self) -> Iterator[str]:
        tables = self._tables
        yield '#include "kernel.h"'
        yield f"#define SHARED_SIZE {tables.shared_size}"
        yield from tables.storage()
        for function in self._functions:
            # A function that no kernel can call is only an address in a variable, so stub it.
            body = ";" if function in self._writers else " { return 0; }"
            yield f"static int {tables.name_of(function)}(Block* b, Thread* t, Frame frame){body}"
        rows = []
        for number, kernel in enumerate(self._kernels):
            lists, row = self._kernel_row(number, kernel)
            yield from lists
            rows.append(row)
        yield c_array("Kernel", "kernels", rows)
        yield from tables.definitions()
        yield "static void start(const Runtime* runtime) {\n  rt = runtime;"
        yield from tables.start()
        yield "}"
        counts = len(rows), len(tables.variables), tables.window_count, tables.shared_size
        yield '__attribute__((visibility("default"))) const Program aotc_program = {'
        yield "  start, kernels, variables, checks, accesses, sites, constants,"
        yield f"  {', '.join(map(str, counts))}, NEEDS_FMA}};"
        # Functions go last, so that their `#line` directives do not affect the tables.
        yield from (writer.text for writer in self._writers.values())

    def _kernel_row(self, number: int, function: Function) -> tuple[list[str], str]:
        kernel, writer, tables = self._kernels[function], self._writers[function], self._tables
        writes, offsets = written_by(self._analyses[function]), writer.frame.io
        reached = self._program.reached_from([function])
        body = [i for each in self._reached(function) for i in each.function.body]
        widths = (
            width_of(i)
            for i in body
            if i.opcode in PLAIN and i.spaces not in (["param"], ["local"]) and i.type
        )
        starts = [offsets[parameter] for parameter in function.parameters]
        lists: dict[str, Sequence[object]] = {
            "parameters": [c_row(offsets[p], p.size) for p in function.parameters],
            "slots": [
                c_row(starts[s.position] + s.offset, s.position, int(s in writes.slots))
                for s in self._slots[function]
            ],
            "variables": [tables.variables[v] for v in reached if v in tables.variables],
        }
        kinds = {"parameters": "Parameter", "slots": "Slot", "variables": "u32"}
        local_size, saved_size = self._stack_sizes(function)
        fields = [
            c_string(kernel.symbol),
            tables.name_of(function),
            *(f"{name}{number}" for name in lists),
            *map(len, lists.values()),
            *(kernel.max_threads, kernel.static_shared, local_size, saved_size + 8),
            int(writer.waits),
            int(any(i.opcode == "cp" for i in body)),
            int(bool(writes.untraced)),
            min(
                [
                    4,
                    *widths,
                    *(2 for i in body if i.opcode == "wmma" and i.has("store") and i.type == "f16"),
                ]
            ),
        ]
        arrays = [c_array(kinds[name], f"{name}{number}", rows) for name, rows in lists.items()]
        return arrays, c_row(*fields)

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
