"""The module of one kernel: its typed launchers, and the table of its variants."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aotc.binary.ctype import Argument, Variable
from aotc.codegen import templates
from aotc.codegen.formulas import formula
from aotc.codegen.model import Binary, BuiltVariant, Outline, PrunedVariant, Tailoring, prototype
from aotc.codegen.names import argument_names, argument_positions, camel_case, unused
from aotc.codegen.text import call, literal
from aotc.codegen.types import Types, plain_class, union
from aotc.manifest.model import Kernel, Value
from aotc.runtime.results import outcome

T = TypeVar("T", bound=Hashable)

_MOST_IN_DOCSTRING = 8

_Row = tuple[tuple[Value, ...], str, int, int, object]  # as runtime/selection.py has it


@dataclass(frozen=True)
class _Form:
    """The variants whose arguments have the same names. They share a class."""

    name: str
    hints: dict[str, str]
    formulas: list[str]
    tune_key: str
    inputs: str  # the arguments that the formulas read
    plain: str | None  # the test for arguments that need no converting, if any can pass it


def kernel_module(kernel: Kernel, variants: Sequence[BuiltVariant], tailoring: Tailoring) -> bytes:
    stem = camel_case(kernel.name.replace(".", "_"))
    types = Types(f"{stem}Kernel")
    signatures: dict[tuple[tuple[Argument, ...], str], int] = {}
    variables: dict[tuple[Variable, ...], int] = {}
    images: dict[tuple[object, ...], int] = {}
    links = {}
    rows: list[_Row] = []
    for built in variants:
        fatbin = built.fatbin
        library = _row(fatbin.library)[:3] if fatbin.library else ()
        image = _number(images, (*_row(fatbin), _number(variables, fatbin.variables), *library))
        if fatbin.pieces:
            links[image] = fatbin.undefined, [(*_row(p), p.kind) for p in fatbin.pieces]
        rows.append(
            (
                tuple(built.variant.params.values()),
                built.symbol,
                image,
                _number(signatures, (built.arguments, prototype(built.arguments))),
                built.required_block,
            )
        )
    lists = [arguments for arguments, _ in signatures]
    forms = _forms(kernel, stem, lists, types)
    # These fill in `types`, so they must come before the template reads it.
    signature_code = [(forms[argument_names(a)].name, _signature(kernel, a, types)) for a in lists]
    rows, outlines = _with_pruned(kernel, rows, tailoring.pruned.get(kernel.name, ()), len(lists))
    signature_code += [("rt.Variant", _outline(outline)) for outline in outlines]
    is_uniform = len({*forms, *(tuple(name for name, _ in each) for each in outlines)}) == 1
    variable_code = [[(v.name, v.symbol, types.converter(v.type)) for v in t] for t in variables]
    names = {name for form in forms for name in form} | set(kernel.params)
    fields = {name for struct in types.structs.values() for name in struct.hints}
    members = {name for enum in types.enums.values() for name, _ in enum.members}
    return templates.render(
        "kernel.py.j2",
        kernel=kernel,
        class_name=f"{stem}Kernel",
        doc=_doc(kernel, variants, [text for _, text in signatures]),
        receiver=unused("self", names),
        has_ambiguous_names=bool((names | fields | members) & {"l", "I", "O"}),
        forms=list(forms.values()),
        result=next(iter(forms.values())).name if len(forms) == 1 else "rt.Variant",
        params={
            name: union(type(value).__name__ for value in values)
            for name, values in kernel.params.items()
        },
        launch=unused("launch", names),
        hints=next(iter(forms.values())).hints if is_uniform else None,
        types=types,
        signatures=signature_code,
        variables=variable_code,
        images=list(images),
        links=links,
        rows=rows,
        tune_key=tuple(expression.text for expression in kernel.tune_key),
        timings=_timings(kernel, tailoring.results.get(kernel.name, ())),
    )


def _with_pruned(
    kernel: Kernel, rows: list[_Row], pruned: Sequence[PrunedVariant], count: int
) -> tuple[list[_Row], list[Outline]]:
    """With the outlines of the signatures that follow the `count` which were built."""
    if not pruned:
        return rows, []
    numbers, outlines = {row[0]: row[3] for row in rows}, dict[tuple[int, Outline], int]()
    for each in pruned:
        if isinstance(each.signature, tuple):
            number = count + _number(outlines, each.signature)
        else:
            number = numbers[tuple(each.signature.values())]
        rows.append((tuple(each.variant.params.values()), "", each.reason, number, None))
    lists = list(kernel.params.values())
    rows.sort(key=lambda row: [own.index(v) for own, v in zip(lists, row[0], strict=True)])
    return rows, [outline for _, outline in outlines]


def _outline(outline: Outline) -> str:
    parts = []
    for name, elements in outline:
        kind = "rt.Opaque(0)" if elements is None else call("rt.Pointer", [*map(literal, elements)])
        parts.append(call("rt.Argument", [literal(name), literal("pruned"), kind], width=83))
    return call("rt.Signature", parts, width=0)


def _timings(kernel: Kernel, results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """As runtime/choices.py has them."""
    timings: dict[str, Any] = {}
    for result in results:
        bucket = tuple(result["bucket"][expression.text] for expression in kernel.tune_key)
        values = tuple(result["variant"][name] for name in kernel.params)
        by_values = timings.setdefault(result["device"], {}).setdefault(bucket, {})
        by_values[(*values, result["target"])] = outcome(dict(result))
    return timings


def _row(binary: Binary) -> tuple[str, int, str, str]:
    return binary.file, len(binary.data), binary.sha256, " ".join(binary.targets)


def _number(numbers: dict[T, int], item: T) -> int:
    return numbers.setdefault(item, len(numbers))


def _forms(
    kernel: Kernel, stem: str, lists: Sequence[tuple[Argument, ...]], types: Types
) -> dict[tuple[str, ...], _Form]:
    by_names: dict[tuple[str, ...], list[tuple[Argument, ...]]] = {}
    for arguments in lists:
        by_names.setdefault(argument_names(arguments), []).append(arguments)
    taken = {*kernel.params, *(name for names in by_names for name in names)}
    return {
        names: _Form(
            name=f"{stem}Variant{number if len(by_names) > 1 else ''}",
            hints={
                name: union(hint for arguments in alike for hint in types.hints(arguments[at].type))
                for at, name in enumerate(names)
            },
            formulas=[
                formula(option, dimensions, argument_positions(alike[0]))
                for option, dimensions in kernel.shape.items()
            ],
            tune_key=formula("tune_key", kernel.tune_key, argument_positions(alike[0])),
            inputs=_inputs(kernel, names, alike[0]),
            plain=_plain_test(names, alike, taken),
        )
        for number, (names, alike) in enumerate(by_names.items(), 1)
    }


def _inputs(kernel: Kernel, names: tuple[str, ...], arguments: tuple[Argument, ...]) -> str:
    positions = argument_positions(arguments)
    expressions = [expression for some in kernel.shape.values() for expression in some]
    read = sorted({positions[name] for e in expressions for name in e.names if name in positions})
    return names[read[0]] if len(read) == 1 else f"({', '.join(names[at] for at in read)})"


def _plain_test(
    names: tuple[str, ...], alike: Sequence[tuple[Argument, ...]], taken: Collection[str]
) -> str | None:
    # An argument named `type` would hide the function.
    if {"type", "int", "float", "bool"} & set(names):
        return None
    tests, receiver = [], unused("self", taken)
    for at, name in enumerate(names):
        classes = {plain_class(arguments[at].type) for arguments in alike}
        if classes == {None}:
            return None
        is_uniform = len(classes) == 1
        tests.append(
            f"type({name}) is {classes.pop() if is_uniform else f'{receiver}._plain[{at}]'}"
        )
    flat = " and ".join(tests)
    return flat if len(flat) <= 88 else "(\n    " + "\n    and ".join(tests) + "\n)"


def _signature(kernel: Kernel, arguments: tuple[Argument, ...], types: Types) -> str:
    strided = set(map(argument_positions(arguments).get, kernel.strided))
    parts = [
        call(
            "rt.Argument",
            [literal(name), literal(a.spelling), types.converter(a.type, strided=at in strided)],
            width=83,
        )
        for at, (name, a) in enumerate(zip(argument_names(arguments), arguments, strict=True))
    ]
    return call("rt.Signature", parts, width=0)


def _doc(kernel: Kernel, variants: Sequence[BuiltVariant], prototypes: list[str]) -> str:
    lines = [inspect.cleandoc(kernel.doc) or f"The kernel {kernel.name}.", ""]
    lines += [f"    {kernel.name}{text}" for text in _some(list(dict.fromkeys(prototypes)))]
    lines.append("")
    for name in kernel.params:
        values = list(dict.fromkeys(repr(built.variant.params[name]) for built in variants))
        default = f" (by default {kernel.defaults[name]!r})" if name in kernel.defaults else ""
        lines.append(f"{name}: {', '.join(_some(values))}{default}")
    for option, dimensions in kernel.shape.items():
        lines.append(f"{option} = {', '.join(dimension.text for dimension in dimensions)}")
    return "\n".join(lines)


def _some(items: list[str]) -> list[str]:
    return items if len(items) <= _MOST_IN_DOCSTRING else [*items[:_MOST_IN_DOCSTRING], "..."]
