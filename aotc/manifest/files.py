"""Finding the manifest, and reading text as editors save it."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from aotc.errors import InputError

DEFAULT_MANIFEST = "kernels.toml"
TEMPLATE_SUFFIXES = (".j2", ".jinja")
SOURCE_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", *TEMPLATE_SUFFIXES)

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def manifest_file(path: Path) -> Path:
    """A manifest may be named by its folder."""
    return path / DEFAULT_MANIFEST if os.path.isdir(path) else path


def is_source(name: str) -> bool:
    """Of a file in `link`, which may also be compiled code."""
    return name.lower().endswith(SOURCE_SUFFIXES)


def read_bytes(path: Path, shown_as: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(shown_as, f"cannot be read: {error.strerror}", "Check the path.") from None


def misleads_a_compiler(data: bytes) -> bool:
    """A byte order mark, UTF-16, or a lone CR, which NVRTC does not take for a line's end."""
    is_marked = data.startswith((codecs.BOM_UTF8, *(mark for mark, _ in _MARKS)))
    return is_marked or b"\0" in data[:2] or data.count(b"\r") > data.count(b"\r\n")


def decode(data: bytes, shown_as: str) -> str:
    """With `\\n` line ends. Bytes that are not UTF-8 are kept, as `encode` restores them."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding, errors="surrogateescape")
    except UnicodeDecodeError as error:
        raise InputError(shown_as, f"is damaged {encoding}: {error}", "Save it as UTF-8.") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # NVRTC takes either byte for the end of the source, and reports success.
    for character, name in (("\0", "a NUL byte"), ("\udcff", "the byte 0xFF")):
        if character in text:
            line = text.count("\n", 0, text.index(character)) + 1
            raise InputError(f"{shown_as}:{line}", f"holds {name}", "Save the file as UTF-8.")
    return text


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
