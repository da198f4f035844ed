"""Where a thread has to yield to the scheduler, so that other threads can run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from aotc.ptx.c.spins import is_hinted_load, waits_on_a_load
from aotc.ptx.flow import Flow, Loop
from aotc.ptx.program import CallSite, Program
from aotc.ptx.syntax import Function, Group, Instruction, Register, items_of

_ON_MATRICES = ("ldmatrix", "mma", "movmatrix", "stmatrix", "wmma")
_COLLECTIVES = ("bar", "barrier", "elect", "match", "redux", "shfl", "vote", *_ON_MATRICES)


def fragment_registers(i: Instruction) -> list[Register]:
    """The registers that the runtime reads and writes itself, if the instruction has matrices."""
    if i.opcode not in (*_ON_MATRICES, "wgmma"):
        return []
    # The other operands of wgmma are descriptors and flags.
    fragments = (x for x in i.operands if i.opcode != "wgmma" or isinstance(x, Group))
    items = (item for operand in fragments for item in items_of(operand))
    return [item for item in items if isinstance(item, Register)]


def is_strong(i: Instruction) -> bool:
    """Whether an access is atomic, volatile or the like, so concurrent use is not a data race."""
    return i.opcode in ("atom", "red") or bool(
        i.has("volatile", "relaxed", "acquire", "release", "cv")
    )


def is_lockstep(i: Instruction) -> bool:
    """Whether a warp's lanes must reach the instruction in lockstep, as they would on a GPU."""
    is_volatile = i.opcode in ("ld", "st") and i.has("volatile") and i.spaces != ["local"]
    return i.opcode == "activemask" or bool(is_volatile)


def _is_fence(i: Instruction) -> bool:
    return i.opcode in ("fence", "membar")


def _is_for_waiting(i: Instruction) -> bool:
    """Whether an instruction suggests a spin-wait.

    A volatile access does not: warp-synchronous code makes those in any loop.
    """
    return i.opcode in ("nanosleep", "mbarrier") or (is_strong(i) and not is_lockstep(i))


def _may_see_other_blocks(poll: Instruction) -> bool:
    return poll.opcode != "mbarrier" and poll.spaces != ["shared"]


def _stores(i: Instruction) -> bool:
    return i.opcode == "st" and i.spaces not in (["local"], ["param"])


def _loads_shared_data(i: Instruction) -> bool:
    return i.opcode in ("ld", "ldu") and i.spaces in (["global"], ["shared"])


class YieldPoints:
    """A program's yield points: some instructions, and the back edges of some loops."""

    def __init__(self, program: Program, flow_of: Callable[[Function], Flow]) -> None:
        self._program, self._flow_of = program, flow_of
        self._polls = functools.cache(self._find_polls)
        self._within = functools.cache(self._find_within)
        self.in_function = functools.cache(self._in_function)

    def at(self, function: Function, i: Instruction) -> bool:
        """Whether a thread may yield at an instruction, or in what it calls."""
        if i.opcode == "call":
            return any(map(self.in_function, self._program.callees(CallSite(i))))
        if i.opcode in ("wgmma", "tensormap"):
            return bool(i.has("mma_async", "wait_group", "cp_fenceproxy"))
        is_exit = i.opcode == "exit" and not function.is_kernel
        return i.opcode in _COLLECTIVES or is_lockstep(i) or is_exit

    def after_each_iteration(self, function: Function, loop: Loop) -> str:
        """The `State` in which a thread yields between a loop's iterations, or "" for none."""
        body = [i for block in loop.blocks for i in block.instructions]
        reached, polls = self._called_by(body), self._polls_in(function, body)

        def has(test: Callable[[Instruction], bool]) -> bool:
            return any(map(test, body)) or any(self._within(f, test) for f in reached)

        if (polls or has(_is_fence)) and not has(_stores):
            return "SPINNING" if polls and has(_is_for_waiting) else "POLLING"
        # A debug build calls `__ldcg` and its siblings, and passes their results through memory.
        polls_weakly = any(self._within(f, is_hinted_load) for f in reached) or waits_on_a_load(
            self._flow_of(function), loop, has(_stores), self._reads
        )
        if polls or has(is_lockstep):
            return (
                "POLLING_AND_STORING"
                if polls_weakly or any(map(_may_see_other_blocks, polls))
                else "RECONVERGING"
            )
        return "POLLING_WEAKLY" if polls_weakly else ""

    def waits_in_block(self, function: Function, loop: Loop) -> bool:
        """Whether all that a loop polls is in shared memory, which no other block can change."""
        body = [i for block in loop.blocks for i in block.instructions]
        reads = [i for i in self._polls_in(function, body) if i.addresses]
        return bool(reads) and not any(map(_may_see_other_blocks, reads))

    def _polls_in(self, function: Function, body: list[Instruction]) -> set[Instruction]:
        in_callees = map(self._polls, self._called_by(body))
        return self._polls(function).intersection(body).union(*in_callees)

    def _reads(self, i: Instruction) -> bool:
        """Whether a load, or one that a call makes, could see another thread's store."""
        if i.opcode == "call":
            return any(self._within(f, _loads_shared_data) for f in self._called_by([i]))
        return _loads_shared_data(i) or (i.opcode == "ld" and not i.spaces)

    def _in_function(self, function: Function) -> bool:
        """Whether the function, or anything that it calls, has a point where a thread yields."""
        for f in self._with_callees([function]):
            if any(i.opcode != "call" and self.at(f, i) for i in f.body):
                return True
            if any(self.after_each_iteration(f, loop) for loop in self._flow_of(f).loops):
                return True
        return False

    def _called_by(self, instructions: Iterable[Instruction]) -> list[Function]:
        calls = (CallSite(i) for i in instructions if i.opcode == "call")
        return self._with_callees(f for call in calls for f in self._program.callees(call))

    def _with_callees(self, functions: Iterable[Function]) -> list[Function]:
        return [f for f in self._program.reached_from(functions) if isinstance(f, Function)]

    def _find_within(self, function: Function, test: Callable[[Instruction], bool]) -> bool:
        return any(map(test, function.body))

    def _find_polls(self, function: Function) -> set[Instruction]:
        """The instructions through which a function may observe another thread's progress."""
        used = {register for i in function.body for register in i.inputs}
        return {
            i
            for i in function.body
            if i.opcode == "nanosleep"
            or (i.opcode == "mbarrier" and i.has("test_wait", "try_wait"))
            or (i.addresses and is_strong(i) and not used.isdisjoint(i.results))
        }
