"""Compiling with rewritten copies of the user's headers, which the compiler reads from disk.

A header needs rewriting if the compiler misreads its encoding, or if it tests a macro that only
nvcc defines. The compile is then repeated in a mirror: a temporary tree of symlinks to the real
files, with a rewritten copy in place of each such header. All paths stay the same, so the code is
what editing the originals would give. On Windows, NVRTC is made to open the copies instead.

NVRTC's in-memory headers cannot do this. They are matched by an include's spelling, so one would
replace every file of that name; and nvcc has none.
"""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from aotc.errors import InputError
from aotc.manifest.files import as_text, decode, encode
from aotc.toolchain.deps.inputs import is_toolkits, with_real_paths
from aotc.toolchain.deps.path_map import PathMap
from aotc.toolchain.headers import nvcc_macros
from aotc.toolchain.job import CompileFailure, Diagnostic, Output, Unit
from aotc.toolchain.platforms import IS_WINDOWS

_REMEDY = "Save it as UTF-8 without a byte order mark, and with LF or CRLF line ends."


@dataclass(frozen=True)
class _Copy:
    data: bytes
    if_unread: Diagnostic  # the error if the compiler cannot be made to read it


def with_changed_headers(
    unit: Unit, compile: Callable[[PathMap], Output], known: str = ""
) -> Output:
    """Compile, and repeat in a mirror until no header that was read needs rewriting.

    Paths in the output are input names (deps/inputs.py). `known` lists the headers of an earlier
    compile, which saves the run that would discover them.
    """
    copies = dict(_copies(unit, _names(known)))
    while True:
        with _place_for(copies) as paths:
            output = compile(paths)
        for name in _names(output.headers):
            # An absolute #include bypasses the mirror.
            if name in copies and os.path.isabs(name) and not IS_WINDOWS:
                raise CompileFailure(copies[name].if_unread)
        log, headers = map(paths.portable, (output.log, output.headers))
        # A rewritten header may include headers that the last run did not reach.
        found = dict(_copies(unit, (name for name in _names(headers) if name not in copies)))
        if not found:
            log = nvcc_macros.as_written(log)
            output = replace(output, log=log, headers=headers, portable=paths.portable)
            texts = (copy.data.decode("latin-1") for copy in copies.values())
            if any(map(nvcc_macros.uses_host_macros, texts)):
                return replace(output, uses_host_macros=True)
            return output
        copies |= found


def _names(listing: str) -> Iterable[str]:
    return dict.fromkeys(line.lstrip(" ") for line in listing.splitlines())


def _copies(unit: Unit, names: Iterable[str]) -> Iterator[tuple[str, _Copy]]:
    if IS_WINDOWS and unit.options.compiler == "nvcc":  # MSVC reads such files as they are
        return
    for name in names:
        if is_toolkits(name) or not os.path.isfile(with_real_paths(name)):
            continue
        with contextlib.suppress(OSError):  # the compiler has already reported it
            if copy := _copy(unit, name, Path(with_real_paths(name)).read_bytes()):
                yield name, copy


def _copy(unit: Unit, name: str, data: bytes) -> _Copy | None:
    fault = None
    try:
        as_saved = encode(as_text(data, name)) == data.replace(b"\r\n", b"\n")
        # UTF-16 without a byte order mark starts with a NUL, for which `decode` has a clear error.
        if not as_saved or b"\0" in data[:2]:
            data = encode(decode(data, name))
    except InputError as error:
        raise CompileFailure(Diagnostic("error", error.cause, name, remedy=_REMEDY)) from None
    if not as_saved:
        cause = (
            "has a byte order mark, is UTF-16 or ends lines with CR, which the compiler misreads"
        )
        fault = Diagnostic("error", cause, name, remedy=_REMEDY)
    if unit.options.compiler == "nvrtc" and nvcc_macros.may_need_renaming(name, data):
        text = data.decode(errors="surrogateescape").replace("\r\n", "\n")
        if line := nvcc_macros.line_of_first_use(text):
            data = encode(nvcc_macros.renamed(text))
            cause = (
                "this macro is nvcc's, and NVRTC cannot be given it in a header that is included "
                "by an absolute path, or on a system without symbolic links"
            )
            remedy = (
                "Include it by way of `include_dirs`, test __CUDACC_RTC__ there too, "
                'or set compiler = "nvcc".'
            )
            fault = fault or Diagnostic("error", cause, name, line, remedy=remedy)
    return _Copy(data, fault) if fault else None


@contextlib.contextmanager
def _place_for(copies: dict[str, _Copy]) -> Iterator[PathMap]:
    with contextlib.ExitStack() as stack:
        top = stack.enter_context(tempfile.TemporaryDirectory()) if copies else ""
        if sys.platform == "win32" and top:
            from aotc.toolchain.nvidia.windows_files import redirected

            files = {with_real_paths(name): f"{top}/{n}.h" for n, name in enumerate(copies)}
            for name, copy in copies.items():
                Path(files[with_real_paths(name)]).write_bytes(copy.data)
            stack.enter_context(redirected(files))
        elif top:
            stack.enter_context(contextlib.chdir(_mirror(Path(top), copies)))
        yield stack.enter_context(PathMap(top))


def _mirror(top: Path, copies: dict[str, _Copy]) -> Path:
    """Build the mirror under `top`, and return the working directory's path inside it."""
    for name, copy in copies.items():
        try:
            real = Path.cwd()
            for part in Path(with_real_paths(name)).parts:
                entry, real = real / part, (real / part).resolve()
                if entry.is_symlink():  # redirect the symlink into the mirror
                    _vacated(top, entry).symlink_to(_reflected(top, real))
                if real.is_dir():  # as a symlink, a following `..` would leave the mirror
                    _folder_of_links(top, real)
            _vacated(top, real).write_bytes(copy.data)
        except OSError:  # for example, the system allows no symlinks
            raise CompileFailure(copy.if_unread) from None
    return _folder_of_links(top, Path.cwd())


def _reflected(top: Path, real: Path) -> Path:
    return top.joinpath(*real.parts[1:])


def _vacated(top: Path, real: Path) -> Path:
    """The mirror's path for `real`, cleared so that a write cannot reach the real file."""
    place = _folder_of_links(top, real.parent) / real.name
    place.unlink(missing_ok=True)
    return place


def _folder_of_links(top: Path, real: Path) -> Path:
    place = _reflected(top, real)
    if real.parent != real:
        _folder_of_links(top, real.parent)
    if place.is_symlink():
        place.unlink()
    place.mkdir(exist_ok=True)
    # A folder such as /home may be searchable but not readable.
    if not os.listdir(place) and os.access(real, os.R_OK):
        for name in os.listdir(real):
            (place / name).symlink_to(real / name)
    return place
