"""A package's kernels and images. Every figure but the spills is read from the fatbins."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from aotc.binary import ptx
from aotc.binary.cubin import read_cubin
from aotc.binary.errors import FormatError
from aotc.binary.fatbin import Image, read_images
from aotc.errors import InputError
from aotc.manifest.model import Value
from aotc.report.record import VariantRecord, read_record
from aotc.wording import shown

SCHEMA = 1

_REBUILD = "Rebuild the package."


@dataclass(frozen=True)
class FunctionRow:
    """One variant on one target. PTX has no resources until a driver compiles it."""

    kernel: str
    variant: Mapping[str, Value]
    symbol: str
    file: str
    target: str
    registers: int | None = None
    shared: int | None = None
    stack: int | None = None
    spills: int | None = None  # bytes stored plus bytes loaded
    size: int | None = None  # of its machine code


@dataclass(frozen=True)
class ImageRow:
    file: str
    target: str
    kind: str
    size: int  # in the file
    unpacked_size: int
    compression: str


@dataclass(frozen=True)
class Report:
    name: str
    compiler: str
    partial: bool
    functions: Sequence[FunctionRow]
    images: Sequence[ImageRow]

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}


def inspect_package(package: Path) -> Report:
    record = read_record(package)
    by_file: dict[str, list[VariantRecord]] = {}
    for variant in record.variants:
        by_file.setdefault(variant.file, []).append(variant)
    functions: dict[str, list[FunctionRow]] = {variant.name: [] for variant in record.variants}
    images = []
    for file, variants in by_file.items():
        try:
            for image in read_images(_verified(package / file, record.sha256.get(file))):
                images.append(
                    ImageRow(
                        file, image.target, image.kind, image.size, image.unpacked_size, image.codec
                    )
                )
                held = [variant for variant in variants if image.target in variant.targets]
                for variant, row in zip(held, _rows(image, held), strict=True):
                    functions[variant.name].append(row)
        except FormatError as error:
            raise InputError(shown(package / file), str(error), _REBUILD) from None
    rows = [row for own in functions.values() for row in own]
    return Report(record.name, record.compiler, record.partial, rows, images)


def _verified(path: Path, sha256: str | None) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(shown(path), f"cannot be read: {error.strerror}", _REBUILD) from None
    if hashlib.sha256(data).hexdigest() != sha256:
        raise InputError(shown(path), "is damaged: its SHA-256 hash is wrong", _REBUILD)
    return data


def _rows(image: Image, variants: Sequence[VariantRecord]) -> list[FunctionRow]:
    data = image.unpack()
    functions = read_cubin(data).functions if image.kind == "cubin" else {}
    symbols = functions or set(ptx.entries(data.decode(errors="replace")))
    rows = []
    for variant in variants:
        if variant.symbol not in symbols:
            raise FormatError(image.offset, f"the {image.target} image has no {variant.symbol}")
        row = FunctionRow(
            variant.kernel, variant.params, variant.symbol, variant.file, image.target
        )
        if function := functions.get(variant.symbol):
            recorded = variant.resources.get(image.target)
            row = replace(
                row,
                registers=function.registers,
                shared=function.shared,
                stack=function.stack,
                spills=recorded.spill_stores + recorded.spill_loads if recorded else None,
                size=function.code_size,
            )
        rows.append(row)
    return rows
