"""A compiled job as bytes: JSON, the cubin and any LTO-IR. It can build only the classes below."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from aotc.binary import ctype
from aotc.binary.cubin import Function
from aotc.toolchain.job import Compiled, Entry
from aotc.toolchain.log import Diagnostic, Spills

_CLASSES = {
    cls.__name__: cls
    for cls in (Compiled, Entry, Function, Spills, Diagnostic, *vars(ctype).values())
    if isinstance(cls, type) and dataclasses.is_dataclass(cls)
}
_TAG = "@"


def encode(result: Compiled) -> bytes:
    def tagged(record: object) -> dict[str, object]:
        return {_TAG: type(record).__name__, **vars(record)}

    fields = tagged(result) | {"cubin": len(result.cubin), "ir": None}
    return json.dumps(fields, default=tagged).encode() + b"\n" + result.cubin + result.ir


def decode(data: bytes) -> Compiled:
    text, _, code = data.partition(b"\n")
    result = json.loads(text, object_hook=_record)
    whole: Compiled = dataclasses.replace(
        result, cubin=code[: result.cubin], ir=code[result.cubin :]
    )
    return whole


def has_interface(data: bytes) -> bool:
    return f'"{_TAG}": "Interface"'.encode() in data.partition(b"\n")[0]


def _record(fields: dict[str, Any]) -> Any:
    if _TAG not in fields:
        return fields
    cls = _CLASSES[fields.pop(_TAG)]
    return cls(**{name: _frozen(value) for name, value in fields.items()})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
