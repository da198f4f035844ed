"""The fatbin container: a header, then one entry for each image."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import lz4.block
import zstandard

from aotc.binary.errors import FormatError

Kind = Literal["cubin", "ptx"]
Codec = Literal["none", "lz4", "zstd"]

_MAGIC = 0xBA55ED50
# Magic, version, the size of this header and the size of the entries.
_CONTAINER = struct.Struct("<IHHQ")
# Kind, header size, padded and compressed payload size, architecture, flags, uncompressed size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")

_KINDS: dict[int, Kind] = {1: "ptx", 2: "cubin"}
_LZ4, _ZSTD = 0x2000, 0x8000
_SUFFIX_A, _SUFFIX_F = 0x10_0000, 0x20_0000
_LZ4_BEST_RATIO = 255
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Image:
    kind: Kind
    target: str
    codec: Codec
    offset: int
    size: int  # in the file, with its header and padding
    unpacked_size: int
    payload: memoryview = field(repr=False, compare=False)

    def unpack(self) -> bytes:
        try:
            data = self._decompress()
        except (lz4.block.LZ4BlockError, zstandard.ZstdError, OverflowError) as error:
            raise FormatError(self.offset, f"the {self.codec} data is damaged: {error}") from None
        if len(data) != self.unpacked_size:
            raise FormatError(self.offset, f"the image does not hold {self.unpacked_size} bytes")
        return data

    def _decompress(self) -> bytes:
        # The stated size may be a lie, so it must not decide how much is allocated.
        if self.codec == "lz4":
            size = min(self.unpacked_size, _LZ4_BEST_RATIO * len(self.payload))
            return bytes(lz4.block.decompress(self.payload, uncompressed_size=size))
        if self.codec == "zstd":
            data = bytearray()
            reader = zstandard.ZstdDecompressor().stream_reader(self.payload)
            while len(data) <= self.unpacked_size and (chunk := reader.read(_CHUNK)):
                data += chunk
            return bytes(data)
        return bytes(self.payload)


def read_images(data: bytes) -> Iterator[Image]:
    view = memoryview(data)
    if len(view) < _CONTAINER.size:
        raise FormatError(len(view), "the file ends inside the fatbin's header")
    magic, _, offset, size = _CONTAINER.unpack_from(view)
    if magic != _MAGIC or offset < _CONTAINER.size:
        raise FormatError(0, "there is no fatbin header")
    end = offset + size
    if end > len(view):
        raise FormatError(len(view), f"the file ends, but its header promises {end} bytes")
    while offset < end:
        image = _read_image(view[:end], offset)
        yield image
        offset += image.size


def _read_image(view: memoryview, offset: int) -> Image:
    if offset + _ENTRY.size > len(view):
        raise FormatError(offset, "an image's header is cut short")
    kind, header, padded, compressed, number, flags, unpacked = _ENTRY.unpack_from(view, offset)
    if header < _ENTRY.size or compressed > padded or offset + header + padded > len(view):
        raise FormatError(offset, "an image's sizes do not fit the fatbin")
    if kind not in _KINDS:
        raise FormatError(offset, f"an image is of kind {kind}, neither a cubin nor PTX")
    codec: Codec = "lz4" if flags & _LZ4 else "zstd" if flags & _ZSTD else "none"
    suffix = "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else ""
    return Image(
        kind=_KINDS[kind],
        target=f"{'compute' if _KINDS[kind] == 'ptx' else 'sm'}_{number}{suffix}",
        codec=codec,
        offset=offset,
        size=header + padded,
        unpacked_size=padded if codec == "none" else unpacked,
        payload=view[offset + header :][: padded if codec == "none" else compressed],
    )
