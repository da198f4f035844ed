"""The fatbin container: a header, then one entry for each image or group of images."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from aotc.binary.errors import FormatError

Kind = Literal["cubin", "ptx", "lto", "unknown"]
Codec = Literal["none", "lz4", "zstd"]

# Magic, version and the size of this header; then the size of the entries.
SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_CONTAINER = struct.Struct("<8sQ")
_ENTRY = struct.Struct("<HHIQI8xI8xQ8xQ")
_ENTRY_VERSION = 0x101
_GROUP, _GROUP_TABLE = 256, struct.Struct("<II")

_KINDS: dict[int, tuple[Kind, str]] = {1: ("ptx", "compute"), 2: ("cubin", "sm"), 8: ("lto", "lto")}
_LZ4, _ZSTD = 0x2000, 0x8000
_SUFFIXES = {0x10_0000: "a", 0x20_0000: "f"}

# A stated size may be wrong. Above this compression ratio, verify it before allocating it.
_USUAL_RATIO = 32
_BEST_LZ4_RATIO = 255
_CHUNK = 1 << 20
_LARGEST_IMAGE = (1 << 31) - 1


class _Entry(NamedTuple):
    kind: int
    version: int
    header_size: int  # for a group's member, where it starts in the unpacked payload
    padded_size: int
    compressed_size: int
    architecture: int
    flags: int
    unpacked_size: int

    @property
    def codec(self) -> Codec:
        if self.flags & _LZ4:
            return "lz4"
        return "zstd" if self.flags & _ZSTD else "none"


@dataclass(frozen=True, eq=False)
class Payload:
    """Stored bytes. The members of a group share one, so that it is unpacked once."""

    offset: int
    codec: Codec
    stored: memoryview
    unpacked_size: int

    def unpack(self) -> memoryview:
        if self.codec == "none":
            return self.stored
        if self.unpacked_size > _LARGEST_IMAGE:
            raise self._wrong_size()
        data = self._lz4() if self.codec == "lz4" else self._zstd()
        if len(data) != self.unpacked_size:
            raise self._wrong_size()
        return memoryview(data)

    def _lz4(self) -> bytes:
        import lz4.block

        for ratio in (_USUAL_RATIO, _BEST_LZ4_RATIO):
            room = min(self.unpacked_size, ratio * len(self.stored))
            with contextlib.suppress(lz4.block.LZ4BlockError):
                return bytes(lz4.block.decompress(self.stored, uncompressed_size=max(1, room)))
        raise FormatError(self.offset, "an image's LZ4 data is damaged")

    def _zstd(self) -> bytes:
        import zstandard

        try:
            if zstandard.frame_content_size(self.stored) not in (self.unpacked_size, -1):
                raise self._wrong_size()
            if self.unpacked_size > _USUAL_RATIO * len(self.stored) + _CHUNK:
                chunks = zstandard.ZstdDecompressor().read_to_iter(self.stored, write_size=_CHUNK)
                if all(
                    size < self.unpacked_size for size in itertools.accumulate(map(len, chunks))
                ):
                    raise self._wrong_size()
            return zstandard.decompress(self.stored, max_output_size=self.unpacked_size)
        except zstandard.ZstdError as error:
            raise FormatError(self.offset, f"an image's zstd data is damaged ({error})") from None

    def _wrong_size(self) -> FormatError:
        return FormatError(self.offset, f"an image does not hold {self.unpacked_size:,} bytes")


@dataclass(frozen=True)
class Image:
    kind: Kind
    target: str
    container: int  # where its fatbin starts
    size: int  # in the file, with its header and padding; in a group, its share of that
    unpacked_size: int
    payload: Payload = field(repr=False, compare=False)
    entry: memoryview = field(repr=False, compare=False)  # the stored entry, with its header
    start_in_group: int | None = None

    @property
    def offset(self) -> int:
        return self.payload.offset

    @property
    def codec(self) -> Codec:
        return self.payload.codec

    @property
    def is_readable(self) -> bool:
        """Whether aotc can read the image. Only NVIDIA's tools can unpack the other kinds."""
        return self.kind in ("cubin", "ptx")

    def view(self) -> memoryview:
        """The contents, copied only if they are compressed."""
        if self.start_in_group is None:
            return self.payload.unpack()
        return _unpacked_group(self.payload)[self.start_in_group :][: self.unpacked_size]

    def unpack(self) -> bytes:
        return bytes(self.view())

    def as_fatbin(self) -> bytes:
        """The entry as a fatbin of its own, for kinds that only NVIDIA's tools can unpack."""
        return _CONTAINER.pack(SIGNATURE, len(self.entry)) + self.entry

    def locate(self, error: FormatError) -> FormatError:
        """Convert an error in the image's contents to one with an offset in the file."""
        if self.codec == "none" and self.start_in_group is None:
            return error.shifted(self.offset + len(self.entry) - len(self.payload.stored))
        return FormatError(self.offset, f"the {self.target} image unpacks, but {error}")


# The group that was unpacked last, for as long as any of its members is kept.
_last_group: WeakKeyDictionary[Payload, memoryview] = WeakKeyDictionary()


def _unpacked_group(payload: Payload) -> memoryview:
    """The members of a group are read one after another, so only one group is held."""
    data = _last_group.get(payload)
    if data is None:
        _last_group.clear()
        data = _last_group[payload] = payload.unpack()
    return data


def bare_image(kind: Kind, target: str, data: memoryview, offset: int) -> Image:
    """A cubin or PTX that is in no fatbin."""
    size = len(data)
    payload = Payload(offset, "none", data, size)
    return Image(kind, target, offset, size, size, payload, data)


def has_entry(data: memoryview, start: int) -> bool:
    """Whether an entry follows the signature, which a program may also hold as a mere constant."""
    offset = start + _CONTAINER.size + 2
    return data[offset : offset + 2] == _ENTRY_VERSION.to_bytes(2, "little")


def fatbin_end(data: bytes | memoryview, start: int = 0) -> int:
    if start + _CONTAINER.size > len(data):
        raise FormatError(len(data), "the data ends inside a fatbin's header")
    signature, size = _CONTAINER.unpack_from(data, start)
    if signature != SIGNATURE:
        raise FormatError(start, "there is no fatbin header")
    end: int = start + _CONTAINER.size + size
    if end > len(data):
        raise FormatError(len(data), f"the data ends, but a fatbin should reach {end:#x}")
    return end


def read_images(data: bytes | memoryview, start: int = 0) -> Iterator[Image]:
    """The images of the fatbin at `start`. They are decompressed only on demand."""
    view = memoryview(data)[: fatbin_end(data, start)]
    offset = start + _CONTAINER.size
    while offset < len(view):
        entry = _read_entry(view, offset)
        size = entry.header_size + entry.padded_size
        whole = view[offset : offset + size]
        stored = whole[entry.header_size :]
        if entry.codec == "none":
            payload = Payload(offset, "none", stored, len(stored))
        else:
            stored = stored[: entry.compressed_size]
            payload = Payload(offset, entry.codec, stored, entry.unpacked_size)
        if entry.kind == _GROUP:
            yield from _members(whole, entry.header_size, payload, start)
        else:
            yield Image(*_identify(entry), start, size, payload.unpacked_size, payload, whole)
        offset += size


def _read_entry(view: memoryview, offset: int) -> _Entry:
    if offset + _ENTRY.size > len(view):
        raise FormatError(offset, "an image's header is cut short")
    entry = _Entry._make(_ENTRY.unpack_from(view, offset))
    if entry.version != _ENTRY_VERSION:
        raise FormatError(offset, "there is no image header")
    if (
        entry.header_size < _ENTRY.size
        or entry.compressed_size > entry.padded_size
        or offset + entry.header_size + entry.padded_size > len(view)
    ):
        raise FormatError(offset, "an image's sizes do not fit the fatbin")
    if entry.compressed_size and entry.codec == "none":
        raise FormatError(offset, "an image is compressed, but with neither LZ4 nor zstd")
    return entry


def _identify(entry: _Entry) -> tuple[Kind, str]:
    kind, prefix = _KINDS.get(entry.kind, ("unknown", f"kind{entry.kind}"))
    suffix = next((letter for flag, letter in _SUFFIXES.items() if entry.flags & flag), "")
    return kind, f"{prefix}_{entry.architecture}{suffix}"


def _members(
    group: memoryview, header_size: int, payload: Payload, container: int
) -> Iterator[Image]:
    """A group's header holds its members' headers, and its payload all their contents."""
    damaged = FormatError(payload.offset, "a group's list of images is damaged")
    offset = _ENTRY.size + _GROUP_TABLE.size
    if offset > header_size or not payload.unpacked_size:
        raise damaged
    start = 0
    for _ in range(_GROUP_TABLE.unpack_from(group, _ENTRY.size)[0]):
        # A member's header does not state its length, so scan for the header whose payload offset
        # is the previous member's end.
        while True:
            if offset + _ENTRY.size > header_size:
                raise damaged
            member = _Entry._make(_ENTRY.unpack_from(group, offset))
            if (member.version, member.header_size) == (_ENTRY_VERSION, start):
                break
            offset += 8
        end = start + member.padded_size
        if end > payload.unpacked_size:
            raise damaged
        share = len(group) * end // payload.unpacked_size
        share -= len(group) * start // payload.unpacked_size
        yield Image(*_identify(member), container, share, end - start, payload, group, start)
        offset, start = offset + _ENTRY.size, end
    if start != payload.unpacked_size:
        raise damaged


def joined(fatbins: Sequence[bytes]) -> bytes:
    """One fatbin with the entries of all these, each of which is one container."""
    entries = b"".join(fatbin[_CONTAINER.size :] for fatbin in fatbins)
    return _CONTAINER.pack(SIGNATURE, len(entries)) + entries
