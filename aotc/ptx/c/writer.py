"""`Writer`: the C of one function, and its operands as C expressions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from aotc.ptx.c.context import Context
from aotc.ptx.c.frames import Frame
from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.literals import bits_of
from aotc.ptx.syntax import (
    SINK,
    TYPES,
    Function,
    Immediate,
    Instruction,
    Negation,
    Operand,
    Register,
    Special,
    Symbol,
    Variable,
)

_THREAD = "((t->tid[2] * b->ntid[1] + t->tid[1]) * b->ntid[0] + t->tid[0])"
_LANE = f"(1u << {_THREAD} % 32)"
_VECTORS = {
    "tid": "t->tid[{0}]",
    "ntid": "b->ntid[{0}]",
    "ctaid": "b->ctaid[{0}]",
    "nctaid": "b->nctaid[{0}]",
    "cluster_ctaid": "b->cluster_ctaid[{0}]",
    "cluster_nctaid": "b->cluster_nctaid[{0}]",
    "clusterid": "(b->ctaid[{0}] / b->cluster_nctaid[{0}])",
    "nclusterid": "(b->nctaid[{0}] / b->cluster_nctaid[{0}])",
}
_SPECIAL = {
    **{
        f"{name}.{axis}": value.format(index)
        for name, value in _VECTORS.items()
        for index, axis in enumerate("xyz")
    },
    **dict.fromkeys(("clock", "clock64", "globaltimer", "globaltimer_lo"), "rt->nanoseconds(b)"),
    **dict.fromkeys(("clock_hi", "globaltimer_hi"), "(rt->nanoseconds(b) >> 32)"),
    "laneid": f"({_THREAD} % 32)",
    "warpid": f"({_THREAD} / 32)",
    "nwarpid": "64",
    "lanemask_eq": _LANE,
    "lanemask_lt": f"({_LANE} - 1)",
    "lanemask_ge": f"(-{_LANE})",
    "lanemask_le": f"(2 * {_LANE} - 1)",
    "lanemask_gt": f"(-2 * {_LANE})",
    "cluster_ctarank": "b->cluster_ctarank",
    "cluster_nctarank": "b->cluster_nctarank",
    "is_explicit_cluster": "b->is_explicit_cluster",
    "smid": "0",
    "nsmid": "1",
    "gridid": "1",
    "current_graph_exec": "0",  # as outside a graph
    "dynamic_smem_size": "b->dynamic_shared",
    "total_smem_size": "(b->static_shared + b->dynamic_shared)",
    # The driver passes the address of a cooperative launch's grid barrier in these registers.
    "envreg1": "(b->grid_workspace >> 32)",
    "envreg2": "b->grid_workspace",
}
_MOVES = ("mov", "ld", "st", "selp", "slct", "shfl", "ldu")

SPACE_BASES = {
    "shared": "(u64)b->cluster_shared",
    "local": "(u64)t->local",
    "const": "(u64)constants",
}


def c_type(kind: str) -> str:
    """The C type for a PTX type. Floats other than f32 and f64 are held as integer bits."""
    if kind in ("f32", "f64", "b128") or re.fullmatch(r"[us](8|16|32|64)", kind):
        return kind
    return f"u{max(8, TYPES[kind])}"


class Writer(ABC):
    """What a handler writes with. `FunctionWriter` adds the parts that need the control flow."""

    def __init__(self, context: Context, function: Function) -> None:
        self.context, self.function, self.frame = context, function, Frame(function)
        self.lines: list[str] = []
        self.names: dict[Register, str] = {}
        self.frame_offsets: dict[Register, int] = {}  # of the registers in the saved frame
        self.used = {register for i in function.body for register in i.inputs}
        self._types = _register_types(function)

    def line(self, text: str) -> None:
        self.lines.append(text)

    def site(self, i: Instruction) -> int:
        return self.context.tables.site(i.location)

    @abstractmethod
    def emit_yield(self, i: Instruction, state: str) -> None:
        """Emit a yield to the scheduler in a `State` of abi.h, and the label to resume at.

        `YieldPoints.at` must be true of the instruction.
        """

    @abstractmethod
    def checked_pointer(self, i: Instruction) -> str:
        """The host pointer of a load, store or atomic, as C. Emits its check, if that is due."""

    def type_of(self, register: Register) -> str:
        return self._types.get(register) or c_type(register.type.replace("s", "u"))

    def moved_as(self, result: Operand, kind: str) -> str:
        """The type in which to move bits, chosen to keep a float in the host's float registers."""
        held_as = self._types.get(result, "") if isinstance(result, Register) else ""
        return held_as if held_as and TYPES[held_as] == TYPES[kind] else kind

    def moved(self, source: Operand, result: Operand, kind: str) -> str:
        """A move's source, in the type from `moved_as`. An immediate is first encoded as `kind`."""
        wanted = self.moved_as(result, kind)
        if isinstance(source, Register):
            return self.get(source, wanted)
        return _converted(self.get(source, kind), c_type(kind), c_type(wanted))

    def sources(self, i: Instruction, kind: str = "") -> list[str]:
        """Every operand after the first, as `kind` or else as the instruction's type."""
        return [self.get(operand, kind or i.type) for operand in i.operands[1:]]

    def get(self, operand: Operand, kind: str) -> str:
        """An operand as a C expression of type `kind`, safe to use without parentheses."""
        wanted = c_type(kind)
        match operand:
            case Negation():
                return f"(!{self.names[operand.register]})"
            case Register():
                return _converted(self.names[operand], self.type_of(operand), wanted)
            case Immediate() if kind == "pred":
                return str(int(bool(operand.value)))
            case Immediate():
                return _converted(f"{bits_of(operand, kind):#x}ull", "u64", wanted)
            case Special() if operand.name in _SPECIAL:
                return f"(({wanted}){_SPECIAL[operand.name]})"
            case Special():
                raise Unsupported(f"the register %{operand.name}")
            case Symbol():
                return f"(({wanted})({self.address_of(operand)} + {operand.offset}))"
        raise Unsupported

    def put(self, operand: Operand, kind: str, value: str) -> None:
        """Emit the assignment of a C expression, taken as type `kind`, to a result."""
        if isinstance(operand, Register):
            given = c_type(kind)
            value = _converted(f"({given})({value})", given, self.type_of(operand))
            self.line(f"{self.names[operand]} = {value};")
        elif operand != SINK:
            raise Unsupported

    def put_all(
        self, results: Sequence[Operand], kinds: Sequence[str], values: Sequence[str]
    ) -> None:
        """Assign several results. All values are computed first, since a result may be a source."""
        if len(results) > 1:
            for index, (kind, value) in enumerate(zip(kinds, values, strict=True)):
                self.line(f"{c_type(kind)} value{index} = {value};")
            values = [f"value{index}" for index in range(len(values))]
        for result, kind, value in zip(results, kinds, values, strict=True):
            self.put(result, kind, value)

    def address_of(self, symbol: Symbol) -> str:
        """A symbol's address in its own state space. A device function's parameters are local."""
        target, tables = symbol.target, self.context.tables
        if isinstance(target, Function) and target.is_defined and not target.is_kernel:
            return f"(u64){tables.name_of(target)}"
        if isinstance(target, Function) and target.is_kernel:
            raise Unsupported("dynamic parallelism")
        if target in self.frame.offsets:
            return f"((u64)frame.local + {self.frame.offsets[target]})"
        if target in self.frame.io:
            start = "params" if self.function.is_kernel else "frame.io"
            return f"((u64){start} + {self.frame.io[target]})"
        if isinstance(target, Variable) and target in tables.variables:
            if target.space == "shared" and self.context.has_clusters:
                return f"(b->shared_start + {tables.address_of(target)})"
            return tables.address_of(target)
        raise Unsupported(f"a use of `{symbol.name}`, which no source defines for it")

    def space_of(self, variable: Variable) -> str:
        is_passed = variable.space == "param" and variable not in self.function.parameters
        is_local = is_passed or (variable.space == "param" and not self.function.is_kernel)
        return "local" if is_local else variable.space


def _converted(value: str, given: str, wanted: str) -> str:
    """Convert between C types. Between a float and an integer, this reinterprets the bits."""
    if given == wanted:
        return f"({value})" if value.startswith("(") else value
    if given[0] == "f":
        value = f"{given}_bits({value})"
    return f"as_{wanted}({value})" if wanted[0] == "f" else f"(({wanted}){value})"


def _register_types(function: Function) -> dict[Register, str]:
    """Infer which registers hold floats, since newer compilers declare them as `.b32` or `.b64`."""
    votes: Counter[tuple[Register, str]] = Counter()
    types = {}
    for i in function.body:
        results = i.results
        for register in (*results, *i.inputs):
            kind = i.types[0 if register in results else -1] if i.types else ""
            if register.type in ("f32", "f64"):
                types[register] = register.type
            elif kind and TYPES[kind] == TYPES[register.type] and i.opcode not in _MOVES:
                votes[register, kind if kind in ("f32", "f64") else "bits"] += 1
    for (register, kind), count in votes.items():
        if kind != "bits" and count > votes.get((register, "bits"), 0):
            types[register] = kind
    return types
