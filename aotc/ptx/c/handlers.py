"""The table of what translates each instruction."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from aotc.ptx.syntax import Instruction

if TYPE_CHECKING:
    from aotc.ptx.c.function import FunctionWriter as Writer

Handler = Callable[["Writer", Instruction], None]
H = TypeVar("H", bound=Handler)

INTEGERS = "[bus](8|16|32|64)"
ROUNDINGS = {
    "rn": "NEAREST",
    "rna": "NEAREST_AWAY",
    "rz": "TO_ZERO",
    "rm": "DOWNWARD",
    "rp": "UPWARD",
}


class Unsupported(Exception):
    """What the cpu target cannot run. With no message, that is the instruction itself."""


class _Entry(NamedTuple):
    modifiers: re.Pattern[str]
    handler: Handler


_TABLE: dict[str, list[_Entry]] = {}


def translates(opcodes: str, modifiers: str = "") -> Callable[[H], H]:
    """Both are lists of words. Those of `modifiers` are patterns, and include the types."""

    def register(handler: H) -> H:
        for opcode in opcodes.split():
            entry = _Entry(re.compile("|".join(modifiers.split())), handler)
            _TABLE.setdefault(opcode, []).append(entry)
        return handler

    return register


def handler_for(instruction: Instruction) -> Handler:
    """One that names each of its modifiers, so that none is ever passed over in silence."""
    for modifiers, handler in _TABLE.get(instruction.opcode, ()):
        if all(map(modifiers.fullmatch, instruction.modifiers)):
            return handler
    raise Unsupported
