"""Parsing the body of a function.

A statement that is not understood becomes an instruction with the opcode `UNKNOWN`, and an operand
becomes an `Other`. Each keeps the names in its text, so that no analysis loses sight of them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from aotc.ptx.declarations import Declaration, variables_of
from aotc.ptx.literals import number
from aotc.ptx.syntax import (
    RESERVED,
    SINK,
    TYPES,
    Address,
    Body,
    Fault,
    Function,
    Group,
    Instruction,
    Label,
    Line,
    Location,
    Module,
    Negation,
    Operand,
    Other,
    Part,
    Register,
    Special,
    Symbol,
    Variable,
    names_in,
)
from aotc.ptx.tokens import NAME, identifiers, without_comments

UNKNOWN = "unknown"

_STATEMENT = re.compile(
    rf"\s*+(?:(?P<brace>[{{}}])|\.loc\s(?P<loc>[^\n]*)|(?P<label>{NAME})\s*:(?!:)"
    r"|(?P<text>[^;]*+)(?:;|\Z))"
)
_INSTRUCTION = re.compile(rf"(?:@(!?{NAME})\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,{\[(])+")
_NAME_AND_OFFSET = re.compile(rf"({NAME}(?:\.\w+)?)\s*(?:\+(.+)|(-.+))?", re.DOTALL)
_TENSOR = re.compile(r"\[([^\]{]*),\s*(\{[^}]*\})\s*\]")
_POSITION = re.compile(r"(?:^\s*|inlined_at\s+)(\d+)\s+(\d{1,9})\s+(\d+)")


def parse_body(module: Module, function: Function) -> Body:
    return _BodyParser(module, function).body()


@dataclass
class _Scope:
    """The names that a pair of braces declares."""

    outer: _Scope | None = None
    names: dict[str, Register | Group | Variable | Label] = field(default_factory=dict)
    # `.reg .b32 %r<9>` is stored as {"%r": "b32"}.
    numbered: dict[str, str] = field(default_factory=dict)

    def find(self, name: str) -> Register | Group | Variable | Label | None:
        scope: _Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            if kind := name[-1].isdigit() and scope.numbered.get(name.rstrip("0123456789")):
                return scope.names.setdefault(name, Register(name, kind))
            scope = scope.outer
        return None


class _Statement(NamedTuple):
    text: str
    scope: _Scope
    location: Location
    end: int


class _BodyParser:
    def __init__(self, module: Module, function: Function) -> None:
        self._module = module
        self._function = function
        self._variables: list[Variable] = []
        self._carry = Register("%carry", "pred")
        self._inlined: dict[tuple[str, ...], Location] = {}  # by file, line and column

    def body(self) -> Body:
        function = self._function
        start = function.span.stop - len(function.code)
        scope = _Scope(names={v.name: v for v in (*function.results, *function.parameters)})
        location: Location = ()
        label = Label("")
        # A label may be used before it is declared, so parse the operands after the whole body.
        statements: list[_Statement] = []
        tables: list[tuple[Label, str, _Scope]] = []
        for match in _STATEMENT.finditer(without_comments(function.code)):
            text, end = match["text"], start + match.end()
            if match["brace"]:
                scope = _Scope(scope) if match["brace"] == "{" else scope.outer or scope
            elif match["loc"]:
                location = self._location(match["loc"]) or location
            elif match["label"]:
                label = scope.names[match["label"]] = Label(match["label"], len(statements))
            elif not text or text.startswith((".pragma", ".callprototype", ".calltargets")):
                continue
            elif text.startswith(".branchtargets"):
                tables.append((label, text.removeprefix(".branchtargets"), scope))
            elif not (text.startswith(".") and self._declare(text, scope, end)):
                statements.append(_Statement(text, scope, location, end))
        for label, names, scope in tables:
            found = (self._operand(name, scope) for name in names.split(","))
            label.targets = tuple(target for target in found if isinstance(target, Label))
        return Body(self._variables, list(map(self._instruction, statements)))

    def _declare(self, text: str, scope: _Scope, end: int) -> bool:
        """Add a declaration's names to `scope`. False if it is not understood."""
        head, _, initialiser = text.partition("=")
        try:
            if text.startswith(".reg"):
                _declare_registers(scope, text)
            else:
                variables = variables_of(self._module, head, initialiser, end)
                self._variables += variables
                scope.names |= {variable.name: variable for variable in variables}
        except ValueError as error:
            self._module.faults.append(Fault(end, str(error)))
            return False
        return True

    def _location(self, text: str) -> Location:
        """Parse a `.loc` and its inlining chain. Line 0 marks generated code, and is dropped."""
        positions = _POSITION.findall(text)
        if not positions:
            return ()
        files = self._module.files
        innermost, *callers = (Line(files.get(file, ""), int(line)) for file, line, _ in positions)
        outer = self._inlined.get(positions[-1], tuple(callers)) if callers else ()
        location = self._inlined[positions[0]] = (innermost, *outer) if innermost.number else outer
        return location

    def _instruction(self, statement: _Statement) -> Instruction:
        text, scope, location, end = statement
        match = _INSTRUCTION.fullmatch(text)
        guard = self._operand(match[1], scope) if match and match[1] else None
        if match is None or not (guard is None or isinstance(guard, (Register, Negation))):
            self._module.faults.append(Fault(end, f"`{text[:40]}` is no instruction"))
            return Instruction(UNKNOWN, (), (self._other(text, scope),), None, location, None, end)
        opcode, *modifiers = match[2].split(".")
        listed = match[3].strip()
        if "tensor" in modifiers:  # `[map, {x, y}]` becomes an address and a group
            listed = _TENSOR.sub(r"[\1], \2", listed)
        operands = [self._operand(part, scope) for part in _OPERAND.findall(listed)]
        uses_carry = "cc" in modifiers or opcode in ("addc", "subc", "madc")
        carry = self._carry if uses_carry else None
        return Instruction(opcode, tuple(modifiers), tuple(operands), guard, location, carry, end)

    def _operand(self, text: str, scope: _Scope) -> Operand:
        text = text.strip()
        if text[:1] == "%" and isinstance(register := scope.names.get(text), Register):
            return register  # as most operands are
        if not text or text == "_":
            return SINK
        if text[0] + text[-1] == "[]":
            return self._address(text, scope)
        if text[0] + text[-1] in ("{}", "()") and not (text[0] == "(" and number(text)):
            inner = text[1:-1].strip()
            if not re.search(r"[({]", inner):
                parts = inner.split(",") if inner else ()
                return Group(tuple(self._operand(part, scope) for part in parts))
        if text[0] == "!" and isinstance(found := scope.find(text[1:].strip() or "!"), Register):
            return Negation(found)
        if text.count("|") == 1 and not number(text):
            return Group(tuple(self._operand(part, scope) for part in text.split("|")))
        if text != "WARP_SZ" and (match := _NAME_AND_OFFSET.fullmatch(text)):
            named, offset = self._named(match[1], scope), _offset(match)
            if isinstance(named, Symbol) and offset is not None:
                named.offset = offset
            return named if offset == 0 or isinstance(named, Symbol) else self._other(text, scope)
        value = number(text)
        return self._other(text, scope) if value is None else value

    def _address(self, text: str, scope: _Scope) -> Operand:
        inner = text[1:-1].strip()
        if match := _NAME_AND_OFFSET.fullmatch(inner):
            base, offset = self._named(match[1], scope), _offset(match)
            if isinstance(base, Register | Symbol) and offset is not None:
                return Address(base, offset)
        elif (value := number(inner)) and isinstance(value.value, int):
            return Address(None, value.value)
        return self._other(text, scope)

    def _named(self, name: str, scope: _Scope) -> Operand:
        found = scope.find(name)
        if isinstance(found, Variable):
            return Symbol(name, target=found)
        if found is not None:
            return found
        stem, _, selector = name.partition(".")
        if selector and (whole := scope.find(stem) or self._module.resolve(stem)):
            if isinstance(whole, Register):
                return Part(whole, selector)
            return self._other(name, scope)
        if name.startswith("%reserved_smem_offset"):
            return self._module.bind(Symbol(RESERVED))
        if name.startswith("%") and not self._module.resolve(name):
            return Special(name[1:])
        return self._module.bind(Symbol(name))

    def _other(self, text: str, scope: _Scope) -> Other:
        named = (self._named(name, scope) for name in identifiers(text))
        return Other(text, tuple(name for operand in named for name in names_in(operand)))


def _offset(match: re.Match[str]) -> int | None:
    value = number((match[2] or match[3]).strip()) if match[2] or match[3] else None
    if value is None:
        return None if match[2] or match[3] else 0
    return value.value if isinstance(value.value, int) else None


def _declare_registers(scope: _Scope, text: str) -> None:
    declaration = Declaration(text)
    kind = declaration.first(TYPES)
    if not kind:
        raise ValueError(f"`{text[:40]}` has no type")
    for name, is_numbered, _ in declaration.declarators:
        if is_numbered:
            scope.numbered[name] = kind
        elif (length := declaration.vector_length) > 1:
            parts = [Register(f"{name}.{axis}", kind) for axis in "xyzw"[:length]]
            scope.names |= {name: Group(tuple(parts)), **{part.name: part for part in parts}}
        else:
            scope.names[name] = Register(name, kind)
