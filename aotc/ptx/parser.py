"""Parsing PTX text into a `Module`.

ptxas has already accepted the text, so the parser checks only what it needs. An unknown instruction
or operand is kept rather than rejected, since it may be unreachable.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from aotc.ptx.literals import NAME, initial_value, number
from aotc.ptx.syntax import (
    RESERVED,
    SINK,
    SPACES,
    TYPES,
    Address,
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
)

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_FILE = re.compile(r'^[ \t]*\.file\s+(\d+)\s+"(.*)"', re.MULTILINE)
_TOP_LEVEL = re.compile(
    r"\s*+(?:\.(?:version|target|address_size|file|loc)\b[^\n]*|\.section\b[^{]*+\{[^}]*+\}"
    r"|(?P<head>[^;{=]*+)(?:(?P<body>\{)|(?:=(?P<value>[^;]*+))?;)|\Z)"
)
_STATEMENT = re.compile(
    rf"\s*+(?:(?P<brace>[{{}}])|\.loc\s(?P<loc>[^\n]*)|(?P<label>{NAME})\s*:(?!:)|(?P<text>[^;]*+);)"
)
_FUNCTION = re.compile(
    r"(?P<linkage>(?:\.\w+\s+)*?)\.(?P<kind>entry|func)\b\s*(?:\.attribute\(.*?\)\)\s*)?"
    rf"(?:\((?P<results>[^)]*)\)\s*)?(?P<name>{NAME})\s*(?:\((?P<parameters>[^)]*)\))?"
)
_DIRECTIVE = re.compile(r"\s*\.(?:align\s+(\d{1,9})|attribute\(\.\w+\)|(\w+))")
_DECLARATOR = re.compile(rf"\s*({NAME})\s*(?:<(\d+)>|((?:\[\d{{0,15}}\]\s*)*))\s*")
_INSTRUCTION = re.compile(rf"(?:@(!?{NAME})\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,{\[(])+")
_NAME_AND_OFFSET = re.compile(rf"({NAME}(?:\.\w+)?)\s*(?:\+(.+)|(-.+))?", re.DOTALL)
_POSITION = re.compile(r"(?:^\s*|inlined_at\s+)(\d+)\s+(\d{1,9})\s+(\d+)")
_LINKAGES = ("visible", "weak", "extern", "common")


class ParseError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line} of the PTX: {cause}")
        self.line = line


def parse(text: str) -> Module:
    """Parse a PTX module. Raises ParseError."""
    return _Parser(text).module()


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


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
        self._at = 0
        self._module = Module()
        self._files = dict(_FILE.findall(self._text))
        self._inlined: dict[tuple[str, ...], Location] = {}  # by file, line and column

    def module(self) -> Module:
        try:
            while self._at < len(self._text):
                match = self._next(_TOP_LEVEL, "a declaration does not end")
                if match["head"] and match["head"].strip():
                    self._declaration(match["head"], match["value"], bool(match["body"]))
        except (ValueError, OverflowError) as error:
            raise ParseError(self._text.count("\n", 0, self._at) + 1, str(error)) from None
        return self._module

    def _next(self, pattern: re.Pattern[str], otherwise: str) -> re.Match[str]:
        match = pattern.match(self._text, self._at)
        if match is None:
            raise ValueError(otherwise)
        self._at = match.end()
        return match

    def _declaration(self, head: str, value: str | None, has_body: bool) -> None:
        module = self._module
        if match := _FUNCTION.match(head):
            function = Function(
                match["name"],
                is_kernel=match["kind"] == "entry",
                linkage=next((word for word in _LINKAGES if word in match["linkage"]), ""),
                results=self._parameters(match["results"]),
                parameters=self._parameters(match["parameters"]),
                is_defined=has_body,
            )
            if has_body or function.name not in module.functions:
                module.functions[function.name] = function
            if has_body:
                self._body(function)
        elif alias := re.match(rf"\.alias\s+({NAME})\s*,\s*({NAME})", head):
            if alias[2] in module.functions:
                module.functions[alias[1]] = module.functions[alias[2]]
        elif not head.startswith(".pragma"):
            module.variables.update((v.name, v) for v in self._variables(head, value))

    def _parameters(self, text: str | None) -> list[Variable]:
        parts = [part for part in (text or "").split(",") if part.strip()]
        return [variable for part in parts for variable in self._variables(part, None)]

    def _variables(self, head: str, value: str | None) -> Iterator[Variable]:
        words, alignment, declarators = _declared(head)
        space = next((word for word in words if word in (*SPACES, "reg")), None)
        kind = next((word for word in words if word in TYPES and TYPES[word] >= 8), "b64")
        if space is None:
            raise ValueError(f"`{head.strip()[:40]}` declares nothing")
        size = TYPES[kind] // 8 * _vector_length(words)
        # In a kernel parameter's `.ptr .align 1`, the alignment is the pointee's.
        alignment = alignment if alignment and "ptr" not in words else size
        linkage = next((word for word in words if word in _LINKAGES), "")
        for name, _, extents in declarators:
            data, relocations = initial_value(value, kind) if value else (b"", [])
            count = math.prod(int(extent or 0) for extent in re.findall(r"\[(\d*)\]", extents))
            self._module.symbols += [relocation.target for relocation in relocations]
            total = max(size * count, len(data))
            yield Variable(name, space, total, alignment, linkage, data, relocations)

    def _body(self, function: Function) -> None:
        scope: _Scope | None = _Scope()
        assert scope is not None
        scope.names |= {v.name: v for v in (*function.results, *function.parameters)}
        location: Location = ()
        label = Label("")
        # A label may be used before it is declared, so parse the operands after the whole body.
        instructions: list[tuple[str, _Scope, Location]] = []
        tables: list[tuple[Label, str, _Scope]] = []
        while scope is not None:
            match = self._next(_STATEMENT, f"{function.name} does not end")
            text = match["text"]
            if match["brace"]:
                scope = _Scope(scope) if match["brace"] == "{" else scope.outer
            elif match["loc"]:
                location = self._location(match["loc"]) or location
            elif match["label"]:
                label = scope.names[match["label"]] = Label(match["label"], len(instructions))
            elif not text or text.startswith((".pragma", ".callprototype", ".calltargets")):
                continue
            elif text.startswith(".branchtargets"):
                tables.append((label, text.removeprefix(".branchtargets"), scope))
            elif text.startswith(".reg"):
                _declare_registers(scope, text)
            elif text.startswith("."):
                head, _, value = text.partition("=")
                variables = list(self._variables(head, value))
                function.variables += variables
                scope.names |= {variable.name: variable for variable in variables}
            else:
                instructions.append((text, scope, location))
        for label, names, own in tables:
            found = (self._operand(name, own) for name in names.split(","))
            label.targets = tuple(target for target in found if isinstance(target, Label))
        carry = Register("%carry", "pred")
        function.body = [self._instruction(*parts, carry) for parts in instructions]

    def _location(self, text: str) -> Location:
        """Parse a `.loc` and its inlining chain. Line 0 marks generated code, and is dropped."""
        positions = _POSITION.findall(text)
        if not positions:
            return ()
        own, *callers = (Line(self._files.get(file, ""), int(line)) for file, line, _ in positions)
        outer = self._inlined.get(positions[-1], tuple(callers)) if callers else ()
        location = self._inlined[positions[0]] = (own, *outer) if own.number else outer
        return location

    def _instruction(
        self, text: str, scope: _Scope, location: Location, carry: Register
    ) -> Instruction:
        match = _INSTRUCTION.fullmatch(text)
        if match is None:
            raise ValueError(f"`{text[:40]}` is no instruction")
        opcode, *modifiers = match[2].split(".")
        operands = tuple(self._operand(part, scope) for part in _OPERAND.findall(match[3].strip()))
        guard = self._operand(match[1], scope) if match[1] else None
        if not isinstance(guard, Register | Negation | None):
            raise ValueError(f"`{match[1]}` is no predicate")
        flag = carry if "cc" in modifiers or opcode in ("addc", "subc", "madc") else None
        return Instruction(opcode, tuple(modifiers), operands, guard, location, flag)

    def _operand(self, text: str, scope: _Scope) -> Operand:
        text = text.strip()
        if text[:1] == "%" and isinstance(register := scope.names.get(text), Register):
            return register  # as most operands are
        if not text or text == "_":
            return SINK
        if text[0] + text[-1] == "[]":
            return self._address(text, scope)
        if text[0] + text[-1] in ("{}", "()") and not (value := text[0] == "(" and number(text)):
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
            return named if offset == 0 or isinstance(named, Symbol) else Other(text)
        value = number(text)
        return Other(text) if value is None else value

    def _address(self, text: str, scope: _Scope) -> Operand:
        inner = text[1:-1].strip()
        if match := _NAME_AND_OFFSET.fullmatch(inner):
            base, offset = self._named(match[1], scope), _offset(match)
            is_base = isinstance(base, Register | Symbol)
            return Address(base, offset) if is_base and offset is not None else Other(text)  # type: ignore[arg-type]
        value = number(inner)
        return (
            Address(None, int(value.value)) if value and type(value.value) is int else Other(text)
        )

    def _named(self, name: str, scope: _Scope) -> Operand:
        found = scope.find(name)
        if isinstance(found, Variable):
            return Symbol(name, target=found)
        if found is not None:
            return found
        stem, _, selector = name.partition(".")
        if selector and (whole := scope.find(stem)):
            return Part(whole, selector) if isinstance(whole, Register) else Other(name)
        if name.startswith("%reserved_smem_offset"):
            reserved = self._module.variables.setdefault(
                RESERVED, Variable(RESERVED, "shared", 1024, 16)
            )
            return Symbol(RESERVED, target=reserved)
        if name.startswith("%"):
            return Special(name[1:])
        self._module.symbols.append(Symbol(name))
        return self._module.symbols[-1]


def _offset(match: re.Match[str]) -> int | None:
    value = number((match[2] or match[3]).strip()) if match[2] or match[3] else None
    if value is None:
        return None if match[2] or match[3] else 0
    return value.value if isinstance(value.value, int) else None


def _declared(text: str) -> tuple[list[str], int, list[tuple[str, str, str]]]:
    """Split a declaration into directives, alignment, and (name, count, extents) declarators."""
    words, alignment, at = [], 0, 0
    while match := _DIRECTIVE.match(text, at):
        alignment, at = int(match[1] or alignment), match.end()
        words.append(match[2])
    matches = [_DECLARATOR.fullmatch(part) for part in text[at:].split(",")]
    if not all(matches):
        raise ValueError(f"`{text.strip()[:40]}` is no declaration")
    return words, alignment, [(m[1], m[2], m[3] or "") for m in matches if m]


def _vector_length(words: list[str]) -> int:
    return next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)


def _declare_registers(scope: _Scope, text: str) -> None:
    words, _, declarators = _declared(text)
    kind = next((word for word in words if word in TYPES), None)
    if kind is None:
        raise ValueError(f"`{text[:40]}` has no type")
    for name, count, _ in declarators:
        if count:
            scope.numbered[name] = kind
        elif (length := _vector_length(words)) > 1:
            parts = [Register(f"{name}.{axis}", kind) for axis in "xyzw"[:length]]
            scope.names |= {name: Group(tuple(parts)), **{part.name: part for part in parts}}
        else:
            scope.names[name] = Register(name, kind)
