"""Copies between the host and the current context, ordered against every stream.

The driver's own synchronous copies ignore non-blocking streams, which are the kind that
frameworks make, and an upload may return before the data has arrived.
"""

from __future__ import annotations

from ctypes import c_char

from . import driver


def upload(address: int, data: bytes) -> None:
    driver.call("cuCtxSynchronize")
    driver.call("cuMemcpyHtoD_v2", address, data, len(data))
    driver.call("cuCtxSynchronize")


def download_into(destination: bytearray, address: int) -> None:
    size = len(destination)
    driver.call("cuCtxSynchronize")
    driver.call("cuMemcpyDtoH_v2", (c_char * size).from_buffer(destination), address, size)


def download(address: int, size: int) -> bytes:
    data = bytearray(size)
    download_into(data, address)
    return bytes(data)
