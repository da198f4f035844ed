"""The module of one kernel: its typed launchers, and the table of its variants."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aotc.binary.ctype import Argument, Variable
from aotc.codegen import templates
from aotc.codegen.expressions import expression_code
from aotc.codegen.model import (
    Binary,
    BuiltVariant,
    Fatbin,
    Outline,
    PrunedVariant,
    Tailoring,
    prototype,
)
from aotc.codegen.names import argument_names, argument_positions, camel_case, unused
from aotc.codegen.text import call, literal
from aotc.codegen.types import Types, union
from aotc.manifest.model import Kernel
from aotc.runtime.spec import VariantSpec
from aotc.runtime.tuning.results import fault_of

T = TypeVar("T", bound=Hashable)

_MOST_IN_DOCSTRING = 8


@dataclass(frozen=True)
class _Form:
    """The variants whose arguments have the same names. They share a class and a LaunchSpec."""

    name: str
    hints: dict[str, str]
    launch_name: str
    launch: str


def kernel_module(kernel: Kernel, variants: Sequence[BuiltVariant], tailoring: Tailoring) -> bytes:
    stem = camel_case(kernel.name.replace(".", "_"))
    types = Types(f"{stem}Kernel")
    signatures: dict[tuple[tuple[Argument, ...], str], int] = {}
    variables: dict[tuple[Variable, ...], int] = {}
    images: dict[Fatbin, int] = {}
    rows = [
        VariantSpec(
            tuple(built.variant.params.values()),
            signature=_number(signatures, (built.arguments, prototype(built.arguments))),
            image=_number(images, built.fatbin),
            symbol=built.symbol,
            required_block=built.required_block,
            blocks_are_clusters=built.blocks_are_clusters,
            needs_shared=built.needs_shared,
            writes=built.writes,
            writes_anywhere=built.writes_anywhere,
        )
        for built in variants
    ]
    lists = [arguments for arguments, _ in signatures]
    forms = _forms(kernel, stem, lists, types)
    # These fill in `types`, so they must come before the template reads it.
    signature_code = [_signature(kernel, a, forms[argument_names(a)], types) for a in lists]
    outlines = _add_pruned(kernel, rows, tailoring.pruned.get(kernel.name, ()), len(lists))
    image_table = _image_table(list(images), variables)
    variable_code = [{v.name: _variable(v, types) for v in table} for table in variables]

    is_uniform = len({*forms, *(tuple(name for name, _ in each) for each in outlines)}) == 1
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
        signatures=[*signature_code, *map(_outline, outlines)],
        variables=variable_code,
        images=image_table,
        variants=list(map(_variant, rows)),
        tune_key=tuple(expression.text for expression in kernel.tune_key if kernel.tune),
        timings=[_timing(kernel, result) for result in tailoring.results.get(kernel.name, ())],
    )


def _number(numbers: dict[T, int], item: T) -> int:
    return numbers.setdefault(item, len(numbers))


def _spec(name: str, *arguments: str, width: int = 88, **fields: str) -> str:
    """The code that makes one of the runtime's specs. A field with no code is left out."""
    named = [f"{field}={code}" for field, code in fields.items() if code]
    return call(f"rt.{name}", [*arguments, *named], width)


def _file_fields(binary: Binary) -> dict[str, Any]:
    size = str(len(binary.data))
    return {"path": literal(binary.file), "size": size, "sha256": literal(binary.sha256)}


def _image_table(fatbins: Sequence[Fatbin], variables: dict[tuple[Variable, ...], int]) -> str:
    images = [_image_fields(fatbin, variables) for fatbin in fatbins]
    columns = [name for name in images[0] if any(i[name] not in ("None", "()") for i in images)]
    rows = [call("", [image[name] for name in columns], width=0) for image in images]
    return _spec("ImageTable", columns=literal(columns), rows=call("", rows, width=0))


def _image_fields(fatbin: Fatbin, variables: dict[tuple[Variable, ...], int]) -> dict[str, str]:
    library, own = fatbin.library, fatbin.variables
    inputs = [
        _spec("FileSpec", **_file_fields(p), kind=literal(p.kind), targets=_targets(p))
        for p in fatbin.pieces
    ]
    return _file_fields(fatbin) | {
        "targets": _targets(fatbin),
        "cpu_library": _spec("FileSpec", **_file_fields(library)) if library else "None",
        "variables": f"_variables_{_number(variables, own)}" if own else "None",
        "link_inputs": call("", inputs, width=0) if inputs else "()",
        "undefined": literal(fatbin.undefined if inputs else ()),
    }


def _targets(binary: Binary) -> str:
    return literal(" ".join(binary.targets))


def _variable(variable: Variable, types: Types) -> str:
    kind = types.converter(variable.type)
    return _spec("VariableSpec", symbol=literal(variable.symbol), type=kind, width=72)


def _variant(row: VariantSpec) -> str:
    return _spec(
        "VariantSpec",
        literal(row.values),
        signature=str(row.signature),
        image="" if row.pruned else str(row.image),
        symbol=row.symbol and literal(row.symbol),
        required_block=literal(row.required_block) if row.required_block else "",
        blocks_are_clusters="True" * row.blocks_are_clusters,
        needs_shared="True" * row.needs_shared,
        writes=literal(row.writes) if row.writes else "",
        writes_anywhere="True" * row.writes_anywhere,
        pruned=row.pruned and literal(row.pruned),
    )


def _timing(kernel: Kernel, result: Mapping[str, Any]) -> str:
    fault = fault_of(result)
    return _spec(
        "TimingSpec",
        device=literal(result["device"]),
        bucket=literal([result["bucket"][expression.text] for expression in kernel.tune_key]),
        values=literal([result["variant"][name] for name in kernel.params]),
        target=literal(result["target"]),
        microseconds="" if fault else literal(result["microseconds"]),
        fault=fault and literal(fault),
    )


def _add_pruned(
    kernel: Kernel, rows: list[VariantSpec], pruned: Sequence[PrunedVariant], count: int
) -> list[Outline]:
    """Put the pruned variants among `rows`. Returns the signatures after the first `count`."""
    numbers, outlines = {r.values: r.signature for r in rows}, dict[tuple[int, Outline], int]()
    for each in pruned:
        if isinstance(each.signature, tuple):
            number = count + _number(outlines, each.signature)
        else:
            number = numbers[tuple(each.signature.values())]
        values = tuple(each.variant.params.values())
        rows.append(VariantSpec(values, signature=number, pruned=each.reason))
    if pruned:
        lists = list(kernel.params.values())
        rows.sort(key=lambda row: [own.index(v) for own, v in zip(lists, row.values, strict=True)])
    return [outline for _, outline in outlines]


def _forms(
    kernel: Kernel, stem: str, lists: Sequence[tuple[Argument, ...]], types: Types
) -> dict[tuple[str, ...], _Form]:
    by_names: dict[tuple[str, ...], list[tuple[Argument, ...]]] = {}
    for arguments in lists:
        by_names.setdefault(argument_names(arguments), []).append(arguments)
    return {
        names: _Form(
            name=f"{stem}Variant{number if len(by_names) > 1 else ''}",
            hints={
                name: union(hint for arguments in alike for hint in types.hints(arguments[at].type))
                for at, name in enumerate(names)
            },
            launch_name=f"_launch{number if len(by_names) > 1 else ''}",
            launch=_launch(kernel, argument_positions(alike[0])),
        )
        for number, (names, alike) in enumerate(by_names.items(), 1)
    }


def _launch(kernel: Kernel, positions: Mapping[str, int]) -> str:
    expressions = {**kernel.shape, "tune_key": kernel.tune_key if kernel.tune else ()}
    fields: dict[str, Any] = {
        option: expression_code(option, parts, positions)
        for option, parts in expressions.items()
        if parts
    }
    return _spec("LaunchSpec", **fields, cooperative="True" * kernel.cooperative)


def _signature(kernel: Kernel, arguments: tuple[Argument, ...], form: _Form, types: Types) -> str:
    strided = set(map(argument_positions(arguments).get, kernel.strided))
    parts = [
        _argument(name, argument.spelling, types.converter(argument.type, strided=at in strided))
        for at, (name, argument) in enumerate(zip(form.hints, arguments, strict=True))
    ]
    signature = call("rt.Signature", parts, width=0)
    return _spec(
        "SignatureSpec", signature=signature, variant_class=form.name, launch=form.launch_name
    )


def _outline(outline: Outline) -> str:
    """The signature of pruned variants, with just enough to choose among them."""
    parts = []
    for name, elements in outline:
        kind = "rt.Opaque(0)" if elements is None else call("rt.Pointer", [*map(literal, elements)])
        parts.append(_argument(name, "pruned", kind))
    signature = call("rt.Signature", parts, width=0)
    return _spec(
        "SignatureSpec", signature=signature, variant_class="rt.Variant", launch="rt.LaunchSpec()"
    )


def _argument(name: str, c_type: str, converter: str) -> str:
    return call("rt.Argument", [literal(name), literal(c_type), converter], width=79)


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
