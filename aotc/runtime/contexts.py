"""Choosing a context, without disturbing the one that the caller has."""

from __future__ import annotations

from ctypes import byref, c_uint64, c_void_p

from . import driver
from .gpus import Device, devices


class Context:
    """A CUDA context. Its `id`, unlike its handle, is never reused."""

    __slots__ = ("device", "handle", "id")

    def __init__(self, identity: int) -> None:
        self.id = identity
        self.handle = driver.get_handle("cuCtxGetCurrent")
        device = driver.get_int("cuCtxGetDevice")
        self.device: Device = next(gpu for gpu in devices() if gpu.handle == device)

    def is_alive(self) -> bool:
        identity = c_uint64()
        status = driver.attempt("cuCtxGetId", self.handle, byref(identity))
        return not status and identity.value == self.id


_known: dict[int, Context] = {}

# Retained for the life of the process, since the last release would destroy our modules.
_primaries: dict[int, int] = {}


def current() -> Context | None:
    """The calling thread's context, unless it has none or that one was destroyed."""
    identity = c_uint64()
    status = driver.quick_context_id(None, byref(identity))
    if status:
        handle = driver.get_handle("cuCtxGetCurrent")
        if not handle or driver.attempt("cuCtxGetId", handle, byref(identity)):
            return None
    context = _known.get(identity.value)
    if context is None:
        context = _known[identity.value] = Context(identity.value)
    return context


def owner_of_stream(stream: int) -> int | None:
    handle = c_void_p()
    return None if driver.attempt("cuStreamGetCtx", stream, byref(handle)) else handle.value


class Entered:
    """Inside `with`, a context on the given GPU is current; afterwards the caller's is again.

    The caller's own context serves if it is on that GPU, and otherwise the GPU's primary context,
    which the frameworks use too. With no ordinal, any GPU will do. A `handle` demands one context.
    """

    __slots__ = ("_handle", "_ordinal", "_pushed")

    def __init__(self, ordinal: int | None, handle: int | None = None) -> None:
        self._ordinal = ordinal
        self._handle = handle
        self._pushed = False

    def __enter__(self) -> Context:
        context = current()
        if self._handle is not None:
            context = self._push(self._handle)
        elif context is None or self._ordinal not in (None, context.device.ordinal):
            context = self._push_primary(self._ordinal or 0)
        if context is None:
            raise driver.failure("entering a context", driver.INVALID_CONTEXT)
        return context

    def __exit__(self, *exception: object) -> None:
        if self._pushed:
            self._pushed = False
            driver.get_handle("cuCtxPopCurrent_v2")

    def _push_primary(self, ordinal: int) -> Context | None:
        context = self._push(_primaries[ordinal]) if ordinal in _primaries else None
        if context is None:  # not retained yet, or reset by another library since
            handle = driver.get_handle("cuDevicePrimaryCtxRetain", devices()[ordinal].handle)
            _primaries[ordinal] = handle
            context = self._push(handle)
        return context

    def _push(self, handle: int) -> Context | None:
        if driver.attempt("cuCtxPushCurrent_v2", handle):
            return None
        self._pushed = True
        context = current()
        if context is None:
            self.__exit__()
        return context
