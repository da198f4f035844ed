"""Parsing PTX text into modules. Bodies and initial values wait until they are asked for.

ptxas is the judge of the text, and may be newer than this parser. So `read_program` rejects
nothing: it keeps what it does not understand in a form that makes every analysis cautious.
"""

from __future__ import annotations

import functools
import re

from aotc.ptx.bodies import parse_body
from aotc.ptx.declarations import LINKAGES, opaque_variable, variables_of
from aotc.ptx.program import Program
from aotc.ptx.syntax import RESERVED, Fault, Function, Module, Variable
from aotc.ptx.tokens import COMMENT, NAME, end_of_block, identifiers, until, without_comments

_TOP_LEVEL = re.compile(
    rf"(?:\s++|{COMMENT})*+(?P<item>"
    r'\.file\s+(?P<file>\d+)\s+"(?P<path>.*)".*'
    r"|\.(?P<line>version|target|address_size|file|loc)\b.*"
    rf"|(?P<head>{until(';{=')})(?:=(?P<initialiser>{until(';')}))?(?P<end>[;{{]|\Z))"
)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\b\s*(?:\.attribute\(.*?\)\)\s*)?"
    rf"(?:\((?P<results>[^)]*)\)\s*)?(?P<name>{NAME})\s*(?:\((?P<parameters>[^)]*)\))?"
)
_DIRECTIVE = re.compile(r"\.(\w+)([\d,\s]*)")
_SECTION = re.compile(r"\.section\s+(\S+)")
_ALIAS = re.compile(rf"\.alias\s+({NAME})\s*,\s*({NAME})")


class ParseError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line} of the PTX: {cause}")
        self.line = line


def read_program(text: str) -> Program:
    """The program in a text, which may hold several modules one after another."""
    return Program(_Parser(text).modules())


def parse(text: str) -> Module:
    """Parse the whole of one module. Raises ParseError for the first statement that is not PTX."""
    module, *others = _Parser(text).modules()
    if others:
        raise ParseError(1, "it holds more than one module")
    variables = list(module.variables.values())
    for function in module.functions.values():
        variables += function.variables
    for variable in variables:
        variable.size = max(variable.size, len(variable.data))
    if module.faults:
        offset, cause = min(module.faults, key=lambda fault: fault.offset)
        raise ParseError(text.count("\n", 0, offset) + 1, cause)
    return module


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._modules: list[Module] = []
        self._start_module()

    def modules(self) -> list[Module]:
        offset, has_version = 0, False
        while offset < len(self._text):
            match = _TOP_LEVEL.match(self._text, offset)
            assert match is not None, "a head matches any text"
            offset = match.end()
            if match["file"]:
                self._module.files[match["file"]] = unescaped(match["path"])
            elif match["line"] == "version":
                if has_version:
                    self._start_module()
                has_version = True
            elif match["head"] or match["end"] == "{":
                offset = self._declaration(match)
        return self._modules

    def _start_module(self) -> None:
        self._module = Module(self._text)
        self._modules.append(self._module)
        if "%reserved_smem_offset" in self._text:
            self._module.variables[RESERVED] = Variable(RESERVED, "shared", 1024, 16)

    def _declaration(self, match: re.Match[str]) -> int:
        """Add a declaration, with any block that follows it, to the module. Returns its end."""
        module, head = self._module, without_comments(match["head"])
        opening = match.start("end")
        has_block = match["end"] == "{"
        end = end_of_block(self._text, opening) if has_block else match.end()
        if end is None or not match["end"]:
            end = len(self._text)
            module.faults.append(Fault(end, f"`{head[:40].strip()}` does not end"))
        span = slice(match.start("item"), end)
        try:
            if section := _SECTION.match(head):
                module.sections[section[1]] = slice(opening, end)
            elif function := _FUNCTION.search(head):
                self._function(function, span, self._text[opening:end] if has_block else "")
            elif has_block:
                raise ValueError(f"`{head[:40].strip()}` is no function")
            elif alias := _ALIAS.match(head):
                if alias[2] in module.functions:
                    module.functions[alias[1]] = module.functions[alias[2]]
            elif not head.startswith(".pragma"):
                initialiser = without_comments(match["initialiser"] or "")
                for variable in variables_of(module, head, initialiser, end):
                    variable.span = span
                    module.variables[variable.name] = variable
        except ValueError as error:
            module.faults.append(Fault(span.start, str(error)))
            self._keep_opaque(head, span)
        return end

    def _function(self, match: re.Match[str], span: slice, code: str) -> None:
        module, before = self._module, match.string[: match.start()].split()
        linkages = [word[1:] for word in before if word[1:] in LINKAGES]
        if len(linkages) < len(before):
            module.faults.append(Fault(span.start, f"`{' '.join(before)[:40]}` is no linkage"))
        function = Function(
            match["name"],
            is_kernel=match["kind"] == "entry",
            linkage=linkages[0] if linkages else "",
            results=self._parameters(match["results"], span.start),
            parameters=self._parameters(match["parameters"], span.start),
            span=span,
            code=code,
            directives={
                name: tuple(map(int, re.findall(r"\d{1,10}", numbers)))
                for name, numbers in _DIRECTIVE.findall(match.string, match.end())
            },
        )
        if code:
            function.read = functools.partial(parse_body, module, function)
        if code or function.name not in module.functions:
            module.functions[function.name] = function

    def _parameters(self, text: str | None, offset: int) -> list[Variable]:
        parts = [part for part in (text or "").split(",") if part.strip()]
        return [v for part in parts for v in variables_of(self._module, part, "", offset)]

    def _keep_opaque(self, head: str, span: slice) -> None:
        """Any name in `head` may be the one that it declares, so each gets a stand-in."""
        text = without_comments(self._text[span])
        for name in identifiers(head):
            declared = self._module.resolve(name)
            if declared is None or (isinstance(declared, Function) and not declared.is_defined):
                variable = opaque_variable(self._module, name, text)
                variable.span = span
                self._module.variables[name] = variable


def unescaped(path: str) -> str:
    """The path of a `.file` directive, in which backslashes and all but ASCII are escaped."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[2]

    data = re.sub(rb'\\(?:([0-3][0-7]{2})|([\\"]))', byte, path.encode(errors="surrogateescape"))
    return data.decode(errors="surrogateescape")
