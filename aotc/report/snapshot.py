"""The part of a report that `diff` compares. Binaries and saved JSON reach it by the same path."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from aotc.errors import InputError
from aotc.report.coverage import cohorts, combined
from aotc.report.gpus import FUTURE, Gpu, Version, dotted, gpu_with
from aotc.report.inspection import read_report
from aotc.report.model import SCHEMA, FunctionRow, ImageRow, Status
from aotc.report.sources import open_file
from aotc.runtime.spec import variant_name
from aotc.wording import printable, shown

T = TypeVar("T")

Figures = dict[str, float]  # by name; unknown figures are left out
ParamOrder = Mapping[str, Sequence[str]]  # by kernel

_SAVE = "Save one with `aotc inspect --json`."
_LARGEST_FIGURE = 1 << 64


class Reach(NamedTuple):
    """What one GPU runs."""

    status: Status = "none"
    missing: int = 0
    driver: Version | None = None
    native: frozenset[str] = frozenset()
    jit: frozenset[str] = frozenset()

    def to_json(self) -> dict[str, Any]:
        driver = self.driver and dotted(self.driver)
        return {"status": self.status, "missing": self.missing, "driver": driver}


@dataclass(frozen=True)
class Snapshot:
    place: str
    size: int | None
    names: dict[str, tuple[str, str]]  # the kernel and the symbol of each
    figures: dict[tuple[str, str], Figures]  # by name and target
    block_sources: dict[tuple[str, str], object]
    gpus: Sequence[Gpu]  # the GPUs that the report lists; empty if it has no coverage
    rows: Sequence[FunctionRow]
    images: Sequence[ImageRow]
    machine: tuple[object, Version | None]  # the report's --gpu and --driver
    selection: Mapping[str, object]
    params: ParamOrder

    def reach(self, gpus: Sequence[Gpu]) -> list[Reach]:
        groups = cohorts(self.rows, self.images, gpus, self.machine[1])

        def kernels(at: int, status: Status) -> frozenset[str]:
            return frozenset(n for g in groups if g.coverage[at].status == status for n in g.names)

        return [
            Reach(
                total.status, total.missing, total.driver, kernels(at, "native"), kernels(at, "jit")
            )
            for at, total in enumerate(combined(groups))
        ] or [Reach()] * len(gpus)


def take_snapshot(path: Path, order: ParamOrder | None = None) -> Snapshot:
    """Read one side of a diff. `order` is the other side's param order, so variant names match."""
    place = printable(shown(path))
    saved = _saved(path) if path.is_file() else None
    if saved is None:
        return _snapshot(read_report(path).to_json(), place, order or {})
    try:
        document = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise InputError(place, f"is not JSON: {error}", _SAVE) from None
    try:
        if _field(document, "schema", int) > SCHEMA:
            raise InputError(place, "was saved by a newer aotc", "Upgrade aotc.")
        return _snapshot(document, place, order or {})
    except ValueError as error:
        raise InputError(place, printable(f"is not a report: {error}"), _SAVE) from None


def _saved(path: Path) -> bytes | None:
    with open_file(path) as file:
        head = file.read(64)
        # PowerShell saves UTF-16, with a byte order mark.
        is_json = head.lstrip(b"\xff\xfe\xef\xbb\xbf\0 \t\r\n").startswith(b"{")
        return head + file.read() if is_json or path.suffix == ".json" else None


def _snapshot(document: Mapping[str, Any], place: str, order: ParamOrder) -> Snapshot:
    """Only `functions` must be there, since earlier releases saved no size and no coverage."""
    names, block_sources = {}, {}
    figures: dict[tuple[str, str], Figures] = {}
    every_image = _field(document, "images", list) if "images" in document else []
    records = (image for image in every_image if isinstance(image, dict))
    unlinked = [image.get("number") for image in records if image.get("relocatable")]
    for row in _field(document, "functions", list):
        kernel, target = _field(row, "kernel", str), _field(row, "target", str)
        variant = _field(row, "variant", dict)
        row["variant"] = {p: variant[p] for p in (*order.get(kernel, ()), *variant) if p in variant}
        name = variant_name(kernel, row["variant"])
        names[name] = kernel, _field(row, "symbol", str)
        block_sources[name, target] = row.get("block_source")
        # A library may hold many copies of a kernel. Keep the worst value of each figure.
        worst = figures.setdefault((name, target), {})
        for figure, value in _figures(row).items():
            worse = min if figure == "occupancy" else max
            if figure != "stack" or row.get("image") not in unlinked:
                worst[figure] = worse(worst.get(figure, value), value)
    selection = _field(document, "selection", dict) if "selection" in document else {}
    has_coverage = "coverage" in document and "targets" not in selection
    listed = _field(document, "coverage", list) if has_coverage else []
    images = list(map(_image, _field(document, "images", list))) if has_coverage else []
    rows = list(map(_row, document["functions"])) if has_coverage else []
    if {row.image for row in rows} - {image.number for image in images}:
        raise ValueError("a function's `image` is not among the images")
    return Snapshot(
        place=place,
        size=int(_number(document, "size")) if "size" in document else None,
        names=names,
        figures=figures,
        block_sources=block_sources,
        gpus=[_gpu(_field(row, "gpu", str)) for row in listed],
        rows=rows,
        images=images,
        machine=(document.get("gpu"), _version(document) if document.get("driver") else None),
        selection=selection,
        params={row["kernel"]: list(row["variant"]) for row in document["functions"]},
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


# `_row` and `_image` read only the fields that coverage depends on.
def _row(row: Mapping[str, Any]) -> FunctionRow:
    return FunctionRow(
        kernel=row["kernel"],
        variant=row["variant"],
        symbol=row["symbol"],
        file="",
        target=_target(row),
        shared=int(_figures(row).get("shared", 0)),
        dynamic_shared=int(_number(row, "dynamic_shared")) if row.get("dynamic_shared") else 0,
        image=_field(row, "image", int),
        driver=_version(row),
    )


def _image(image: Mapping[str, Any]) -> ImageRow:
    return ImageRow(
        file="",
        target=_target(image),
        kind=_field(image, "kind", str),
        size=0,
        unpacked_size=0,
        compression="",
        number=_field(image, "number", int),
        fatbin=_field(image, "fatbin", int),
        relocatable=_field(image, "relocatable", bool),
    )


def _gpu(target: str) -> Gpu:
    return FUTURE if target == FUTURE.target else gpu_with(int(target.removeprefix("sm_")))


def _target(record: Mapping[str, Any]) -> str:
    target = _field(record, "target", str)
    if not re.fullmatch(r"[a-z\d]+_\d{1,10}[af]?", target, re.ASCII):
        raise ValueError(f"{target!r} is not a target")
    return target


def _version(record: Mapping[str, Any]) -> Version:
    major, _, minor = _field(record, "driver", str).partition(".")
    return int(major), int(minor)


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
