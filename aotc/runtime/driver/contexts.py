"""CUDA contexts, and making one current temporarily."""

from __future__ import annotations

import _thread
from ctypes import byref, c_uint64, c_void_p

from .. import driver
from . import UNCHANGED, ContextManager
from .devices import Device, devices


class Pushed(ContextManager):
    """Inside `with`, a context is current. Afterwards the caller's is, whatever was set inside."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __enter__(self) -> None:
        driver.call("cuCtxPushCurrent_v2", self._handle)

    def __exit__(self, *exception: object) -> None:
        driver.get_handle("cuCtxPopCurrent_v2")


class Context:
    """A CUDA context. Its `id`, unlike its handle, is never reused."""

    __slots__ = ("device", "handle", "id")

    def __init__(self, handle: int, identity: int) -> None:
        self.handle = handle
        self.id = identity
        with self.entered():
            device = driver.get_int("cuCtxGetDevice")
        self.device: Device = next(gpu for gpu in devices() if gpu.handle == device)

    def entered(self) -> ContextManager:
        """Inside `with`, this context is current. The caller's context is restored afterwards."""
        return UNCHANGED if _current_id() == self.id else Pushed(self.handle)

    def is_alive(self) -> bool:
        """False once the context is destroyed or reset, and in a forked child."""
        return driver.is_ready() and _id_of(self.handle) == self.id


_known: dict[int | None, Context] = {}

# Primary contexts, by ordinal. Never released, since the last release would destroy our modules.
_primaries: dict[int, int] = {}


def current() -> Context | None:
    """The calling thread's context, unless it has none or that one was destroyed."""
    return _known.get(_current_id()) or by_handle(driver.get_handle("cuCtxGetCurrent"))


def primary(ordinal: int) -> Context:
    """A GPU's primary context, which is the one that frameworks use."""
    context = by_handle(_primaries.get(ordinal))
    if context is None:  # not retained yet, or reset by another library since
        handle = driver.get_handle("cuDevicePrimaryCtxRetain", devices()[ordinal].handle)
        context = by_handle(handle)
        _primaries[ordinal] = handle
    if context is None:
        raise driver.failure("entering a context", driver.INVALID_CONTEXT)
    return context


def on_gpu(ordinal: int | None) -> Context:
    """The current context if it is on GPU `ordinal`, or else that GPU's primary context.

    An `ordinal` of None accepts any GPU, and falls back to GPU 0.
    """
    context = current()
    is_fit = context is not None and ordinal in (None, context.device.ordinal)
    return context if context and is_fit else primary(ordinal or 0)


def of_stream(stream: int) -> Context | None:
    """The context that owns a stream, or None if cuStreamGetCtx fails."""
    handle = c_void_p()
    failed = driver.attempt("cuStreamGetCtx", stream, byref(handle))
    return None if failed else by_handle(handle.value)


def is_foreign(stream: int) -> bool:
    """Whether a non-default stream belongs to a context other than the current one."""
    handle = c_void_p()
    failed = driver.attempt("cuStreamGetCtx", stream, byref(handle))
    return not failed and handle.value != driver.get_handle("cuCtxGetCurrent")


class _Query(_thread._local):
    """Per-thread arguments for `_current_id`. Building them costs as much as its calls."""

    def __init__(self) -> None:
        handle, identity = c_void_p(), c_uint64()
        self.parts = handle, byref(handle), identity, byref(identity)


_query = _Query()


def _current_id() -> int | None:
    handle, to_handle, identity, to_identity = _query.parts
    # With no context cuCtxGetId fails, and compute-sanitizer reports each call that fails.
    if driver.quick_context(to_handle) or not handle:
        return None
    return None if driver.quick_context_id(handle, to_identity) else identity.value


def by_handle(handle: int | None) -> Context | None:
    """The context with this handle, or None if the handle is null or the context is destroyed."""
    identity = _id_of(handle) if handle else None
    if not handle or identity is None:
        return None
    return _known.get(identity) or _known.setdefault(identity, Context(handle, identity))


def _id_of(handle: int) -> int | None:
    identity = c_uint64()
    return None if driver.attempt("cuCtxGetId", handle, byref(identity)) else identity.value
