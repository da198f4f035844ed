"""Printing a report's images as PTX or SASS, and extracting them to files."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from aotc.binary import ptx
from aotc.binary.cubin import read_cubin
from aotc.binary.fatbin import Image
from aotc.errors import InputError
from aotc.report.model import FunctionRow, ImageRow, Report
from aotc.report.sources import Part, open_source
from aotc.runtime.saving import is_vacant, save
from aotc.toolchain.nvidia.wheels import find_program
from aotc.wording import inert, printable, shown

_NVDISASM_SECONDS = 600
_SIGNATURES = {
    "cubin": re.compile(rb"\A\x7fELF"),
    "fatbin": re.compile(rb"\A\x50\xed\x55\xba"),
    "ptx": re.compile(rb"(?m)^\s*\.version\s"),
}


def listing(path: Path, report: Report, kind: str, whole: bool) -> Iterator[str]:
    """The text of each `ptx` or `cubin` image: `whole`, or only the report's kernels."""
    holding = {function.image for function in report.functions}
    images = [image for image in report.images if whole or image.number in holding]
    if not any(image.kind == kind for image in images):
        targets = ", ".join(dict.fromkeys(image.target for image in images)) or "nothing"
        noun, other = ("PTX", "--sass") if kind == "ptx" else ("machine code", "--ptx")
        remedy = f"It has {targets}. Select other targets, or try {other}."
        raise InputError(shown(path), f"the selection has no {noun}", remedy)
    by_image: dict[int, list[FunctionRow]] = {}
    for function in report.functions:
        by_image.setdefault(function.image, []).append(function)
    for row, part, image in _selected(path, report):
        functions = by_image.get(row.number, [])
        if row.kind != kind or not (whole or functions):
            continue
        symbols = None if whole else list(dict.fromkeys(function.symbol for function in functions))
        heading = [f"{row.file}, image {row.number}, {row.target}"]
        heading += [] if whole else [function.name for function in functions]
        data = _unpacked(part, image)
        text = _ptx(data, symbols) if kind == "ptx" else _sass(data, symbols, part, row)
        yield "".join(f"// {printable(line)}\n" for line in heading)
        yield inert(text.replace("\r\n", "\n").strip("\n"))
        yield "\n\n"


def extract(path: Path, report: Report, folder: Path) -> list[Path]:
    written = []
    for row, part, image in _selected(path, report):
        data = _unpacked(part, image) if image.is_readable else image.as_fatbin()
        stem = re.sub(r"[^\w+-]+", "_", row.file.rpartition("/")[2], flags=re.ASCII).strip("_-")
        suffix = row.kind if image.is_readable else "fatbin"
        file = folder / f"{stem[:100] or 'image'}.{row.number}.{row.target}.{suffix}"
        try:
            if not is_vacant(file) and not _SIGNATURES[suffix].search(file.read_bytes()):
                cause = f"exists, and is not a {suffix} file"
                raise InputError(shown(file), cause, "Move it away, or pass another folder.")
            folder.mkdir(parents=True, exist_ok=True)
            save(file, data)
        except OSError as error:
            cause = f"cannot be written: {error.strerror}"
            remedy = "Free some space, or pass another folder."
            raise InputError(shown(file), cause, remedy) from None
        written.append(file)
    return written


def find_nvdisasm() -> str:
    """Find nvdisasm in NVDISASM_PATH, as cuobjdump does, or else in its wheel."""
    if folder := os.environ.get("NVDISASM_PATH"):
        if program := shutil.which("nvdisasm", path=folder):
            return program
        raise InputError("NVDISASM_PATH", f"{folder} has no nvdisasm", "Correct it, or unset it.")
    if program := find_program("nvidia-cuda-nvdisasm", "nvdisasm"):
        return program
    raise InputError("nvdisasm", "is not installed", "Run `pip install nvidia-cuda-nvdisasm`.")


def _selected(path: Path, report: Report) -> Iterator[tuple[ImageRow, Part, Image]]:
    wanted = {row.number: row for row in report.images}
    with open_source(path) as source:
        images = ((part, image) for part in source.parts for _, image in part.images())
        for number, (part, image) in enumerate(images, start=1):
            if number in wanted:
                yield wanted[number], part, image


def _unpacked(part: Part, image: Image) -> bytes:
    with part.locating_errors():
        data = image.unpack()
    return data.rstrip(b"\0") if image.kind == "ptx" else data


def _ptx(data: bytes, symbols: list[str] | None) -> str:
    if symbols is not None:
        kernels = ptx.read_ptx(data).kernels
        data = b"\n\n".join(data[kernels[symbol]] for symbol in symbols)
    return data.decode(errors="backslashreplace")


def _sass(data: bytes, symbols: list[str] | None, part: Part, row: ImageRow) -> str:
    command = [find_nvdisasm(), "--print-code"]
    if symbols is not None:
        indices = read_cubin(data).symbol_indices
        command += ["--cuda-function-index", ",".join(str(indices[name]) for name in symbols)]
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "image.cubin")
        cubin.write_bytes(data)
        try:
            done = subprocess.run([*command, cubin], capture_output=True, timeout=_NVDISASM_SECONDS)
            if done.returncode == 0:
                return done.stdout.decode(errors="backslashreplace")
            reason = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = str(error)
    raise InputError(
        part.place,
        f"nvdisasm failed on image {row.number}, for {row.target}: {printable(reason)}",
        "Select another --target, or set NVDISASM_PATH to the folder of one that knows this GPU.",
    )
