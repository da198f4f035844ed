"""Keeping arrays alive for as long as a CUDA graph uses them.

The graph gets a user object, whose destructor the driver calls once the graph and its executables
are destroyed and their work is done. It calls that on a thread of its own, perhaps after Python
has ended. So the destructor is not Python code: it is the C function that releases a lock, and
each new capture looks for the locks that have been released.
"""

from __future__ import annotations

import _thread
import ctypes
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import NamedTuple

from .. import driver
from ..errors import DriverError
from . import memory

_CAPTURE_ACTIVE = 1  # a CUstreamCaptureStatus
_NO_DESTRUCTOR_SYNC = 1  # CUuserObject_flags
_MOVE = 1  # CUuserObjectRetain_flags

_allocate_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_RELEASE_LOCK = ctypes.cast(ctypes.pythonapi["PyThread_release_lock"], c_void_p)
_NO_WAIT = 0


class _Graph(NamedTuple):
    capture: int  # its id, which is never used again
    arrays: dict[int, object]  # by id


_graphs: dict[int, _Graph] = {}  # by a lock that is held until the graph is gone
_sweeping = _thread.allocate_lock()

# By id. Arrays are dropped during a capture, which a free in stream order would join.
_never_freed: dict[int, object] = {}


def keep_alive(stream: int, array: object, address: int) -> None:
    """Hold `array` for the graph that is capturing `stream`, of the current context."""
    status, capture, handle = c_int(), c_uint64(), c_void_p()
    outputs = byref(status), byref(capture), byref(handle)
    driver.call("cuStreamGetCaptureInfo_v2", stream, *outputs, None, None)
    if status.value != _CAPTURE_ACTIVE or not address:  # an invalidated capture gives no graph
        return
    if memory.may_be_stream_ordered(address):
        _never_freed[id(array)] = array
        return
    for graph in _graphs.copy().values():
        if graph.capture == capture.value:
            graph.arrays[id(array)] = array
            return
    _drop_destroyed()
    # If another thread or a finaliser came first, the graph has two entries, and both go with it.
    _graphs[_lock_for(handle)] = _Graph(capture.value, {id(array): array})


def _lock_for(graph: c_void_p) -> int:
    """A new lock, which is held until the driver is done with the graph."""
    lock: int = _allocate_lock()
    if not lock:
        raise MemoryError
    _acquire_lock(lock, _NO_WAIT)
    try:
        owner = driver.get_handle("cuUserObjectCreate", lock, _RELEASE_LOCK, 1, _NO_DESTRUCTOR_SYNC)
    except DriverError:
        _free_lock(lock)
        raise
    # If the graph refuses it, we still own it, and so the arrays are never freed.
    driver.attempt("cuGraphRetainUserObject", graph, owner, 1, _MOVE)
    return lock


def _drop_destroyed() -> None:
    if not _sweeping.acquire(blocking=False):  # two sweeps could both use a lock that one frees
        return
    try:
        for lock, graph in _graphs.copy().items():
            if _acquire_lock(lock, _NO_WAIT):
                del _graphs[lock]
                _free_lock(lock)
                with driver.RelaxedCapture():  # a library with no pool calls cudaFree
                    graph.arrays.clear()
    finally:
        _sweeping.release()
