"""One run of nvcc, made to look like one of NVRTC."""

from __future__ import annotations

import codecs
import os
import posixpath
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from aotc.manifest.files import encode
from aotc.toolchain.deps.inputs import NVCC, SYSTEM
from aotc.toolchain.deps.path_map import PathMap
from aotc.toolchain.flags import DEFINES, as_nvcc_argument, flags_for, split_defines
from aotc.toolchain.headers import neighbours, preludes
from aotc.toolchain.job import CompileFailure, Diagnostic, Output, Unit
from aotc.toolchain.nvidia.log import NAME_MAP, read_diagnostics
from aotc.toolchain.nvidia.nvcc_installation import MISSING, find_nvcc
from aotc.toolchain.platforms import NVCC_SIGNED_CHAR
from aotc.toolchain.reflect import probe, setups
from aotc.toolchain.reflect.preprocessed import EXPANDS_A_NAME, expansion_of

_OUTPUTS = {"sm": "cubin", "compute": "ptx", "lto": "ltoir", "host": "shared"}
_NAME_VARIABLE = "__aotc_name_"
_PROBE = "template <class __aotc_T> __global__ void __aotc_probe() {}"
_SPACES = ("host", "device", "global")
_ENTER_OR_LEAVE = re.compile(rb'^# \d+ "(.*)" ([12])\b', re.MULTILINE)


def identity_input(unit: Unit) -> str:
    """The name of the input that tracks this unit's nvcc and host compiler."""
    named = [flag for flag in unit.options.flags if flag.startswith("--compiler-bindir=")]
    return NVCC + "".join(named[-1:]).partition("=")[2]


def run_nvcc(
    unit: Unit, target: str, flags: Sequence[str], names: Sequence[str], paths: PathMap
) -> Output:
    nvcc, kind = find_nvcc(), _OUTPUTS[target.partition("_")[0]]
    if nvcc is None:
        raise CompileFailure(Diagnostic("error", "there is no nvcc", remedy=MISSING))
    options, defines = split_defines(unit.options)
    # nvcc passes its arguments through a shell, so keep the user's file names out of them.
    options = replace(options, include_dirs=tuple(map(paths.spell, options.include_dirs)))
    defines += neighbours.pre_includes(options, paths)  # after the defines, which they must see
    user_flags = [flag for flag in flags_for(options) if not flag.startswith("--pre-include=")]
    stem = re.sub(r"\W", "_", unit.source, flags=re.ASCII)[-100:]
    if unit.is_twin:
        text = _twins_text(unit, names)
        user_flags.append("--define-macro=__CUDA_RUNTIME_H__")  # its text has that header already
    else:
        placed = neighbours.with_full_paths(unit.text, posixpath.dirname(unit.source), paths)
        text = preludes.includes(unit, paths)
        if unit.setups:
            text += f"#include <{setups.LIBRARY_HEADER if kind == 'shared' else setups.HEADER}>\n"
        text += _text(replace(unit, text=placed), defines, names, kind)
    with tempfile.TemporaryDirectory() as scratch:

        def produced(suffix: str) -> bytes:
            path = Path(scratch, f"{stem}.{suffix}")
            return path.read_bytes() if path.exists() else b""

        Path(scratch, f"{stem}.cu").write_bytes(encode(text))
        folder = paths.spell(scratch)
        result = subprocess.run(
            [
                *(
                    nvcc,
                    f"--{kind}",
                    f"{folder}/{stem}.cu",
                    f"--output-file={folder}/{stem}.{kind}",
                ),
                *("--keep", f"--keep-dir={folder}"),  # for the PTX and the preprocessed source
                *(f"--compiler-options={flag}" for flag in neighbours.search_flags(unit, paths)),
                f"-Xcicc=--orig_src_path_name=/{stem}.cu",  # static symbols hash this path
                *("--expt-relaxed-constexpr", "--extended-lambda"),  # as under NVRTC
                *NVCC_SIGNED_CHAR,
                *map(as_nvcc_argument, user_flags),
                f"--include-path={paths.spell(preludes.INCLUDE)}",
                *flags,
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=paths.descriptors,
        )
        ptx = produced("ptx").decode(errors="surrogateescape")
        log = _with_system_names(result.stdout.decode(errors="replace"))
        log = log.replace(f"{folder}/{stem}.cu", unit.source)
        preprocessed = (
            b"" if unit.is_twin else produced("cpp4.ii" if kind == "shared" else "cpp1.ii")
        )
        # If the preprocessor failed, use the files that its errors name.
        headers = [*_headers(preprocessed)] or [d.file for d in read_diagnostics(log)]
        return Output(
            succeeded=not result.returncode,
            log=log,
            ptx=ptx,
            cubin=produced("shared" if kind == "shared" else "cubin"),
            lowered_names=_lowered_names(ptx),
            ir=produced("ltoir"),
            headers="\n".join([*headers, NAME_MAP]),
            preprocessed=preprocessed,
        )


def _text(unit: Unit, defines: str, names: Sequence[str], kind: str) -> str:
    """The source for nvcc, with line N of `NAME_MAP` taking the address of name N.

    Taking a kernel's address instantiates it. Only a `__device__` variable reveals the symbol, so
    the PTX pass uses those. Other passes use host variables, which stay out of the shipped code.
    """
    source = unit.source.replace('"', '\\"')
    lines = [f'#line 1 "{DEFINES}"', defines, f'#line 1 "{source}"', unit.text, ""]
    if unit.setups and kind != "shared":  # that source has them already
        lines += setups.declarations(unit)
    if kind == "ptx":
        lines = [probe.header_text(), _PROBE, *lines, *_addresses("__device__ ", names)]
    elif names:
        addresses = _addresses("", unit.entries)
        lines += [*addresses, EXPANDS_A_NAME, f'#line 1 "{NAME_MAP}"', *map(expansion_of, names)]
    return "\n".join(lines) + "\n"


def _twins_text(unit: Unit, names: Sequence[str]) -> str:
    spaces = [f"#define __{space}__ __attribute__(({space}))" for space in _SPACES]
    lines = [unit.text, *spaces, probe.header_text(), _PROBE, *_addresses("__device__ ", names)]
    return "\n".join(lines) + "\n"


def _addresses(space: str, names: Sequence[str]) -> Iterator[str]:
    yield f'#line 1 "{NAME_MAP}"'
    for index, name in enumerate(names):
        yield f"{space}void* {_NAME_VARIABLE}{index} = (void*)({name});"


def _lowered_names(ptx: str) -> tuple[str, ...]:
    """The symbols that the variables of `_text` point to."""
    if _NAME_VARIABLE not in ptx:
        return ()
    from aotc.ptx.parser import read_program  # only a worker needs the parser

    variables = read_program(ptx).modules[0].variables
    names: list[str] = []
    while (variable := variables.get(f"{_NAME_VARIABLE}{len(names)}")) and variable.relocations:
        names.append(variable.relocations[0].target.name)
    return tuple(names)


def _headers(preprocessed: bytes) -> Iterator[str]:
    depth = 0
    for escaped, move in _ENTER_OR_LEAVE.findall(preprocessed):
        name = os.fsdecode(codecs.escape_decode(escaped)[0])
        if move == b"1" and not name.startswith("<"):  # as in <built-in>
            yield " " * depth + _with_system_names(name)
        depth += 1 if move == b"1" else -1


def _with_system_names(text: str) -> str:
    return re.sub(r"(?m)(^|(?<= of ))(?=/(?!proc/self/))", SYSTEM, text)
