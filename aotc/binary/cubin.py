"""What a cubin says of its kernels: the ELF symbols, and NVIDIA's `.nv.info` records."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile

from aotc.binary.errors import FormatError

Dim3 = tuple[int, int, int]

_SYMBOL = struct.Struct("<IBBHQQ")
_OBJECT, _FUNCTION = 1, 2
_IS_KERNEL = 0x10

_RECORD = struct.Struct("<BBH")
_HAS_DATA = 4
_MAX_THREADS, _REQUIRED_THREADS, _REQUIRED_CLUSTER = 0x05, 0x10, 0x3D
_STACK, _REGISTERS = 0x12, 0x2F
_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45
_UNKNOWN_STACK = 0xFFFF_FFFF

# From sm_90, a kernel's shared section starts with memory that the driver keeps for itself.
_RESERVED_SHARED = 1024


@dataclass(frozen=True)
class Function:
    symbol: str
    registers: int
    shared: int  # static, as declared
    stack: int | None  # None where recursion makes it unknown
    code_size: int
    parameter_sizes: tuple[int, ...]
    max_threads: int | None  # from __launch_bounds__
    required_block: Dim3 | None  # from __block_size__
    required_cluster: Dim3 | None  # from __cluster_dims__


@dataclass(frozen=True)
class Cubin:
    functions: dict[str, Function]
    variables: dict[str, int]  # the size of each


def read_cubin(data: bytes) -> Cubin:
    stream = io.BytesIO(data)
    try:
        return _Reader(ELFFile(stream), data).read()
    except (
        ELFError,
        ConstructError,
        struct.error,
        LookupError,
        OverflowError,
        ValueError,
    ) as error:
        offset = min(stream.tell(), len(data))
        raise FormatError(offset, f"the cubin is damaged ({error})") from None


class _Reader:
    """Takes only the section headers from pyelftools, whose symbols are slow by the thousand."""

    def __init__(self, elf: Any, data: bytes) -> None:
        self._elf = elf
        self._data = data
        self._headers = {section.name: section.header for section in elf.iter_sections()}

    def read(self) -> Cubin:
        totals = {
            (attribute, *struct.unpack_from("<I", data)): struct.unpack_from("<I", data, 4)[0]
            for attribute, data in self._records(".nv.info")
            if attribute in (_REGISTERS, _STACK)
        }
        functions, variables = {}, {}
        names = self._contents(".strtab")
        symbols = _SYMBOL.iter_unpack(self._contents(".symtab"))
        for index, (name_at, info, other, section, _, size) in enumerate(symbols):
            name = names[name_at : names.index(0, name_at)].decode(errors="replace")
            if section and info & 0xF == _OBJECT:
                variables[name] = size
            elif section and info & 0xF == _FUNCTION and other & _IS_KERNEL:
                stack = totals.get((_STACK, index), 0)
                functions[name] = self._function(name, totals[_REGISTERS, index], stack)
        return Cubin(functions, variables)

    def _function(self, symbol: str, registers: int, stack: int) -> Function:
        sizes: dict[int, int] = {}
        threads: dict[int, Dim3] = {}
        for attribute, data in self._records(f".nv.info.{symbol}"):
            if attribute in (_PARAMETER, _LARGE_PARAMETER):
                ordinal, word = struct.unpack_from("<4xH2xI", data)
                sizes[ordinal] = word >> 18 if attribute == _PARAMETER else word & 0xFFFF
            elif attribute in (_MAX_THREADS, _REQUIRED_THREADS, _REQUIRED_CLUSTER):
                threads[attribute] = struct.unpack_from("<3I", data)
        bounds = threads.get(_MAX_THREADS)
        return Function(
            symbol=symbol,
            registers=registers,
            shared=max(0, self._size(f".nv.shared.{symbol}") - self._reserved_shared()),
            stack=None if stack == _UNKNOWN_STACK else stack,
            code_size=self._size(f".text.{symbol}"),
            parameter_sizes=tuple(sizes[ordinal] for ordinal in range(len(sizes))),
            max_threads=bounds[0] * bounds[1] * bounds[2] if bounds else None,
            required_block=threads.get(_REQUIRED_THREADS),
            required_cluster=threads.get(_REQUIRED_CLUSTER),
        )

    def _reserved_shared(self) -> int:
        header = self._elf.header
        is_old_abi = header["e_ident"]["EI_ABIVERSION"] < 8
        capability = (header["e_flags"] >> (0 if is_old_abi else 8)) & 0xFF
        return _RESERVED_SHARED if capability >= 90 and header["e_type"] == "ET_EXEC" else 0

    def _size(self, section: str) -> int:
        return int(self._headers[section]["sh_size"]) if section in self._headers else 0

    def _contents(self, section: str) -> bytes:
        if section not in self._headers:
            return b""
        start = self._headers[section]["sh_offset"]
        return self._data[start : start + self._size(section)]

    def _records(self, section: str) -> Iterator[tuple[int, bytes]]:
        contents, at = self._contents(section), 0
        while at < len(contents):
            form, attribute, length = _RECORD.unpack_from(contents, at)
            at += _RECORD.size
            if form == _HAS_DATA:
                yield attribute, contents[at : at + length]
                at += length
