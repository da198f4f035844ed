"""How NVRTC is called on a unit. The working directory must be the manifest's folder.

`assert` puts paths into the code as they are spelled, and line info makes them absolute. NVRTC has
no flag to remap them, so on Linux they are spelled through /proc, which reads the same anywhere.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

from aotc.toolchain import probe
from aotc.toolchain.flags import flags_for, split_defines
from aotc.toolchain.inputs import toolkit_name
from aotc.toolchain.installation import find_toolkit
from aotc.toolchain.job import Unit
from aotc.toolchain.nvrtc import Output, compile_program

DEFINES = "__aotc_defines.h"

_HERE = "/proc/self/cwd/"
_FIRST_DESCRIPTOR = 200
_RELATIVE_LINE_DIRECTIVE = re.compile(r'^(#line \d+ ")(?!/)', re.MULTILINE)


def invoke(unit: Unit, target: str, *extra: str, names: Sequence[str] | None = None) -> Output:
    """By default, the lowered names are each entry's symbol and then each entry's prototype."""
    (options, defines), source, text = split_defines(unit.options), unit.source, unit.text
    headers = {probe.HEADER: probe.header_text(), DEFINES: defines}
    if options.lineinfo and not options.debug and os.path.isdir(_HERE):
        folders = tuple(os.path.join(_HERE, folder) for folder in options.include_dirs)
        options, source = replace(options, include_dirs=folders), os.path.join(_HERE, source)
        text = _RELATIVE_LINE_DIRECTIVE.sub(rf"\1{_HERE}", text)
    flags = [
        f"--gpu-architecture={target}",
        *(f"--pre-include={header}" for header in headers),
        "--ptxas-options=--verbose",  # the only source of spill counts
        "--frandom-seed=aotc",  # or names in unnamed namespaces hold the time
        "--no-cache",  # the driver's cache would start CUDA, and a hit there has no ptxas log
        "--device-int128",
        "-Xcudafe=-H",  # lists each header that is read, on standard error
        *flags_for(options),
        *extra,
        *(f"--include-path={folder}" for folder in _toolkit_folders()),
    ]
    if names is None:
        names = [*unit.entries, *map(probe.expression_for, unit.entries)]
    with _captured_stderr() as captured:
        output = compile_program(source, text, flags, names, headers)
        captured.seek(0)
        listing = os.fsdecode(captured.read())
    return replace(output, log=portable(output.log), headers=portable(listing))


def portable(text: str) -> str:
    """With each path in it as `inputs` names it."""
    folders = sorted(enumerate(_toolkit_folders()), key=lambda pair: -len(pair[1]))
    for index, folder in folders:
        text = text.replace(f"{folder}/", f"{toolkit_name(index)}/")
    return text.replace(_HERE, "")


@functools.cache
def _toolkit_folders() -> tuple[str, ...]:
    """As the compiler is told them."""
    folders = find_toolkit().include_dirs
    if not os.path.isdir(_HERE):
        return folders
    import fcntl

    spelled = []
    for folder in folders:
        opened = os.open(folder, os.O_RDONLY)
        spelled.append(f"/proc/self/fd/{fcntl.fcntl(opened, fcntl.F_DUPFD, _FIRST_DESCRIPTOR)}")
        os.close(opened)
    return tuple(spelled)


@contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    with _scratch_file() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(original, 2)
            os.close(original)


def _scratch_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(
        os, "memfd_create"
    ):  # which a full disk cannot cut short
        return open(os.memfd_create("stderr"), "w+b")
    return tempfile.TemporaryFile()
