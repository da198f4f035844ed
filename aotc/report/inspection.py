"""Reading images into a report's rows. Spills and launch shapes come from the build record."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aotc.binary import containers, ptx
from aotc.binary.cubin import Function, read_cubin
from aotc.binary.fatbin import Image
from aotc.binary.mangling import demangle
from aotc.errors import InputError
from aotc.manifest.targets import in_order
from aotc.report.gpus import Version
from aotc.report.model import BlockSource, FunctionRow, ImageRow, InterfaceRow, Report
from aotc.report.selection import Query, select
from aotc.report.sources import Part, open_source
from aotc.runtime.targets import oldest_driver, toolkit_of_ptx
from aotc.wording import printable, shown

if TYPE_CHECKING:
    from aotc.report.record import Record, VariantRecord


ASSUMED_BLOCK = 256

_WORTH_SHARING = 1 << 24  # bytes; a smaller file is read without worker processes
_NO_PARAMS: Mapping[str, str] = {}


class _Contents(NamedTuple):
    footprints: Mapping[str, int]  # the unpacked bytes of each kernel
    functions: Mapping[str, Function]  # none, for PTX
    toolkit: Version
    relocatable: bool = False


class Site(NamedTuple):
    """The file, target and image that hold one copy of a kernel."""

    file: str
    target: str
    image: int = 0
    stored_size: int = 0
    driver: Version = (0, 0)


def read_report(path: Path, query: Query | None = None, jobs: int = 1) -> Report:
    """`path` is a binary, or a package's folder."""
    reader = _Reader(jobs)
    with open_source(path) as source:
        for part in source.parts:
            reader.add(part)
    on_cpu = [v.name for record in source.records for v in record.variants if v.library]
    if not reader.images and not on_cpu:
        cause = f"at offset {source.size:#x}, the file ends, and no CUDA code was in it"
        raise InputError(printable(shown(path)), cause, "Pass a file that holds device code.")
    variants = [variant.name for record in source.records for variant in record.variants]
    whole = Report(
        name=source.name,
        compiler=", ".join(sorted({record.compiler for record in source.records})),
        partial=any(record.partial for record in source.records),
        functions=_by_kernel(reader.functions, variants),
        images=reader.images,
        size=source.size,
        on_cpu=on_cpu,
        linker_driver=max(reader.linkers, default=None),
        interfaces=[row for record in source.records for row in _interfaces(record, path)],
    )
    return select(whole, query or Query())


def _interfaces(record: Record, path: Path) -> list[InterfaceRow]:
    from aotc.report.terms import interface_rows

    try:
        return interface_rows(record)
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = printable(f"its build record has a damaged interface: {error!r}")
        raise InputError(printable(shown(path)), cause, "Rebuild the package.") from None


def function_row(
    name: str, symbol: str, site: Site, function: Function | None, variant: VariantRecord | None
) -> FunctionRow:
    """`function` is None for PTX, and `variant` for what aotc did not build."""
    params = variant.params if variant else _NO_PARAMS
    recorded = variant.resources.get(site.target) if variant else None
    block, block_source = _block(function, variant) if function else (None, None)
    dynamic_shared = variant.dynamic_shared if variant else None
    if recorded and recorded.dynamic_shared is not None:
        dynamic_shared = recorded.dynamic_shared
    return FunctionRow(
        kernel=name,
        variant=params,
        symbol=symbol,
        file=site.file,
        target=site.target,
        registers=function.registers if function else None,
        shared=function.shared if function else None,
        stack=function.stack if function else None,
        spills=recorded.spill_stores + recorded.spill_loads if recorded else None,
        size=function.code_size if function else None,
        dynamic_shared=dynamic_shared,
        barriers=function.barriers if function else None,
        max_threads=function.max_threads if function else None,
        is_block_fixed=bool(function and function.required_block),
        block=block,
        block_source=block_source,
        image=site.image,
        stored_size=site.stored_size,
        driver=site.driver,
    )


def _block(function: Function, variant: VariantRecord | None) -> tuple[int, BlockSource]:
    if variant and variant.block:
        return variant.block, "manifest"
    declared = function.declared_block
    return (declared, "kernel") if declared else (ASSUMED_BLOCK, "assumed")


class _Reader:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self.functions: list[FunctionRow] = []
        self.images: list[ImageRow] = []
        self.linkers: set[Version] = set()  # the CUDA versions of code that is linked at run time
        # Every target repeats a kernel's long names, so its rows share one copy of each.
        self._names = functools.cache(lambda symbol: (symbol, demangle(symbol)))
        self._driver = functools.cache(oldest_driver)

    def add(self, part: Part) -> None:
        fatbins: dict[int, int] = {}
        is_shared = self._jobs > 1 and len(part.data) > _WORTH_SHARING and sys.platform == "linux"
        found = _read_in_workers(part, self._jobs) if is_shared else _read_here(part)
        for number, (file, image, contents) in enumerate(found, len(self.images) + 1):
            row = ImageRow(
                file=file,
                target=image.target,
                kind=image.kind,
                size=part.share(image.size),
                unpacked_size=image.unpacked_size,
                compression=image.codec,
                number=number,
                fatbin=fatbins.setdefault(image.container, number),
                relocatable=contents.relocatable,
            )
            self.images.append(row)
            self.functions += self._rows(part, row, contents)

    def _rows(self, part: Part, image: ImageRow, contents: _Contents) -> Iterator[FunctionRow]:
        # Variants may share one function, and a package does not export every function.
        owners: dict[str, list[VariantRecord | None]] = {}
        for recorded in part.variants or ():
            if image.target in recorded.targets:
                owners.setdefault(recorded.symbol, []).append(recorded)
        whole = max(1, image.unpacked_size, sum(contents.footprints.values()))
        is_zstd = image.compression == "zstd"
        if any(variant.relocatable or contents.relocatable for variant in part.variants or ()):
            self.linkers.add(contents.toolkit)
        for symbol, footprint in contents.footprints.items():
            function = contents.functions.get(symbol)
            if function and contents.relocatable:  # an unlinked cubin reports a stack of 0
                function = replace(function, stack=None)
            parameter_bytes = function.parameter_bytes if function else 0
            driver = self._driver(image.target, contents.toolkit, is_zstd, parameter_bytes)
            if contents.relocatable and part.variants:  # the driver cannot link newer code
                driver = max(driver, contents.toolkit)
            symbol, name = self._names(symbol)
            variants = [None] if part.variants is None else owners.pop(symbol, [])
            for variant in variants:
                stored_size = image.size * footprint // whole // len(variants)
                site = Site(image.file, image.target, image.number, stored_size, driver)
                yield function_row(
                    variant.kernel if variant else name, symbol, site, function, variant
                )
        for symbol in owners:
            cause = printable(f"its {image.target} image has no {symbol}")
            raise InputError(part.place, cause, "Rebuild the package.")


def _read_here(part: Part) -> Iterator[tuple[str, Image, _Contents]]:
    return ((file, image, _contents(part, image)) for file, image in part.images())


def _read_in_workers(part: Part, workers: int) -> Iterator[tuple[str, Image, _Contents]]:
    from aotc.report.parallel import mapped

    images = list(part.images())

    def read(index: int) -> _Contents:
        image = images[index][1]
        contents = _contents(part, image)
        containers.release(part.data, image)
        return contents

    for (file, image), contents in zip(images, mapped(read, len(images), workers), strict=True):
        yield file, image, contents


def _contents(part: Part, image: Image) -> _Contents:
    if not image.is_readable:
        return _Contents({}, {}, (0, 0))
    with part.locating_errors():
        data = image.view()
    with part.locating_errors(image):
        if image.kind == "cubin":
            cubin = read_cubin(data)
            return _Contents(cubin.footprints, cubin.functions, cubin.toolkit, cubin.relocatable)
        text = ptx.read_ptx(data)
    footprints = {symbol: span.stop - span.start for symbol, span in text.kernels.items()}
    return _Contents(footprints, {}, toolkit_of_ptx(text.version))


def _by_kernel(rows: Sequence[FunctionRow], variants: Sequence[str]) -> list[FunctionRow]:
    """Sort rows by variant in manifest order, or else by name, and then by target."""
    by_name: dict[str, list[FunctionRow]] = {}
    for row in rows:
        by_name.setdefault(row.name, []).append(row)
    ranks = {target: rank for rank, target in enumerate(in_order(row.target for row in rows))}
    return [
        row
        for name in dict.fromkeys([*variants, *sorted(by_name)])
        for row in sorted(by_name.get(name, ()), key=lambda row: ranks[row.target])
    ]
