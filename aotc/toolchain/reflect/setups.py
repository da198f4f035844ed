"""What a unit's setups take: the types from the compiler, and the names from the source's text.

See __aotc_setup.h. Only the arguments that follow the kernel's parameters are a call's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aotc.binary.ctype import Argument
from aotc.toolchain.job import SETUP_KEY, CompileFailure, Diagnostic, Setup, Unit

HEADER, LIBRARY_HEADER = "__aotc_setup.h", "__aotc_setup_library.h"
FILE = "__aotc_setups"  # a virtual file that follows the source. Its line N is about setup N

_FORM = (
    "Declare it as `const char* NAME(aotc::Launch& launch, ...)`, with a reference to each of the "
    "kernel's parameters, and then the call's arguments."
)
# The cause and the remedy of each `Fault`, by its number.
_FAULTS = {
    1: ("is not one function that takes an aotc::Launch& and returns a const char*", _FORM),
    2: ("does not take a reference to each parameter of `{entry}`, in order", _FORM),
    3: (
        "takes an argument of the call by reference",
        "After the kernel's parameters, take values.",
    ),
}


def type_of(index: int) -> str:
    return f"__aotc_setup_{index}"


def declarations(unit: Unit) -> Iterator[str]:
    yield f'#line 1 "{FILE}"'
    for index, (entry, function) in enumerate(unit.setups):
        name = type_of(index)
        checks = (f'static_assert({name}::__aotc_fault != {n}, "fault {n}");' for n in _FAULTS)
        split = f"decltype(__aotc::__aotc_split(&{function}, {entry}))"
        yield " ".join([f"typedef {split} {name};", *checks])


def kernels(unit: Unit) -> list[str]:
    """For each setup, the name of a kernel that takes what a call does."""
    return [
        f"static_cast<{type_of(index)}::__aotc_call>(__aotc::__aotc_arguments)"
        for index in range(len(unit.setups))
    ]


def failure(unit: Unit, setup: Setup, cause: str, remedy: str) -> Diagnostic:
    message, entries = f"`{setup.function}` {cause}", (unit.entries.index(setup.entry),)
    return Diagnostic("error", message, SETUP_KEY, remedy=remedy, entries=entries)


def explained(unit: Unit, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Reword the errors in `FILE`. They are dropped if there are others, which may cause them."""
    others = [each for each in diagnostics if each.file != FILE]
    if any(each.severity == "error" for each in others):
        return others
    errors = (each for each in reversed(diagnostics) if each.severity == "error")
    for line, message in sorted({error.line or 1: error.message for error in errors}.items()):
        setup = unit.setups[line - 1]
        cause = f"names no function: {message}"
        remedy = "Give its full C++ name, with its namespace and template arguments."
        if fault := re.search(r'"fault (\d)"', message):
            cause, remedy = _FAULTS[int(fault[1])]
            cause = cause.format(entry=setup.entry)
        others.append(failure(unit, setup, cause, remedy))
    return others


def named(
    unit: Unit,
    setup: Setup,
    arguments: Sequence[Argument],
    parameter_count: int,
    definitions: Sequence[Sequence[str]],
) -> tuple[Argument, ...]:
    """The arguments with their names. `definitions` are the parameter lists that it may have."""
    first = 1 + parameter_count
    fitting = (each[first:] for each in definitions if len(each) == first + len(arguments))
    found = {tuple(map(_name_in, texts)) for texts in fitting}
    if len(found) > 1:
        cause = "has a namesake, whose arguments have other names"
        raise CompileFailure(failure(unit, setup, cause, "Rename one of the functions."))
    names = found.pop() if found else ("",)
    if not all(names):
        cause = "has no definition that names each of the call's arguments"
        remedy = "Define it in this source or its headers, and give each argument a name."
        raise CompileFailure(failure(unit, setup, cause, remedy))
    return tuple(replace(each, name=name) for each, name in zip(arguments, names, strict=True))


def short_name(setup: Setup) -> str:
    """The function's name, without its scope and template arguments."""
    name = setup.function
    while "<" in name and (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.rpartition("::")[2].strip()


def _name_in(parameter: str) -> str:
    """The name that a parameter's declaration gives. Empty if it has only a type."""
    text = re.sub(r"__attribute__\s*\(\(.*?\)\)|\[\[.*?\]\]", " ", parameter.partition("=")[0])
    text = re.sub(r"\b(const|volatile|struct|enum|typename|__restrict|__restrict__)\b", " ", text)
    found = re.search(r"[\w>*](?:\s+|(?<=[>*]))([A-Za-z_]\w*)\s*(\[[^\]]*\]\s*)*$", text)
    is_keyword = found and found[1] in ("char", "short", "int", "long", "double")
    return found[1] if found and not is_keyword else ""
