"""The table of what translates each instruction.

A handler takes a `Writer`, `w`, and an instruction, `i`, and writes the instruction's C.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from aotc.ptx.c.unsupported import Unsupported
from aotc.ptx.c.writer import Writer
from aotc.ptx.syntax import Instruction

Handler = Callable[[Writer, Instruction], None]
H = TypeVar("H", bound=Handler)

INTEGERS = "[bus](8|16|32|64)"
ROUNDINGS = {"rn": "NEAREST", "rz": "TO_ZERO", "rm": "DOWNWARD", "rp": "UPWARD"}


class _Entry(NamedTuple):
    modifiers: re.Pattern[str]
    handler: Handler


_TABLE: dict[str, list[_Entry]] = {}


def translates(opcodes: str, modifiers: str = "") -> Callable[[H], H]:
    """Register a handler for space-separated `opcodes`.

    `modifiers` is a space-separated list of regular expressions for the modifiers and types that
    the handler supports.
    """

    def register(handler: H) -> H:
        for opcode in opcodes.split():
            entry = _Entry(re.compile("|".join(modifiers.split())), handler)
            _TABLE.setdefault(opcode, []).append(entry)
        return handler

    return register


def handler_for(instruction: Instruction) -> Handler:
    """The first handler that supports all the modifiers, so that none is silently ignored."""
    for modifiers, handler in _TABLE.get(instruction.opcode, ()):
        if all(map(modifiers.fullmatch, instruction.modifiers)):
            return handler
    raise Unsupported
