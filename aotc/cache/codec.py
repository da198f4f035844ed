"""Serialising a `Compiled` as JSON, and then the bytes of its code.

Its C types form a graph, which written out as a tree could be exponentially larger. msgspec writes
only trees, and pickle would trust a shared cache with more than `_CLASSES`, so neither serves here.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import json
from typing import Any

from aotc.binary import ctype
from aotc.binary.cubin import Function
from aotc.toolchain.job import Compiled, Diagnostic, Entry, Parameter, Spills

_CLASSES = {
    cls.__name__: cls
    for cls in (Compiled, Entry, Function, Parameter, Spills, Diagnostic, *vars(ctype).values())
    if isinstance(cls, type) and dataclasses.is_dataclass(cls)
}
_CODE = "cubin", "ir", "setup_library"  # the JSON has their lengths
_TAG, _SAME = "@", "the same struct"


def encode(result: Compiled) -> bytes:
    written: set[ctype.Struct] = set()

    def tagged(record: object) -> dict[str, object]:
        if isinstance(record, ctype.Struct):  # in full only once, however often it is used
            if record in written:
                return {_TAG: _SAME, "digest": record.digest}
            written.add(record)
        return {_TAG: type(record).__name__, **vars(record)}

    code: dict[str, bytes] = {name: getattr(result, name) for name in _CODE}
    fields = tagged(result) | {name: len(data) for name, data in code.items()}
    return b"".join([json.dumps(fields, default=tagged).encode(), b"\n", *code.values()])


def decode(data: bytes) -> Compiled:
    text, _, code = data.partition(b"\n")
    result = json.loads(text, object_hook=functools.partial(_record, structs={}))
    rest = io.BytesIO(code)
    whole: Compiled = dataclasses.replace(
        result, **{name: rest.read(getattr(result, name)) for name in _CODE}
    )
    return whole


def has_interface(data: bytes) -> bool:
    return f'"{_TAG}": "Interface"'.encode() in data.partition(b"\n")[0]


def _record(fields: dict[str, Any], structs: dict[str, ctype.Struct]) -> Any:
    if _TAG not in fields:
        return fields
    tag = fields.pop(_TAG)
    if tag == _SAME:
        return structs[fields["digest"]]
    record = _CLASSES[tag](**{name: _frozen(value) for name, value in fields.items()})
    return structs.setdefault(record.digest, record) if type(record) is ctype.Struct else record


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
