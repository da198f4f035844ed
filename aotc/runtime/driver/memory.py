"""Device memory: where an address lies, and copies that are ordered against every stream.

The driver's own synchronous copies ignore non-blocking streams, which are the kind that
frameworks make, and an upload may return before the data has arrived.
"""

from __future__ import annotations

import struct
from ctypes import addressof, c_char, c_int, c_uint64, c_void_p

from .. import driver

# Memory has a "place": the ordinal of a GPU, or one of these two.
ANY_GPU = -1
HOST = -2

# CUpointer_attribute, and the CUmemorytype of pinned memory
MEMORY_TYPE = 2
_BUFFER_ID = 7
IS_MANAGED = 8
DEVICE_ORDINAL = 9
_MEMPOOL_HANDLE = 17
_HOST_MEMORY = 1
_Attributes, _Results = c_int * 2, c_void_p * 2

# CUDA_MEMCPY2D: the memory type, address and pitch of each side; then the width and the height.
_COPY_2D = struct.Struct("<" + "16xI12xQ8xQ" * 2 + "QQ")
_UNIFIED_MEMORY = 4
MAX_PITCH = 2**31 - 1


def place_of(address: int) -> int:
    """The ordinal of the GPU that the memory was allocated for; HOST if CUDA does not know it."""
    ordinal = pointer_attribute(DEVICE_ORDINAL, address)
    return HOST if ordinal is None else ordinal


def is_portable(address: int) -> bool:
    """Whether the memory is pinned or managed, and so usable from any GPU."""
    is_pinned = pointer_attribute(MEMORY_TYPE, address) == _HOST_MEMORY
    return is_pinned or bool(pointer_attribute(IS_MANAGED, address))


def allocation_id(address: int) -> int | None:
    """The allocation's buffer id, which a process never reuses. None if the memory was freed."""
    return pointer_attribute(_BUFFER_ID, address, c_uint64)


def may_be_stream_ordered(address: int) -> bool:
    """Whether it is from cudaMallocAsync, or is unknown, as a graph's own allocation may be."""
    return pointer_attribute(_MEMPOOL_HANDLE, address, c_uint64) != 0


def pointer_attribute(
    attribute: int, address: int, kind: type[c_int | c_uint64] = c_int
) -> int | None:
    """A CUpointer_attribute, or None if CUDA does not know the address."""
    # The call for one attribute fails for such an address, which compute-sanitizer reports.
    memory_type, value = c_int(), kind()
    results = _Results(addressof(memory_type), addressof(value))
    driver.call("cuPointerGetAttributes", 2, _Attributes(MEMORY_TYPE, attribute), results, address)
    return value.value if memory_type.value else None


def upload(address: int, data: bytes) -> None:
    driver.call("cuCtxSynchronize")
    driver.call("cuMemcpyHtoD_v2", address, data, len(data))
    driver.call("cuCtxSynchronize")


def download(address: int, size: int) -> bytearray:
    data = bytearray(size)
    driver.call("cuCtxSynchronize")
    driver.call("cuMemcpyDtoH_v2", (c_char * size).from_buffer(data), address, size)
    return data


def copy_rows(
    destination: tuple[int, int], source: tuple[int, int], width: int, height: int
) -> None:
    """A synchronous 2D copy. `destination` and `source` are each (address, pitch).

    It takes no stream, because the asynchronous 2D copies may reject some pitches.
    """
    sides = _UNIFIED_MEMORY, *source, _UNIFIED_MEMORY, *destination
    driver.call("cuCtxSynchronize")
    driver.call("cuMemcpy2DUnaligned_v2", _COPY_2D.pack(*sides, width, height))
    driver.call("cuCtxSynchronize")


def memsets(address: int, size: int, pattern: bytes) -> list[dict[str, int]]:
    """The fewest memsets that fill `size` bytes with copies of `pattern`.

    Each writes a `value` of `width` bytes `count` times, `pitch` bytes apart. The driver's widest
    value has four bytes, so the other words of a wider pattern each take a 2D memset.
    """
    while len(pattern) > 1 and pattern == 2 * pattern[: len(pattern) // 2]:
        pattern = pattern[: len(pattern) // 2]
    width = min(len(pattern), 4)
    found: list[dict[str, int]] = []
    for offset in range(0, len(pattern), width):
        value = int.from_bytes(pattern[offset : offset + width], "little")
        if not found or value != found[0]["value"]:
            pitch = len(pattern) if found else width
            where = {"address": address + offset, "count": size // pitch, "pitch": pitch}
            found.append(where | {"value": value, "width": width})
    return found


def fill(address: int, size: int, pattern: bytes, stream: int) -> None:
    for memset in memsets(address, size, pattern) if size else ():
        start, value, count = memset["address"], memset["value"], memset["count"]
        if memset["pitch"] == memset["width"]:
            driver.call(f"cuMemsetD{8 * memset['width']}Async", start, value, count, stream)
        else:
            driver.call("cuMemsetD2D32Async", start, memset["pitch"], value, 1, count, stream)


def allocate(size: int) -> int:
    with driver.RelaxedCapture():  # any thread may be capturing a graph
        return driver.get_handle("cuMemAlloc_v2", size)


def free(address: int) -> None:
    with driver.RelaxedCapture():  # garbage collection can run during a stream capture
        driver.call("cuMemFree_v2", address)
