"""The variables that each kernel of a PTX file uses, and those that it may write."""

from __future__ import annotations

import enum
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Set

from aotc.binary.calls import CallGraph

_DYNAMIC_SHARED = re.compile(r"^\s*\.extern\s+\.shared\b[^;\[]*?([\w$]+)\[\]", re.MULTILINE)
_VARIABLE = re.compile(
    r"^(?:\.\w+\s+)?\.(global|const)\b[^;=\[]*?([\w$]+)\s*(?:\[[^;=]*)?(?:=([^;]*))?;",
    re.MULTILINE,
)
_NOT_CODE = re.compile(r"//.*|^\s*\.loc\b.*|^\s*[\w$]+:", re.MULTILINE)
_INSTRUCTION = re.compile(r"[\s{}]*(?:@!?[%\w]+\s+)?([a-z]\w*)(\S*)(.*)", re.DOTALL)
_NAME = re.compile(r"[%\w$]+")
_CALLEE = re.compile(r"\s*(?:\([^)]*\)\s*,\s*)?([%\w$]+)")  # after the result, if there is one

# Opcodes whose result is still an address if an operand is one.
_ARITHMETIC = {"add", "and", "cvt", "cvta", "mad", "mov", "or", "selp", "sub", "xor"}
_READS = {"isspacep", "ld", "ldu", "prefetch", "prefetchu", "set", "setp"}
_WRITES = {"atom", "red", "st"}


class Access(enum.IntEnum):
    READ = 1
    ESCAPES = 2  # its address goes where the analysis cannot follow, such as into memory
    WRITE = 3


Holder = tuple[str, str]  # (function, name of a register, parameter or variable)


class Accesses:
    def __init__(self, ptx: str) -> None:
        self._calls = CallGraph(ptx)
        self._dynamic_shared = set(_DYNAMIC_SHARED.findall(ptx))
        variables = _VARIABLE.findall(ptx)
        self._globals = {symbol for space, symbol, _ in variables if space == "global"}
        self._texts = {symbol: initialiser for _, symbol, initialiser in variables}
        self._texts |= self._calls.bodies
        self._names_in = functools.cache(lambda name: set(_NAME.findall(self._texts.get(name, ""))))
        self._in_function = functools.cache(self._read_function)
        self._fate_of = functools.cache(self._follow)

    def uses_dynamic_shared(self, kernel: str) -> bool:
        reached = self._reached_from(kernel, self._texts.keys() - self._calls.kernels)
        return any(self._dynamic_shared & self._names_in(name) for name in reached)

    def of(self, kernel: str) -> dict[str, Access]:
        """The kernel's strongest access to each global-memory variable that it uses, by symbol."""
        found: dict[str, Access] = {}
        for name in self._reached_from(kernel, self._texts.keys()):
            for symbol in self._globals & self._names_in(name):
                is_code = name in self._calls.bodies  # else an initialiser, as in `int* p = &x`
                access = self._fate_of((name, symbol)) if is_code else Access.ESCAPES
                found[symbol] = max(access, found.get(symbol, access))
        return found

    def _reached_from(self, kernel: str, among: Set[str]) -> set[str]:
        """The names reachable through calls, launches and initialisers such as vtables."""
        reached, waiting = {kernel}, [kernel]
        while waiting:
            new = {name for name in self._names_in(waiting.pop()) if name in among} - reached
            reached |= new
            waiting += new
        return reached

    def _follow(self, first: Holder) -> Access:
        """Follow an address through registers and calls, ignoring instruction order."""
        holders, waiting, most = {first}, [first], Access.READ
        while waiting:
            function, name = waiting.pop()
            flows, fates = self._in_function(function)
            most = max(most, fates.get(name, most))
            new = flows[name] - holders
            holders |= new
            waiting += new
        return most

    def _read_function(self, function: str) -> tuple[dict[str, set[Holder]], dict[str, Access]]:
        """For each name in a function: where its value is copied, and its strongest access."""
        flows: defaultdict[str, set[Holder]] = defaultdict(set)
        fates: dict[str, Access] = {}
        arguments: list[tuple[str, str]] = []  # (position, name) for the next call
        for statement in _NOT_CODE.sub("", self._calls.bodies[function]).split(";"):
            match = _INSTRUCTION.match(statement)
            if match is None:
                continue
            opcode, operands = match[1], match[3]
            is_parameter = match[2].startswith(".param")
            if opcode in _ARITHMETIC or (opcode == "ld" and is_parameter):
                results, sources = re.split(r",(?![^{]*\})", operands + ",", maxsplit=1)
                for name in _NAME.findall(sources):
                    flows[name].update((function, result) for result in _NAME.findall(results))
                    if not is_parameter and name.startswith(f"{function}_param_"):
                        fates[name] = Access.ESCAPES  # a struct parameter, now read as memory
            elif is_parameter and (argument := re.match(r"\s*\[param(\d+)[^,]*(.*)", operands)):
                arguments += [(argument[1], name) for name in _NAME.findall(argument[2])]
            elif opcode == "call" and (callee := self._callee_in(operands)):
                for position, name in arguments:
                    flows[name].add((callee, f"{callee}_param_{position}"))
                arguments = []
            elif opcode not in _READS:
                uses = list(_uses(opcode, operands))
                if opcode == "call":  # an external or indirect call
                    uses, arguments = [(name, Access.ESCAPES) for _, name in arguments], []
                for name, access in uses:
                    fates[name] = max(access, fates.get(name, access))
        return flows, {name: Access.ESCAPES for _, name in arguments} | fates

    def _callee_in(self, operands: str) -> str | None:
        match = _CALLEE.match(operands)
        return match[1] if match and match[1] in self._calls.bodies else None


def _uses(opcode: str, operands: str) -> Iterator[tuple[str, Access]]:
    addresses = re.findall(r"\[([%\w$]+)", operands)
    for name in _NAME.findall(operands):
        if name in addresses and opcode in _WRITES:
            yield name, Access.WRITE
        elif not (name in addresses[1:] and opcode == "cp"):  # a copy's source is only read
            yield name, Access.ESCAPES
