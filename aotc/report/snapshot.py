"""The part of a report that `diff` compares. Binaries and saved JSON reach it by the same path."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from aotc.errors import InputError
from aotc.report.gpus import Version
from aotc.report.inspection import read_report
from aotc.report.model import SCHEMA, Status
from aotc.report.sources import open_file
from aotc.runtime.variant import variant_name
from aotc.wording import printable, shown

T = TypeVar("T")

Figures = dict[str, float]  # those that are known

_SAVE = "Save one with `aotc inspect --json`."
_LARGEST_FIGURE = 1 << 64


class Reach(NamedTuple):
    status: Status = "none"
    missing: int = 0
    driver: Version | None = None


@dataclass(frozen=True)
class Snapshot:
    place: str
    size: int | None
    names: dict[str, tuple[str, str]]  # the kernel and the symbol of each
    figures: dict[tuple[str, str], Figures]  # by name and target
    assumed: set[tuple[str, str]]  # those whose block is a guess
    coverage: dict[str, Reach]  # by GPU
    machine: tuple[object, object]  # the GPU and the driver that it answers for


def take_snapshot(path: Path) -> Snapshot:
    place = printable(shown(path))
    saved = _saved(path) if path.is_file() else None
    if saved is None:
        return _snapshot(read_report(path).to_json(), place)
    try:
        document = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise InputError(place, f"is not JSON: {error}", _SAVE) from None
    try:
        if _field(document, "schema", int) > SCHEMA:
            raise InputError(place, "was saved by a newer aotc", "Upgrade aotc.")
        return _snapshot(document, place)
    except ValueError as error:
        raise InputError(place, printable(f"is not a report: {error}"), _SAVE) from None


def _saved(path: Path) -> bytes | None:
    with open_file(path) as file:
        head = file.read(64)
        # PowerShell saves UTF-16, with a byte order mark.
        is_json = head.lstrip(b"\xff\xfe\xef\xbb\xbf\0 \t\r\n").startswith(b"{")
        return head + file.read() if is_json or path.suffix == ".json" else None


def _snapshot(document: Mapping[str, Any], place: str) -> Snapshot:
    """Only `functions` must be there, since earlier releases saved no size and no coverage."""
    names, assumed = {}, set()
    figures: dict[tuple[str, str], Figures] = {}
    for row in _field(document, "functions", list):
        kernel, target = _field(row, "kernel", str), _field(row, "target", str)
        name = variant_name(kernel, _field(row, "variant", dict))
        names[name] = kernel, _field(row, "symbol", str)
        if row.get("block_source") == "assumed":
            assumed.add((name, target))
        # A library may hold many copies of a kernel. The worst stands for them all.
        worst = figures.setdefault((name, target), {})
        for figure, value in _figures(row).items():
            worse = min if figure == "occupancy" else max
            worst[figure] = worse(worst.get(figure, value), value)
    gpus = _field(document, "coverage", list) if "coverage" in document else []
    return Snapshot(
        place=place,
        size=int(_number(document, "size")) if "size" in document else None,
        names=names,
        figures=figures,
        assumed=assumed,
        coverage={_field(row, "gpu", str): _reach(row) for row in gpus},
        machine=(document.get("gpu"), document.get("driver")),
    )


def _figures(row: Mapping[str, Any]) -> Figures:
    if row.get("registers") is None:
        return {}
    names = ("registers", "shared", "dynamic_shared", "spills", "size")
    figures = {name: _number(row, name) for name in names if row.get(name) is not None}
    figures["stack"] = math.inf if row.get("stack") is None else _number(row, "stack")
    if row.get("occupancy") is not None:
        figures["occupancy"] = _number(row["occupancy"], "percent")
    return figures


def _reach(row: Mapping[str, Any]) -> Reach:
    if row.get("status") not in get_args(Status):
        raise ValueError("a GPU's `status` is missing or unknown")
    driver = None
    if row.get("driver") is not None:
        major, _, minor = _field(row, "driver", str).partition(".")
        driver = int(major), int(minor)
    return Reach(row["status"], int(_number(row, "missing")), driver)


def _field(record: object, name: str, kind: type[T]) -> T:
    value = record.get(name) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"`{name}` is missing, or of the wrong type")
    return value


def _number(record: object, name: str) -> float:
    value = record.get(name) if isinstance(record, dict) else None
    if not isinstance(value, int | float) or not 0 <= value < _LARGEST_FIGURE:
        raise ValueError(f"`{name}` is missing, or not a number")
    return value
