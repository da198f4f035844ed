"""The module of one kernel: its typed launchers, and the table of its variants."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from aotc.binary.ctype import Array, CType, Pointer, Variable
from aotc.codegen import templates
from aotc.codegen.contract_code import as_code
from aotc.codegen.declarations import Parameters
from aotc.codegen.docstrings import kernel_doc
from aotc.codegen.lowering import KernelInterface
from aotc.codegen.model import (
    Binary,
    BuiltVariant,
    CheckedVariant,
    Copies,
    Fatbin,
    Outline,
    PrunedVariant,
    Pruning,
)
from aotc.codegen.names import argument_names, camel_case, unused
from aotc.codegen.text import call, enclosed, literal, spec
from aotc.codegen.types import Types, union, within
from aotc.manifest.model import KernelTable
from aotc.runtime.spec import VariantSpec
from aotc.runtime.tuning.results import fault_of

if TYPE_CHECKING:
    from aotc.runtime.spec import SetupSpec

T = TypeVar("T", bound=Hashable)
_Variables = tuple[tuple[Variable, Copies], ...]


@dataclass(frozen=True)
class _Form:
    """The variants whose arguments have the same names. They share a class."""

    name: str
    call: Parameters


def kernel_module(
    kernel: KernelTable, variants: Sequence[CheckedVariant], pruning: Pruning
) -> bytes:
    stem = camel_case(kernel.name.replace(".", "_"))
    types = Types(f"{stem}Kernel", _named_types(variants))
    interfaces: dict[KernelInterface, int] = {}
    variables: dict[_Variables, int] = {}
    images: dict[Fatbin, int] = {}
    rows = [
        VariantSpec(
            tuple(built.variant.params.values()),
            signature=_number(interfaces, built.interface),
            image=_number(images, built.fatbin),
            symbol=built.symbol,
            required_block=built.required_block,
            blocks_are_clusters=built.blocks_are_clusters,
            needs_shared=built.needs_shared,
            writes=built.writes,
            writes_anywhere=built.writes_anywhere,
            has_effect=built.has_effect,
            writes_variables=built.writes_variables,
            constants=_by_targets({t: dict(values) for t, values in built.constants.items()}),
            parameters=_by_targets(_parameters(built)),
            setup=_setup(built),
        )
        for built in variants
    ]
    forms = _forms(stem, interfaces, types)
    contracts: dict[str, int] = {}
    # These fill in `types`, so they must come before the template reads it.
    signature_code = [
        _signature(
            interface,
            forms[argument_names(interface.arguments)],
            f"_contract_{_number(contracts, as_code(interface.contract))}",
            types,
        )
        for interface in interfaces
    ]
    outlines = _add_pruned(kernel, rows, pruning.pruned.get(kernel.name, ()), len(interfaces))
    image_table = _image_table(variants, variables)
    variable_code = [
        {v.name: _variable(v, copies, types) for v, copies in table} for table in variables
    ]

    pruned_names = (tuple(name for name, _ in each if "." not in name) for each in outlines)
    is_uniform = len({*forms, *pruned_names}) == 1
    names = {name for form in forms for name in form} | set(kernel.params)
    fields = {name for struct in types.structs.values() for name in struct.hints}
    members = {name for enum in types.enums.values() for name, _ in enum.members}
    return templates.render(
        "kernel.py.j2",
        kernel=kernel,
        class_name=f"{stem}Kernel",
        doc=kernel_doc(kernel, variants),
        receiver=unused("self", names),
        has_ambiguous_names=bool((names | fields | members) & {"l", "I", "O"}),
        forms=list(forms.values()),
        result=next(iter(forms.values())).name if len(forms) == 1 else "rt.Variant",
        params={
            name: union("hints.TypeName" if type(v) is str else type(v).__name__ for v in values)
            for name, values in kernel.params.items()
        },
        launch=unused("launch", names),
        contracts=contracts,
        call=next(iter(forms.values())).call if is_uniform else None,
        types=types,
        signatures=[*signature_code, *(_outline(each, forms.values()) for each in outlines)],
        variables=variable_code,
        images=image_table,
        variants=list(map(_variant, rows)),
        tune_key=tuple(expression.text for expression in kernel.tune_key if kernel.tune),
        timings=[_timing(kernel, result) for result in pruning.results.get(kernel.name, ())],
    )


def _setup(built: BuiltVariant) -> SetupSpec | None:
    if built.setup is None:
        return None
    sizes = tuple(parameter.type.size for parameter in built.setup.parameters)
    library = built.setup.library
    file = library.file, len(library.data), library.checked_sha256
    return built.setup.function, file, built.setup.number, sizes


def _named_types(variants: Sequence[CheckedVariant]) -> Iterator[tuple[str, CType]]:
    for interface in dict.fromkeys(built.interface for built in variants):
        yield from ((argument.name, argument.type) for argument in interface.arguments)
    for fatbin in dict.fromkeys(built.fatbin for built in variants):
        yield from ((variable.name, variable.type) for variable in fatbin.variables)


def _number(numbers: dict[T, int], item: T) -> int:
    return numbers.setdefault(item, len(numbers))


def _parameters(built: BuiltVariant) -> dict[str, tuple[tuple[Any, ...], ...]]:
    entries = built.entries.items()
    return {t: tuple(map(astuple, entry.parameters)) for t, entry in entries if entry.parameters}


def _by_targets(by_target: Mapping[str, Any]) -> dict[str, Any]:
    """Group equal values under one key of space-separated targets."""
    alike: dict[str, list[str]] = {}
    for target, values in by_target.items():
        alike.setdefault(repr(values), []).append(target)
    return {" ".join(targets): by_target[targets[0]] for targets in alike.values()}


def _file_fields(binary: Binary) -> dict[str, Any]:
    size = str(len(binary.data))
    return {"path": literal(binary.file), "size": size, "sha256": literal(binary.checked_sha256)}


def _image_table(variants: Sequence[BuiltVariant], variables: dict[_Variables, int]) -> str:
    by_fatbin = {built.fatbin: built for built in variants}
    images = [_image_fields(built, variables) for built in by_fatbin.values()]
    columns = [name for name in images[0] if any(i[name] not in ("None", "()") for i in images)]
    rows = [call("", [image[name] for name in columns], width=0) for image in images]
    return spec("ImageTable", columns=literal(columns), rows=call("", rows, width=0))


def _image_fields(built: BuiltVariant, variables: dict[_Variables, int]) -> dict[str, str]:
    fatbin = built.fatbin
    held = tuple((v, built.copies.get(v.name, Copies())) for v in fatbin.variables)
    inputs = [
        spec("FileSpec", **_file_fields(p), kind=literal(p.kind), targets=_targets(p))
        for p in fatbin.pieces
    ]
    return _file_fields(fatbin) | {
        "targets": _targets(fatbin),
        "cpu_library": _library(fatbin.library),
        "variables": f"_variables_{_number(variables, held)}" if held else "None",
        "link_inputs": call("", inputs, width=0) if inputs else "()",
        "undefined": literal(fatbin.undefined if inputs else ()),
    }


def _library(library: Binary | None) -> str:
    return spec("FileSpec", **_file_fields(library)) if library else "None"


def _targets(binary: Binary) -> str:
    return literal(" ".join(binary.targets))


def _variable(variable: Variable, copies: Copies, types: Types) -> str:
    holders = [literal((each.kernel.name, dict(each.params))) for each in copies.holders]
    return spec(
        "VariableSpec",
        symbol=literal(variable.symbol),
        type=types.converter(variable.type),
        copies=enclosed("[", holders, "]") if holders else "",
        is_written="True" if copies.is_written else "",
        width=72,
    )


def _variant(row: VariantSpec) -> str:
    return spec(
        "VariantSpec",
        literal(row.values),
        signature=str(row.signature),
        image="" if row.pruned else str(row.image),
        symbol=row.symbol and literal(row.symbol),
        required_block=literal(row.required_block) if row.required_block else "",
        blocks_are_clusters="True" if row.blocks_are_clusters else "",
        needs_shared="True" if row.needs_shared else "",
        writes=literal(row.writes) if row.writes else "",
        writes_anywhere="True" if row.writes_anywhere else "",
        has_effect="True" if row.has_effect else "",
        writes_variables="True" if row.writes_variables else "",
        constants=literal(row.constants) if row.constants else "",
        parameters=literal(row.parameters) if row.parameters else "",
        setup=literal(row.setup) if row.setup else "",
        pruned=row.pruned and literal(row.pruned),
    )


def _timing(kernel: KernelTable, result: Mapping[str, Any]) -> str:
    fault = fault_of(result)
    return spec(
        "TimingSpec",
        device=literal(result["device"]),
        bucket=literal([result["bucket"][expression.text] for expression in kernel.tune_key]),
        values=literal([result["variant"][name] for name in kernel.params]),
        target=literal(result["target"]),
        microseconds="" if fault else literal(result["microseconds"]),
        fault=fault and literal(fault),
    )


def _add_pruned(
    kernel: KernelTable, rows: list[VariantSpec], pruned: Sequence[PrunedVariant], count: int
) -> list[Outline]:
    """Insert the pruned variants into `rows`. Returns new signatures, numbered from `count`."""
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
        rows.sort(
            key=lambda row: [values.index(v) for values, v in zip(lists, row.values, strict=True)]
        )
    return [outline for _, outline in outlines]


def _forms(
    stem: str, interfaces: Iterable[KernelInterface], types: Types
) -> dict[tuple[str, ...], _Form]:
    by_names: dict[tuple[str, ...], list[KernelInterface]] = {}
    for interface in interfaces:
        by_names.setdefault(argument_names(interface.arguments), []).append(interface)
    return {
        names: _Form(
            f"{stem}Variant{number if len(by_names) > 1 else ''}", _call(names, alike, types)
        )
        for number, (names, alike) in enumerate(by_names.items(), 1)
    }


def _call(names: Sequence[str], alike: Sequence[KernelInterface], types: Types) -> Parameters:
    first = alike[0]
    outputs = [first.contract.slots[position].name for position in first.contract.outputs]
    supplied = {slot.name for slot in first.contract.slots if slot.is_supplied}
    pointers = (
        n for n, a in zip(names, first.arguments, strict=True) if isinstance(a.type, Pointer)
    )
    return Parameters(
        hints={
            name: union(hint for each in alike for hint in _hints(each, position, types))
            for position, name in enumerate(names)
        },
        optional={found.name for each in alike for found in each.optional},
        outputs=outputs,
        first_array=next((name for name in pointers if name not in supplied), None),
    )


def _hints(interface: KernelInterface, position: int, types: Types) -> list[str]:
    kind = interface.arguments[position].type
    has_gaps = any(found.position[:-1] == (position,) for found in interface.optional)
    if isinstance(kind, Array) and has_gaps:
        return [*types.hints(kind), *types.hints_with_gaps(kind)]
    return types.hints(kind)


def _signature(interface: KernelInterface, form: _Form, contract: str, types: Types) -> str:
    strided = [found.position for found in interface.strided]
    parts = [
        _argument(
            name, argument.spelling, types.converter(argument.type, within(strided, position))
        )
        for position, (name, argument) in enumerate(
            zip(form.call.hints, interface.arguments, strict=True)
        )
    ]
    for found in interface.optional:
        types.mark_supplied(found)
    optional = [found.name for found in interface.optional]
    sizes = sum(argument.is_size for argument in interface.arguments)
    signature = spec(
        "Signature",
        *parts,
        optional=literal(optional) if optional else "",
        sizes=str(sizes or ""),
        width=0,
    )
    return spec("SignatureSpec", signature=signature, contract=contract, variant_class=form.name)


def _outline(outline: Outline, forms: Collection[_Form]) -> str:
    """The signature of pruned variants, with only what variant selection needs."""
    parts, fields = [], []
    for name, elements in outline:
        kind = "rt.Opaque(0)" if elements is None else call("rt.Pointer", [*map(literal, elements)])
        if "." in name:
            fields.append(f"{literal(name)}: {kind}")
        else:
            parts.append(_argument(name, "pruned", kind))
    optional = [name for name, _ in outline if any(name in form.call.optional for form in forms)]
    signature = spec(
        "Signature",
        *parts,
        optional=literal(optional) if optional else "",
        fields=enclosed("{", fields, "}") if fields else "",
        width=0,
    )
    return spec(
        "SignatureSpec", signature=signature, contract="rt.Contract()", variant_class="rt.Variant"
    )


def _argument(name: str, c_type: str, converter: str) -> str:
    return call("rt.Argument", [literal(name), literal(c_type), converter], width=79)
