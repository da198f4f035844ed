"""One PTX function as C.

Each register is a local variable, and each basic block has a label. To wait for other threads, the
function yields: it saves its live registers and the number of a resume point, and returns. Called
again, it jumps to that point. A kernel that never yields is a plain loop over its block's threads.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

from aotc.binary.mangling import demangle
from aotc.ptx.c.accumulators import Accumulators
from aotc.ptx.c.checks import Checks
from aotc.ptx.c.context import Context
from aotc.ptx.c.frames import check_call
from aotc.ptx.c.handlers import handler_for
from aotc.ptx.c.tables import aligned
from aotc.ptx.c.text import c_string, c_struct
from aotc.ptx.c.unsupported import Unsupported, UnsupportedUse
from aotc.ptx.c.writer import Writer
from aotc.ptx.c.yields import YieldPoints, fragment_registers, is_lockstep
from aotc.ptx.flow import Block, Flow, Loop, targets_of
from aotc.ptx.program import CallSite
from aotc.ptx.syntax import Function, Instruction, Register
from aotc.ptx.uniform import uniform_instructions

# The functions that CUDA's device runtime provides, mapped to their names in abi.h.
BUILT_IN = {"vprintf": "vprintf", "__assertfail": "assertfail", "malloc": "malloc", "free": "free"}

RESUME_POINT_SIZE = 8


class FunctionWriter(Writer):
    """Translates one function into `text`. Its saved registers take `saved_size` bytes."""

    def __init__(
        self,
        context: Context,
        function: Function,
        flow: Flow,
        yield_points: YieldPoints,
        path_of: Callable[[str], str],
    ) -> None:
        super().__init__(context, function)
        self._checks = Checks(self, flow)
        self._accumulators = Accumulators(self)
        self.unsupported: list[UnsupportedUse] = []
        self.yields = yield_points.in_function(function)
        self._flow, self._path_of = flow, path_of
        self._loops = {loop.head: loop for loop in flow.loops}
        self._loop_states = {
            loop: yield_points.after_each_iteration(function, loop) for loop in flow.loops
        }
        self._yield_points = yield_points
        self._yielding = {
            i for block in flow.blocks for i in block.instructions if yield_points.at(function, i)
        }
        yielding = filter(self._yielding.__contains__, function.body)
        self._fragments = dict.fromkeys(r for i in yielding for r in fragment_registers(i))
        self._live = self._live_at_yields()
        self._points = {point: number for number, point in enumerate(self._live, 1)}
        self._resumed: list[Instruction | Loop] = []
        # Uniform instructions are hoisted out of a kernel's loop over its threads.
        is_loop = function.is_kernel and not self.yields and not context.is_debug
        self._uniform = uniform_instructions(function, flow) if is_loop else set()
        self._before_loop: list[str] = []
        self._name_registers()
        self._write_body()
        self.text = "\n".join(self._definition())

    def checked_pointer(self, i: Instruction) -> str:
        return self._checks.pointer(i)

    def emit_yield(self, point: Instruction | Loop, state: str) -> None:
        place = point if isinstance(point, Instruction) else point.head.instructions[0]
        site = self.site(place)
        self.line(f"t->state = {state}; t->site = {site}; {self._leave(point, 0)}")
        self.line(f"resume{self._points[point]}:;")

    def _leave(self, point: Instruction | Loop, skip: int) -> str:
        """The C that saves the live registers and the resume point, and returns.

        The upper half of `point` is the distance to the callee's frame, so that the scheduler can
        compare two threads' positions down their call stacks.
        """
        self._resumed.append(point)
        saves = "".join(f"s->{name} = {name}; " for name in self._moved(point))
        return f"{saves}s->point = {self._points[point] | skip // 8 << 32}ull; return 1;"

    def _live_at_yields(self) -> dict[Instruction | Loop, list[Register]]:
        """The live registers at each yield, in rank order.

        Resume points are numbered in this order.
        """
        flow, ranked = self._flow, list[tuple[int, Instruction | Loop, list[Register]]]()
        for block in flow.blocks:
            if not self._yielding.isdisjoint(block.instructions):
                live = flow.live_across(block, self._yielding, ignored=self._fragments)
                for i in filter(live.__contains__, block.instructions):
                    # These read their inputs after they resume.
                    inputs = i.inputs if is_lockstep(i) or i.opcode == "call" else []
                    ranked.append((block.rank, i, live[i] + inputs))
        for loop in filter(self._loop_states.get, flow.loops):
            ranked.append((loop.rank, loop, flow.live_at_start(loop.head)))
        in_order = sorted(ranked, key=lambda row: row[0])
        return {point: list(dict.fromkeys(live)) for _, point, live in in_order}

    def _name_registers(self) -> None:
        body = [i for block in self._flow.blocks for i in block.instructions]
        uses = Counter(register for i in body for register in (*i.results, *i.inputs))
        saves = Counter(register for live in self._live.values() for register in live)
        self._variable_names = {
            register: f"{re.sub(r'[^A-Za-z0-9]', '', register.name)}_{index}"
            for index, register in enumerate(self._flow.registers)
        }
        by_size = sorted(saves | Counter(self._fragments.keys()), key=self._size_of, reverse=True)
        size = RESUME_POINT_SIZE + self._accumulators.size
        for register in by_size:
            self.frame_offsets[register] = size
            size += self._size_of(register)
        self.saved_size = aligned(size, 8) if self.yields else 0
        # A register that would be saved and restored more often than used lives in the saved frame.
        self._kept = {register for register, count in saves.items() if 2 * count > uses[register]}
        self._kept.update(self._fragments)
        self.names = {
            r: f"s->{n}" if r in self._kept else n for r, n in self._variable_names.items()
        }

    def _size_of(self, register: Register) -> int:
        return int(self.type_of(register)[1:]) // 8

    def _moved(self, point: Instruction | Loop) -> list[str]:
        return [
            self.names[register] for register in self._live[point] if register not in self._kept
        ]

    def _write_body(self) -> None:
        blocks = {block.start: block for block in self._flow.blocks}
        for block in self._flow.blocks:
            self._checks.plan(block.instructions, self._yielding)
            self.line(f"block{block.start}:;")
            for i in block.instructions:
                self._write_instruction(i, block, blocks)
                if i in self._uniform:
                    self._before_loop.append(self.lines.pop())
            last = block.instructions[-1] if block.instructions else None
            if last is None:
                self.line("goto done;")
            elif last.guard or last.opcode not in ("bra", "brx", "ret", "exit", "trap"):
                self.line(self._jump(block, block.successors[-1]))
        counter = "iterations" if self.function.is_kernel else "t->iterations"
        for loop, state in self._loop_states.items():
            self.line(f"again{loop.head.start}: CHECK_INTERRUPT({counter});")
            if state == "POLLING_WEAKLY":
                is_early = "++t->weak_iterations % ITERATIONS_PER_WEAK_POLL"
                self.line(f"if ({is_early}) goto block{loop.head.start};")
            if state and self._yield_points.waits_in_block(self.function, loop):
                self.line("t->waits_in_block = 1;")
            if state:
                self.emit_yield(loop, state)
            self.line(f"goto block{loop.head.start};")

    def _jump(self, source: Block, target: Block) -> str:
        is_back = target in self._loops and source in self._loops[target].blocks
        return f"goto {'again' if is_back else 'block'}{target.start};"

    def _write_instruction(self, i: Instruction, block: Block, blocks: dict[int, Block]) -> None:
        first = len(self.lines)
        self.lines += self._accumulators.before(i)
        try:
            jumps = [self._jump(block, blocks[label.position]) for label in targets_of(i)]
            if i.opcode == "bra":
                self.line(jumps[0])
            elif i.opcode == "brx":
                cases = " ".join(f"case {index}: {jump}" for index, jump in enumerate(jumps))
                self.line(f"switch ({self.get(i.operands[0], 'u32')}) {{ {cases} }}")
                self._fail(i, "an indirect branch is out of range")
            elif i.opcode == "ret" or (i.opcode == "exit" and self.function.is_kernel):
                self.line("goto done;")
            elif i.opcode == "exit":
                self.emit_yield(i, "EXITED")
            elif i.opcode in ("trap", "brkpt"):
                self._fail(i, "__trap() was called")
            elif i.opcode == "call":
                self._write_call(i, CallSite(i))
            else:
                handler_for(i)(self, i)
        except Unsupported as error:
            self.unsupported.append(
                UnsupportedUse(str(error) or f"the instruction `{i}`", i.location)
            )
        guard = f"if ({self.get(i.guard, 'pred')}) " if i.guard else ""
        self.lines[first:] = [f"{self._line_mark(i)}{guard}{{ {' '.join(self.lines[first:])} }}"]

    def _line_mark(self, i: Instruction) -> str:
        if not (self.context.is_debug and i.location):
            return ""
        return f"#line {i.location[0].number} {c_string(self._path_of(i.location[0].file))}\n"

    def _fail(self, i: Instruction, cause: str) -> None:
        self.line(f"rt->fail(b, t, {self.site(i)}, {c_string(cause)});")

    def _write_call(self, i: Instruction, call: CallSite) -> None:
        check_call(call)
        tables, callee = self.context.tables, call.callee
        io = f"frame.local + {self.frame.call_area}"
        if callee and not callee.is_defined:
            if callee.name not in BUILT_IN:
                raise Unsupported(_undefined(callee.name))
            self.line(
                f"t->site = {self.site(i)}; rt->{BUILT_IN[callee.name]}(b, t, t->local + {io});"
            )
            return
        name = tables.name_of(callee) if callee else f"((Function*){self.get(call.target, 'u64')})"
        if callee is None:
            known = (f for f in self.context.program.callees(call) if f.is_defined)
            self.line(f"if ({''.join(f'{name} != {tables.name_of(f)} && ' for f in known)}1)")
            self._fail(i, "a call goes through a pointer that is to no function of its type")
        saved = f"frame.saved + {self.saved_size // 8}"
        frame = c_struct(saved=saved, local=f"frame.local + {self.frame.size}", io=io)
        text = f"{name}(b, t, (Frame){frame})"
        if i in self._yielding:
            self.line(f"*({saved}) = 0; resume{self._points[i]}:;")
        is_users = tables.is_users(i.location)
        if is_users:
            self.line(f"t->caller = {self.site(i)};")
        if i in self._yielding:
            self.line(f"if ({text}) {{ {self._leave(i, self.saved_size)} }}")
        else:
            self.line(f"{text};")
        if is_users:
            self.line("t->caller = caller;")

    def _definition(self) -> Iterator[str]:
        function = self.function
        if function.body:
            yield self._line_mark(function.body[0]).rstrip()
        name = self.context.tables.name_of(function)
        yield f"static int {name}(Block* b, Thread* t, Frame frame) {{"
        # Keep the prologue on one line, so that a debugger maps it all to the first source line.
        yield " ".join(self._prologue())
        yield from self.lines
        if function.is_kernel and not self.yields:
            yield "done:; } } } return 0; }"
        else:
            yield f"done: {self._accumulators.at_return()} return 0; }}"

    def _prologue(self) -> Iterator[str]:
        yield "Window* const windows = b->windows; const u8* const params = b->params;"
        yield "u16 iterations = 0;"
        yield f"const u32 caller = {'0' if self.function.is_kernel else 't->caller'};"
        yield from (f"u8* {pointer};" for pointer in self._checks.pointers)
        for register, name in self._variable_names.items():
            if register not in self._kept:
                yield f"{self.type_of(register)} {name};"
        if not self.function.is_kernel:
            ends = (
                f"frame.local + {self.frame.size}",
                f"frame.saved - t->saved + {self.saved_size // 8 + 1}",
            )
            yield f"if (UNLIKELY({ends[0]} > b->local_size || {ends[1]} > b->saved_size / 8))"
            yield 'rt->fail(b, t, 0, "the thread\'s stack overflows");'
            yield "CHECK_INTERRUPT(t->iterations);"
        if self.yields:
            names = self._variable_names
            fields = "".join(f"{self.type_of(r)} {names[r]}; " for r in self.frame_offsets)
            yield f"struct {{ u64 point; {self._accumulators.fields}{fields}}}"
            yield "*const s = (void*)frame.saved;"
            yield "switch ((u32)s->point) {"
            for point in self._resumed:
                loads = "".join(f"{name} = s->{name}; " for name in self._moved(point))
                yield f"case {self._points[point]}: {loads}goto resume{self._points[point]};"
            yield "}"
            yield self._accumulators.at_start()
        elif self.function.is_kernel:
            yield from self._before_loop
            for axis, name in reversed(list(enumerate("xyz"))):
                yield f"for (u32 {name} = 0, end = b->ntid[{axis}]; {name} < end; ++{name}) {{"
                yield f"t->tid[{axis}] = {name};"


def _undefined(symbol: str) -> str:
    if re.search(r"cudaCDP|cudaLaunchDevice|cudaGetParameterBuffer", symbol):
        return "dynamic parallelism"
    return f"a call of `{demangle(symbol)}`, which no source defines for it"
