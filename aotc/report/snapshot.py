"""The part of a report that `diff` compares. Binaries and saved JSON reach it by the same path."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from aotc.documents import Format
from aotc.manifest import Value
from aotc.report.coverage import cohorts, combined
from aotc.report.gpus import FUTURE, Gpu, Version, dotted, gpu_with
from aotc.report.inspection import read_report
from aotc.report.model import SCHEMA, FunctionRow, ImageRow, InterfaceRow, Status
from aotc.report.sources import open_file
from aotc.runtime.spec import variant_name
from aotc.wording import printable, shown

Figures = dict[str, float]  # by name; unknown figures are left out
ParamOrder = Mapping[str, Sequence[str]]  # by kernel

_Count = Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]
_Target = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]+_[0-9]{1,10}[af]?\Z")]
_Dotted = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,10}\.[0-9]{1,10}\Z")]


class _Occupancy(msgspec.Struct):
    percent: Annotated[float, msgspec.Meta(ge=0, le=100)]


class _Function(msgspec.Struct):
    kernel: str
    variant: dict[str, Value]
    symbol: str
    target: _Target
    image: int
    driver: _Dotted
    # PTX has none of the rest.
    registers: _Count | None = None
    shared: _Count | None = None
    dynamic_shared: _Count | None = None
    stack: _Count | None = None
    spills: _Count | None = None
    size: _Count | None = None
    occupancy: _Occupancy | None = None
    block_source: str | None = None


class _Image(msgspec.Struct):
    target: _Target
    kind: str
    number: int
    fatbin: int
    relocatable: bool


class _Coverage(msgspec.Struct):
    gpu: Annotated[str, msgspec.Meta(pattern=rf"^(sm_[0-9]{{1,10}}|{FUTURE.target})\Z")]


class _Report(msgspec.Struct):
    """The fields of `aotc inspect --json` that a diff reads."""

    functions: list[_Function]
    images: list[_Image]
    coverage: list[_Coverage]
    size: _Count
    gpu: str | None = None
    driver: _Dotted | None = None
    selection: dict[str, object] = {}
    interfaces: list[InterfaceRow] = []  # the first two releases have none

    def __post_init__(self) -> None:
        if {row.image for row in self.functions} - {image.number for image in self.images}:
            raise ValueError("a function's `image` is not among the images")
        if not all(row.variants for row in self.interfaces):
            raise ValueError("an interface has no `variants`")


_FORMAT = Format(_Report, SCHEMA, "a report", "Save one with `aotc inspect --json`.")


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
    size: int
    names: dict[str, tuple[str, str]]  # the kernel and the symbol of each
    figures: dict[tuple[str, str], Figures]  # by name and target
    block_sources: dict[tuple[str, str], object]
    gpus: Sequence[Gpu]  # the GPUs that the report lists; empty if it has no coverage
    rows: Sequence[FunctionRow]
    images: Sequence[ImageRow]
    machine: tuple[object, Version | None]  # the report's --gpu and --driver
    selection: Mapping[str, object]
    params: ParamOrder
    interfaces: Sequence[InterfaceRow]

    def reach(self, gpus: Sequence[Gpu]) -> list[Reach]:
        groups = cohorts(self.rows, self.images, gpus, self.machine[1])

        def kernels(gpu: int, status: Status) -> frozenset[str]:
            return frozenset(n for g in groups if g.coverage[gpu].status == status for n in g.names)

        return [
            Reach(
                total.status, total.missing, total.driver, kernels(i, "native"), kernels(i, "jit")
            )
            for i, total in enumerate(combined(groups))
        ] or [Reach()] * len(gpus)


def take_snapshot(path: Path, order: ParamOrder | None = None) -> Snapshot:
    """Read one side of a diff. `order` is the other side's param order, so variant names match."""
    place = printable(shown(path))
    saved = _saved(path) if path.is_file() else None
    if saved is None:
        report = _FORMAT.convert(read_report(path).to_json(), place)
    else:
        report = _FORMAT.parse(saved, place)
    return _snapshot(report, place, order or {})


def _saved(path: Path) -> bytes | None:
    with open_file(path) as file:
        head = file.read(64)
        # PowerShell saves UTF-16, with a byte order mark.
        is_json = head.lstrip(b"\xff\xfe\xef\xbb\xbf\0 \t\r\n").startswith(b"{")
        return head + file.read() if is_json or path.suffix == ".json" else None


def _snapshot(report: _Report, place: str, order: ParamOrder) -> Snapshot:
    names = {}
    block_sources: dict[tuple[str, str], object] = {}
    figures: dict[tuple[str, str], Figures] = {}
    unlinked = {image.number for image in report.images if image.relocatable}
    for row in report.functions:
        row.variant = _in_order(row.variant, order.get(row.kernel, ()))
        name = variant_name(row.kernel, row.variant)
        names[name] = row.kernel, row.symbol
        block_sources[name, row.target] = row.block_source
        # A library may hold many copies of a kernel. Keep the worst value of each figure.
        worst = figures.setdefault((name, row.target), {})
        for figure, value in _figures(row).items():
            worse = min if figure == "occupancy" else max
            if figure != "stack" or row.image not in unlinked:
                worst[figure] = worse(worst.get(figure, value), value)
    for interface in report.interfaces:
        first = order.get(interface.kernel, ())
        interface.variants = [_in_order(params, first) for params in interface.variants]
        for params in interface.variants:  # one that has only the cpu target has no row
            names.setdefault(variant_name(interface.kernel, params), (interface.kernel, ""))
    has_coverage = "targets" not in report.selection
    return Snapshot(
        place=place,
        size=report.size,
        names=names,
        figures=figures,
        block_sources=block_sources,
        gpus=[_gpu(row.gpu) for row in report.coverage] if has_coverage else [],
        rows=list(map(_row, report.functions)),
        images=list(map(_image, report.images)),
        machine=(report.gpu, _version(report.driver) if report.driver else None),
        selection=report.selection,
        params={row.kernel: list(row.variant) for row in report.functions},
        interfaces=report.interfaces,
    )


def _in_order(params: Mapping[str, Value], first: Sequence[str]) -> dict[str, Value]:
    return {name: params[name] for name in (*first, *params) if name in params}


def _figures(row: _Function) -> Figures:
    if row.registers is None:
        return {}
    figures = {
        "registers": row.registers,
        "shared": row.shared,
        "dynamic_shared": row.dynamic_shared,
        "spills": row.spills,
        "size": row.size,
        "stack": math.inf if row.stack is None else row.stack,
        "occupancy": row.occupancy.percent if row.occupancy else None,
    }
    return {name: value for name, value in figures.items() if value is not None}


# `_row` and `_image` fill in only the fields that coverage depends on.
def _row(row: _Function) -> FunctionRow:
    return FunctionRow(
        kernel=row.kernel,
        variant=row.variant,
        symbol=row.symbol,
        file="",
        target=row.target,
        shared=int(_figures(row).get("shared", 0)),
        dynamic_shared=row.dynamic_shared or 0,
        image=row.image,
        driver=_version(row.driver),
    )


def _image(image: _Image) -> ImageRow:
    fields = msgspec.structs.asdict(image)
    return ImageRow(file="", size=0, unpacked_size=0, compression="", **fields)


def _gpu(target: str) -> Gpu:
    return FUTURE if target == FUTURE.target else gpu_with(int(target.removeprefix("sm_")))


def _version(text: str) -> Version:
    major, _, minor = text.partition(".")
    return int(major), int(minor)
