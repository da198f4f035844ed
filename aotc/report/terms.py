"""A kernel's interface as a list of terms, which `inspect` shows and `diff` compares.

A term is one thing that a caller relies on, such as an argument's type or an array's shape. The
contract's keys become terms without being named here, so a new key is shown and compared too.
"""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

from aotc.report.interface_record import InterfaceRecord, TypeRecord
from aotc.report.model import ArgumentRow, InterfaceRow, Term
from aotc.report.record import Record, VariantRecord

# The fields of a contract and of a slot that are no terms. They follow from others, or say how
# the kernel is launched, which a caller need not know.
_NOT_TERMS = {
    "slots", "order", "needs_scope", "has_tuned_size",
    "grid", "block", "cluster", "shared", "cooperative", "dependent", "tune_key", "suppress",
    "name", "kind", "argument", "fields", "offset", "type", "sources", "is_tuned",
    "has_tuned_map", "setup",
}  # fmt: skip

# CuTe's types nest thousands of empty structs. An argument's own digest covers what is cut.
_MAX_FIELDS = 200


def interface_rows(record: Record) -> list[InterfaceRow]:
    """A row for each group of a kernel's variants that are called alike."""
    types = _Types(record.types)
    shared = [list(_terms(interface, types)) for interface in record.interfaces]
    candidates: dict[object, list[VariantRecord]] = {}
    for variant in record.variants:
        candidates.setdefault(_untuned(variant, record), []).append(variant)
    rows: dict[object, InterfaceRow] = {}
    for alike in candidates.values():
        value_terms: list[Term] = []
        if alike[0].interface is not None:
            value_terms += _value_terms(alike, record.interfaces[alike[0].interface])
        for variant in alike:
            terms: tuple[Term, ...] = ()
            if variant.interface is not None:
                terms = *_variant_terms(variant, record.interfaces[variant.interface]), *value_terms
            key = variant.kernel, variant.signature, variant.interface, terms
            if key not in rows:
                rows[key] = row = InterfaceRow(variant.kernel, [], variant.signature)
                if variant.interface is not None:  # earlier releases recorded only the signature
                    _describe_calls(row, record.interfaces[variant.interface], types)
                    row.terms = [*shared[variant.interface], *terms]
            rows[key].variants.append(dict(variant.params))
    return list(rows.values())


def _untuned(variant: VariantRecord, record: Record) -> object:
    """A value that is equal for the variants among which the tuner chooses."""
    tune = () if variant.interface is None else record.interfaces[variant.interface].tune
    return variant.kernel, *(pair for pair in variant.params.items() if pair[0] not in tune)


def _describe_calls(row: InterfaceRow, interface: InterfaceRecord, types: _Types) -> None:
    """Fill in what decides which variant a call gets."""
    ruled = (rule["param"] for rule in interface.contract.get("select", ()))
    row.tune = list(interface.tune)
    row.automatic = sorted({*interface.defaults, *ruled})
    row.arguments = [
        ArgumentRow(
            each.name, each.spelling, each.name in interface.optional, types.elements(each.type)
        )
        for each in interface.arguments
    ]


def _terms(interface: InterfaceRecord, types: _Types) -> Iterator[Term]:
    slots = interface.contract.get("slots", ())
    # A call never names a symbol, so each is known by the first dimension that gives its value.
    symbols = {
        slot["name"]: f"{slots[array]['name']}.shape[{index}]"
        for slot in slots
        if slot["kind"] == "symbol"
        for array, index in slot.get("sources", ())[:1]
    }
    for argument in interface.arguments:
        yield from types.terms(argument.name, argument.type)
    for name in interface.strided:
        yield _term(name, "strided", "")
    for slot in slots:
        for key in (key for key in slot if key not in _NOT_TERMS):
            yield _term(slot["name"], key, slot[key], symbols)
    for key, value in interface.contract.items():
        if key in _NOT_TERMS:
            continue
        for item in value if isinstance(value, list) else [value]:
            match item:
                case {"param": param, "value": {"tree": ["slot", _, name]}} if name == param:
                    pass  # the param is a dimension, which its array's shape already says
                case {"param": param, "value": rule}:
                    yield _term(param, key, rule, symbols)
                case _:
                    yield _term("", key, item, symbols)
    for param, value in interface.defaults.items():
        if param not in interface.tune:
            yield _term(param, "default", value)


def _variant_terms(variant: VariantRecord, interface: InterfaceRecord) -> Iterator[Term]:
    """The terms that may differ between the variants of one signature."""
    if params := sorted(name for name in variant.params if name not in interface.tune):
        yield _term("", "params", ", ".join(params))
    options = [option for option in ("grid", "block") if option not in interface.contract]
    if variant.needs_shared:
        options.append("shared")
    if options and "setup" not in interface.contract:
        yield _term("", "call must give", ", ".join(options))


def _value_terms(candidates: Sequence[VariantRecord], interface: InterfaceRecord) -> Iterator[Term]:
    """The values of each constant and tuned param that a term reads, in the tuner's candidates."""
    for slot in interface.contract.get("slots", ()):
        name = slot["name"]
        if slot["kind"] == "constant" and _is_read("slot", name, interface):
            values = {table[name] for each in candidates for table in each.constants.values()}
            yield _term(name, "constant", " or ".join(map(str, sorted(values))))
    for name in interface.tune:
        if _is_read("param", name, interface):
            texts = sorted({str(each.params[name]) for each in candidates})
            texts.sort(key=len)  # so that 64 comes before 128
            yield _term(name, "tuned", " or ".join(texts))
            yield _term(name, "default", interface.defaults.get(name, candidates[0].params[name]))


def _is_read(kind: str, name: str, interface: InterfaceRecord) -> bool:
    """Whether a term reads a "slot" or a "param", as opposed to only the launch's sizes."""
    owners = [interface.contract, *interface.contract.get("slots", ())]
    terms = [value for owner in owners for key, value in owner.items() if key not in _NOT_TERMS]
    return json.dumps([kind, name]) in json.dumps(_meaning(terms, {}))


def _term(subject: str, key: str, value: object, symbols: Mapping[str, str] | None = None) -> Term:
    return Term(subject, key, _text(value), _digest(_meaning(value, symbols or {})))


def _text(value: object) -> str:
    match value:
        case {"text": str() as text}:
            return text
        case {"dimensions": list() as dimensions, **rest}:
            star = "*" if rest.get("has_batch") else ""
            return f"[{star}{', '.join(map(_text, dimensions))}]"
        case dict():
            return ", ".join(f"{key} = {_text(item)}" for key, item in value.items())
        case list():
            return f"[{', '.join(map(_text, value))}]"
    return str(value)


def _meaning(value: object, symbols: Mapping[str, str]) -> object:
    """A value without its spelling, its slots' positions, and the names that `symbols` replaces."""
    match value:
        case {"tree": tree}:
            return _meaning(tree, symbols)
        case ["slot", int(), str() as name]:
            return ["slot", symbols.get(name, name)]
        case dict():
            return {key: _meaning(item, symbols) for key, item in value.items()}
        case list():
            return [_meaning(item, symbols) for item in value]
    return value


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class _Types:
    """Words and a digest for each type of a record. Neither depends on a typedef's name."""

    def __init__(self, types: Sequence[TypeRecord]) -> None:
        self._types = types
        self._texts: list[str] = []
        self._digests: list[str] = []
        self._elements: list[dict[str, list[str]]] = []
        for kind in types:
            self._texts.append(self._words(kind))
            self._digests.append(self._structure(kind))
            self._elements.append(self._pointers_in(kind))

    def elements(self, number: int) -> dict[str, list[str]]:
        """The dtypes that each pointer in a type takes, as `ArgumentRow.elements` has them."""
        return self._elements[number]

    def terms(self, name: str, number: int) -> Iterator[Term]:
        """An argument's type, and then those of its fields. `x[].a` is in what `x` points to."""
        yield Term(name, "type", self._texts[number], self._digests[number])
        waiting = deque[tuple[tuple[int, ...], str, int]]([((), name, number)])
        fields: list[tuple[tuple[int, ...], Term]] = []  # each after its position in C order
        while waiting and len(fields) < _MAX_FIELDS:
            position, owner, number = waiting.popleft()
            kind = self._types[number]
            if kind.item is not None:
                waiting.append((position, f"{owner}[]", kind.item))
            for index, field in enumerate(kind.fields):
                inner, path = (*position, index), f"{owner}.{field.name}"
                text = f"{self._texts[field.type]} at {field.offset}"
                digest = _digest([self._digests[field.type], field.offset])
                fields.append((inner, Term(path, "type", text, digest)))
                waiting.append((inner, path, field.type))
        yield from (term for _, term in sorted(fields))

    def _pointers_in(self, kind: TypeRecord) -> dict[str, list[str]]:
        if kind.kind in ("pointer", "mapped_array"):
            return {"": list(kind.elements)}
        pointers = (
            (f".{field.name}{path}", dtypes)
            for field in kind.fields
            for path, dtypes in self._elements[field.type].items()
        )
        return dict(itertools.islice(pointers, _MAX_FIELDS))

    def _words(self, kind: TypeRecord) -> str:
        match kind.kind:
            case "scalar":
                return kind.name
            case "enum":
                members = ", ".join(f"{name} = {value}" for name, value in kind.members)
                sign = {True: "signed ", False: "unsigned ", None: ""}[kind.signed]
                return f"{sign}enum {{{members}}}"
            case "array" if kind.item is not None:
                return f"{self._texts[kind.item]}[{kind.count}]"
            case "pointer" | "mapped_array":
                return self._pointer_words(kind)
            case "tensor_map":
                return "tensor map"
            case "opaque":
                return f"{kind.size} opaque bytes"
        return f"{kind.kind} {kind.name}".rstrip() + f" ({kind.size} B)"

    def _pointer_words(self, kind: TypeRecord) -> str:
        noun = f"{kind.accessor.rank}-d accessor" if kind.accessor else "array"
        if kind.kind == "mapped_array":
            noun = "mapped array"
        if kind.const:
            noun = f"const {noun}"
        if not kind.elements:
            return noun
        elements = [
            self._texts[kind.item] if name.startswith("V") and kind.item is not None else name
            for name in kind.elements
        ]
        return f"{noun} of {' or '.join(dict.fromkeys(elements))}"

    def _structure(self, kind: TypeRecord) -> str:
        item = None if kind.item is None else self._digests[kind.item]
        fields = [(field.name, field.offset, self._digests[field.type]) for field in kind.fields]
        accessor = astuple(kind.accessor) if kind.accessor else None
        # A field that a later release adds must not change the digest, so each is named here.
        facts = [kind.kind, kind.size, kind.name, kind.count, kind.alignment, kind.const]
        contents = [kind.signed, kind.members, kind.elements, kind.digest]
        return _digest([*facts, *contents, item, fields, accessor])
