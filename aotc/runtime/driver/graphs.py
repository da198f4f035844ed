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
    lock: int  # held until the graph is gone
    arrays: dict[int, object]  # by id


_graphs: dict[int, _Graph] = {}  # by the id of the capture, which is never used again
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
    if capture.value not in _graphs:
        _drop_destroyed()
        # Another thread, or a finaliser on this one, may have come first.
        _graphs.setdefault(capture.value, _Graph(_lock_for(handle), {}))
    _graphs[capture.value].arrays[id(array)] = array


def _lock_for(graph: c_void_p) -> int:
    """A new lock, which is held until the driver is done with the graph."""
    lock: int = _allocate_lock()
    if not lock:
        raise MemoryError
    _acquire_lock(lock, _NO_WAIT)
    owner = driver.get_handle("cuUserObjectCreate", lock, _RELEASE_LOCK, 1, _NO_DESTRUCTOR_SYNC)
    # If the graph refuses it, we still own it, and so the arrays are never freed.
    driver.attempt("cuGraphRetainUserObject", graph, owner, 1, _MOVE)
    return lock


def _drop_destroyed() -> None:
    if not _sweeping.acquire(blocking=False):  # two sweeps could both use a lock that one frees
        return
    try:
        for capture, graph in _graphs.copy().items():
            if _acquire_lock(graph.lock, _NO_WAIT):
                del _graphs[capture]
                _free_lock(graph.lock)
                with driver.RelaxedCapture():  # a library with no pool calls cudaFree
                    graph.arrays.clear()
    finally:
        _sweeping.release()
