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
    for name, data in copies.items():
        try:
            real = Path.cwd()
            for part in Path(name).parts:
                entry, real = real / part, (real / part).resolve()
                if entry.is_symlink():  # it must lead to the mirror too
                    _vacated(top, entry).symlink_to(_reflected(top, real))
                if real.is_dir():  # or a `..` after it would lead out of the mirror
                    _folder_of_links(top, real)
            _vacated(top, real).write_bytes(data)
        except OSError:  # as where the system allows no links
            raise _unreadable(name) from None
    return _folder_of_links(top, Path.cwd())


def _reflected(top: Path, real: Path) -> Path:
    return top.joinpath(*real.parts[1:])


def _vacated(top: Path, real: Path) -> Path:
    """Its place in the mirror, where a write can reach nothing real."""
    place = _folder_of_links(top, real.parent) / real.name
    place.unlink()
    return place


def _folder_of_links(top: Path, real: Path) -> Path:
    place = _reflected(top, real)
    if real.parent != real:
        _folder_of_links(top, real.parent)
    if place.is_symlink():
        place.unlink()
        place.mkdir()
    if not os.listdir(place):
        for name in os.listdir(real):
            (place / name).symlink_to(real / name)
    return place
