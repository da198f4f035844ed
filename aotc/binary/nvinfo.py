"""NVIDIA's `.nv.info` sections: what a cubin states of each of its kernels.

A record is a format, an attribute and a 16-bit value. In format 4, that many bytes follow. A large
library has millions, so a regular expression passes over those that are not wanted.
"""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

Dim3 = tuple[int, int, int]

_HAS_DATA = 4
_MAX_THREADS, _REQUIRED_THREADS, _REQUIRED_CLUSTER = 0x05, 0x10, 0x3D
_PARAMETER, _LARGE_PARAMETER, _PARAMETER_BYTES = 0x17, 0x45, 0x19
_STACK, _REGISTERS, _BARRIERS = 0x12, 0x2F, 0x4C
_BLOCKS_ARE_CLUSTERS = 0x5B

_TOTAL = struct.Struct("<xB2xII")  # attribute, symbol, value
_ORDINAL_AND_SIZE = struct.Struct("<8xH2xI")
_DIM3 = struct.Struct("<4x3I")


class _Filter:
    """Keeps only the records of the attributes in `lengths`, which has each one's data sizes."""

    def __init__(self, lengths: Mapping[int, tuple[int, ...]]) -> None:
        self._lengths = lengths
        other = b"[^%s]" % re.escape(bytes(lengths))
        short = b"|".join(map(self._data, range(0, 256, 4)))
        wanted = b"|".join(
            rb"\x04\x%02x(?:%s)" % (attribute, b"|".join(map(self._data, sizes)))
            if sizes
            else rb"[^\x04]\x%02x.." % attribute
            for attribute, sizes in lengths.items()
        )
        skipped = rb"\x04%s(?:%s)|[^\x04]%s.." % (other, short, other)
        self._match = re.compile(rb"(?:%s)*((?:%s)*)" % (skipped, wanted), re.DOTALL).match

    @staticmethod
    def _data(length: int) -> bytes:
        return rb"\x%02x\x00.{%d}" % (length, length)

    def __call__(self, section: bytes) -> bytes:
        kept, offset = [], 0
        while offset < len(section) and (match := self._match(section, offset)):
            kept.append(match[1])
            if match.end() > offset:
                offset = match.end()
            elif (
                len(section) - offset >= 4 and section[offset + 1] not in self._lengths
            ):  # a long one
                offset += 4 + int.from_bytes(section[offset + 2 : offset + 4], "little")
            else:
                break
        if offset != len(section):
            raise ValueError("a record has the wrong length")
        return b"".join(kept)


_totals_only = _Filter({_STACK: (8,), _REGISTERS: (8,)})
_interface_only = _Filter(
    {_PARAMETER: (12,), _LARGE_PARAMETER: (12, 16)}  # Windows's ptxas pads the second
    | dict.fromkeys((_MAX_THREADS, _REQUIRED_THREADS, _REQUIRED_CLUSTER), (12,))
    | dict.fromkeys((_PARAMETER_BYTES, _BARRIERS, _BLOCKS_ARE_CLUSTERS), ())
)


class Interface(NamedTuple):
    parameter_sizes: tuple[int, ...]
    parameter_bytes: int  # with their padding
    barriers: int | None
    max_threads: int | None
    required_block: Dim3 | None
    required_cluster: Dim3 | None
    blocks_are_clusters: bool


def read_totals(section: bytes) -> tuple[dict[int, int], dict[int, int]]:
    """The registers and the stack, by symbol index. Damage raises ValueError."""
    totals: dict[int, dict[int, int]] = {_REGISTERS: {}, _STACK: {}}
    for attribute, symbol, value in _TOTAL.iter_unpack(_totals_only(section)):
        totals[attribute][symbol] = value
    return totals[_REGISTERS], totals[_STACK]


def read_interface(section: bytes) -> Interface:
    """Parse one kernel's `.nv.info` section. Raises ValueError if it is damaged."""
    return _interface(_interface_only(section))


@functools.lru_cache(maxsize=1 << 12)  # many instantiations and targets have the same records
def _interface(records: bytes) -> Interface:
    sizes: dict[int, int] = {}
    shapes: dict[int, Dim3] = {}
    values: dict[int, int] = {}
    offset = 0
    while offset < len(records):
        form, attribute, low, high = records[offset : offset + 4]
        if form != _HAS_DATA:
            values[attribute] = low | high << 8
        elif attribute in (_PARAMETER, _LARGE_PARAMETER):
            ordinal, word = _ORDINAL_AND_SIZE.unpack_from(records, offset)
            sizes[ordinal] = word >> 18 if attribute == _PARAMETER else word & 0xFFFF
        else:
            shapes[attribute] = _DIM3.unpack_from(records, offset)
        offset += 4 + low if form == _HAS_DATA else 4
    if max(sizes, default=-1) != len(sizes) - 1 or any(0 in shape for shape in shapes.values()):
        raise ValueError("a parameter is missing, or a dimension is 0")
    return Interface(
        parameter_sizes=tuple(sizes[ordinal] for ordinal in range(len(sizes))),
        parameter_bytes=values.get(_PARAMETER_BYTES, 0),
        barriers=values.get(_BARRIERS),
        max_threads=math.prod(shapes[_MAX_THREADS]) if _MAX_THREADS in shapes else None,
        required_block=shapes.get(_REQUIRED_THREADS),
        required_cluster=shapes.get(_REQUIRED_CLUSTER),
        blocks_are_clusters=_BLOCKS_ARE_CLUSTERS in values,
    )
