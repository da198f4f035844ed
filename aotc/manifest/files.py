"""Finding the manifest, and reading text as editors save it."""

from __future__ import annotations

import os
from pathlib import Path

import webencodings

from aotc.errors import InputError

DEFAULT_MANIFEST = "kernels.toml"
TEMPLATE_SUFFIXES = (".j2", ".jinja")
SOURCE_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", *TEMPLATE_SUFFIXES)


def manifest_file(path: Path) -> Path:
    """A manifest may be named by its folder."""
    return path / DEFAULT_MANIFEST if os.path.isdir(path) else path


def is_source(name: str) -> bool:
    """Whether a file in `link` is a source rather than compiled code."""
    return name.lower().endswith(SOURCE_SUFFIXES)


def read_bytes(path: Path, shown_as: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(shown_as, f"cannot be read: {error.strerror}", "Check the path.") from None


def as_text(data: bytes, shown_as: str) -> str:
    """Decode with `\\n` line ends. Non-UTF-8 bytes are kept, and `encode` restores them."""
    try:
        text, _ = webencodings.decode(data, webencodings.UTF8, errors="surrogateescape")
    except UnicodeDecodeError as error:
        raise InputError(shown_as, f"is damaged: {error}", "Save it as UTF-8.") from None
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes, shown_as: str) -> str:
    """Like `as_text`, but rejects bytes that cannot be passed to NVRTC."""
    text = as_text(data, shown_as)
    # NVRTC takes either byte for the end of the source, and reports success.
    for character, name in (("\0", "a NUL byte"), ("\udcff", "the byte 0xFF")):
        if character in text:
            line = text.count("\n", 0, text.index(character)) + 1
            raise InputError(f"{shown_as}:{line}", f"holds {name}", "Save the file as UTF-8.")
    return text


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
