"""The files that a device linker takes: which kind each is, and a cubin's symbols."""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass, field
from typing import Any, Literal

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile

from aotc.binary.errors import FormatError

Kind = Literal["cubin", "ptx", "ltoir", "fatbin", "object", "library"]

_MAGIC: dict[bytes, Kind] = {
    b"!<arch>\n": "library",
    b"\x50\xed\x55\xba": "fatbin",
    b"\xed\x43\x4e\x7f": "ltoir",
}
_ELF = b"\x7fELF"
_RELOCATABLE, _CUDA = b"\x01\x00", b"\xbe\x00"  # its type and its machine
_COFF_MACHINES = (b"\x64\x86", b"\x64\xaa")

_SYMBOL = struct.Struct("<IBBHQQ")
_LOCAL, _GLOBAL = 0, 1
_VARIABLES = (1, 13)  # the second is NVIDIA's, in relocatable code


@dataclass(frozen=True)
class Part:
    name: str
    kind: Kind
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Symbols:
    defined: set[str] = field(default_factory=set)  # for other files to use, and not weakly
    undefined: set[str] = field(default_factory=set)
    private: list[str] = field(default_factory=list)  # a link may leave several of one name
    variables: dict[str, int] = field(default_factory=dict)  # the size of each


def kind_of(data: bytes) -> Kind | None:
    if data.startswith(_ELF):
        return "cubin" if data[18:20] == _CUDA else "object"
    if data.startswith(_COFF_MACHINES):
        return "object"
    if kind := next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), None):
        return kind
    return "ptx" if re.search(rb"^\s*\.version \d", data, re.MULTILINE) else None


def is_linked_elf(data: bytes) -> bool:
    """As a whole-program cubin, a shared library or a program is."""
    return data.startswith(_ELF) and data[16:18] != _RELOCATABLE


def capability_of_cubin(cubin: bytes) -> int:
    return cubin[48] if cubin[8] < 8 else cubin[49]  # a byte of the flags, by the ABI's version


def read_symbols(cubin: bytes) -> Symbols:
    try:
        return _read_symbols(cubin)
    except (
        ELFError,
        ConstructError,
        struct.error,
        AttributeError,
        OverflowError,
        ValueError,
    ) as error:
        raise FormatError(0, f"the cubin is damaged ({error})") from None


def _read_symbols(cubin: bytes) -> Symbols:
    elf: Any = ELFFile(io.BytesIO(cubin))
    table, names = (elf.get_section_by_name(name).data() for name in (".symtab", ".strtab"))
    symbols = Symbols()
    for name_at, info, _, section, _, size in _SYMBOL.iter_unpack(table):
        name = names[name_at : names.index(0, name_at)].decode(errors="replace")
        if info >> 4 == _GLOBAL:
            (symbols.defined if section else symbols.undefined).add(name)
        elif info >> 4 == _LOCAL and section:
            symbols.private.append(name)
        if section and info & 0xF in _VARIABLES:
            symbols.variables[name] = size
    return symbols
