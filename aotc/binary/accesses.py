"""The variables that each kernel of a PTX file uses, and those that it may write."""

from __future__ import annotations

import enum
import functools
import re
from collections import defaultdict

from aotc.binary.calls import CallGraph

_DYNAMIC_SHARED = re.compile(r"^\s*\.extern\s+\.shared\b[^;\[]*?([\w$]+)\[\]", re.MULTILINE)
_VARIABLE = re.compile(
    r"^(?:\.\w+\s+)?\.global\b[^;=\[]*?([\w$]+)\s*(?:\[[^;=]*)?(?:=([^;]*))?;", re.MULTILINE
)
_NOT_CODE = re.compile(r"//.*|^\s*\.loc\b.*|^\s*[\w$]+:", re.MULTILINE)
_INSTRUCTION = re.compile(r"[\s{}]*(?:@!?[%\w]+\s+)?([a-z]\w*)(\S*)(.*)", re.DOTALL)
_NAME = re.compile(r"[%\w$]+")

# What these make of an address is still an address.
_ARITHMETIC = {"add", "and", "cvt", "cvta", "mad", "mov", "or", "selp", "sub", "xor"}
_READS = {"isspacep", "ld", "ldu", "prefetch", "prefetchu", "set", "setp"}
_WRITES = {"atom", "red", "st"}


class Access(enum.IntEnum):
    READ = 1
    ESCAPES = 2  # its address goes where this cannot follow it, as into a call
    WRITE = 3


class Accesses:
    def __init__(self, ptx: str) -> None:
        self._calls = CallGraph(ptx)
        self._dynamic_shared = set(_DYNAMIC_SHARED.findall(ptx))
        self._initialisers: dict[str, str] = dict(_VARIABLE.findall(ptx))
        self._in_function = functools.cache(self._read_function)

    def uses_dynamic_shared(self, kernel: str) -> bool:
        bodies = (self._calls.bodies.get(name, "") for name in self._calls.reached_from(kernel))
        return any(self._dynamic_shared.intersection(_NAME.findall(body)) for body in bodies)

    def of(self, kernel: str) -> dict[str, Access]:
        """By the symbol of each variable in global memory, the most that the kernel does to it."""
        found: dict[str, Access] = {}
        for function in self._calls.reached_from(kernel):
            for symbol, access in self._in_function(function).items():
                found[symbol] = max(access, found.get(symbol, access))
        waiting = list(found)
        while waiting:  # as `x` is reached through `int* p = &x`
            for symbol in _NAME.findall(self._initialisers[waiting.pop()]):
                if symbol in self._initialisers:
                    waiting += [symbol] if symbol not in found else []
                    found[symbol] = max(Access.ESCAPES, found.get(symbol, Access.READ))
        return found

    def _read_function(self, function: str) -> dict[str, Access]:
        """Follows each variable's address through the registers, in any order of instructions."""
        body = self._calls.bodies.get(function, "")
        symbols = self._initialisers.keys() & _NAME.findall(body)
        flows: defaultdict[str, set[str]] = defaultdict(set)
        fates: dict[str, Access] = {}
        for statement in _NOT_CODE.sub("", body).split(";") if symbols else ():
            match = _INSTRUCTION.match(statement)
            if match is None or match[1] in _READS:
                continue
            opcode, operands = match[1], match[3]
            if opcode in _ARITHMETIC:
                results, sources = re.split(r",(?![^{]*\})", operands + ",", maxsplit=1)
                for name in _NAME.findall(sources):
                    flows[name].update(_NAME.findall(results))
                continue
            addresses = re.findall(r"\[([%\w$]+)", operands)
            for name in _NAME.findall(operands):
                access = Access.ESCAPES
                if name in addresses and opcode in _WRITES:
                    access = Access.WRITE
                elif name in addresses[1:] and opcode == "cp":  # the source of a copy
                    access = Access.READ
                fates[name] = max(access, fates.get(name, access))

        def fate_of(symbol: str) -> Access:
            holders, waiting = {symbol}, [symbol]
            while waiting:
                new = flows[waiting.pop()] - holders
                holders |= new
                waiting += new
            return max(fates.get(name, Access.READ) for name in holders)

        return {symbol: fate_of(symbol) for symbol in symbols}
