"""Headers that were saved in a form that misleads a compiler, which reads them by itself.

The compile is repeated in a mirror of the folders: links to all that they hold, but for a clean
copy of each such header. Every path reads as before, so the code is what clean files would give.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from aotc.errors import InputError
from aotc.manifest.files import decode, encode, misleads_a_compiler
from aotc.manifest.paths import is_in_package
from aotc.toolchain.inputs import is_toolkits, with_real_paths
from aotc.toolchain.job import Output, Refusal
from aotc.toolchain.log import Diagnostic

_REMEDY = "Save it as UTF-8 without a byte order mark, and with LF or CRLF line ends."


def with_clean_headers(compile: Callable[[], Output]) -> Output:
    output = compile()
    copies: dict[str, bytes] = {}
    # A header that could not be read hides those that it includes.
    while found := dict(_clean_copies(output.headers, copies)):
        copies |= found
        with tempfile.TemporaryDirectory() as top, contextlib.chdir(_mirror(Path(top), copies)):
            output = compile()
    return output


def _clean_copies(listing: str, known: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for name in dict.fromkeys(line.lstrip(" ") for line in listing.splitlines()):
        if name in known or is_toolkits(name) or not os.path.isfile(with_real_paths(name)):
            continue
        with contextlib.suppress(OSError):  # which the compiler will have told of
            data = Path(with_real_paths(name)).read_bytes()
            if misleads_a_compiler(data):
                yield name, _cleaned(name, data)


def _cleaned(name: str, data: bytes) -> bytes:
    if os.path.isabs(name) or is_in_package(name):
        raise _unreadable(name)
    try:
        return encode(decode(data, name))
    except InputError as error:
        raise Refusal(Diagnostic("error", error.cause, name, remedy=_REMEDY)) from None


def _unreadable(name: str) -> Refusal:
    message = "has a byte order mark, is UTF-16 or ends lines with CR, which the compiler misreads"
    return Refusal(Diagnostic("error", message, name, remedy=_REMEDY))


def _mirror(top: Path, copies: dict[str, bytes]) -> Path:
    """Returns the working directory's place in it."""
    cwd = Path.cwd()
    for name, data in copies.items():
        try:
            copy = _open_up(top, cwd, Path(name).parent) / Path(name).name
            copy.unlink()
            copy.write_bytes(data)
        except OSError:  # as where the system allows no links
            raise _unreadable(name) from None
    return top.joinpath(*cwd.parts[1:])


def _open_up(top: Path, cwd: Path, folder: Path) -> Path:
    """Make each folder on the way a folder of links, so that nothing is written through one."""
    real, mirrored = Path(cwd.anchor), top
    for part in (".", *cwd.parts[1:], *folder.parts):
        real /= part
        mirrored = mirrored / part if part != ".." else max(mirrored.parent, top)
        if mirrored.is_symlink():
            mirrored.unlink()
        mirrored.mkdir(exist_ok=True)
        for entry in os.listdir(real):
            if not os.path.lexists(mirrored / entry):
                (mirrored / entry).symlink_to(real / entry)
    return mirrored
