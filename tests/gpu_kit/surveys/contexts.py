"""What outlives a context, what belongs to one, and what the driver knows of an address."""

import ctypes
import os
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p

import probes

from .api import (
    NON_BLOCKING,
    attempt,
    create,
    cuda,
    enter_primary_context,
    function_of,
    launch,
    query,
    zeros,
)

POINTER_ATTRIBUTES = {"memory type": 2, "is managed": 8, "device": 9}
BUFFER_ID = 7


def id_of(context):
    value = c_uint64()
    status = cuda.cuCtxGetId(context, byref(value))
    return f"error {status}" if status else value.value


def all_at_once(address):
    """The same attributes from cuPointerGetAttributes, after its status."""
    values = [c_int() for _ in POINTER_ATTRIBUTES]
    attributes = (c_int * len(values))(*POINTER_ATTRIBUTES.values())
    places = (c_void_p * len(values))(*map(ctypes.addressof, values))
    status = cuda.cuPointerGetAttributes(len(values), attributes, places, address)
    return [status, *(value.value for value in values)]


def new_context():
    return create("cuCtxCreate_v4", None, 0, 0)


def before_any_context():
    yield "the current context before cuInit", attempt("cuCtxGetCurrent")[0]
    yield "the capture mode before cuInit", cuda.cuThreadExchangeStreamCaptureMode(byref(c_int()))
    cuda.cuInit(0)
    yield "the current context", query("cuCtxGetCurrent", kind=c_void_p)
    yield "its id", id_of(None)
    yield "the legacy stream's context", cuda.cuStreamGetCtx(None, byref(c_void_p()))
    yield "whether it captures", cuda.cuStreamIsCapturing(None, byref(c_int()))
    yield "an allocation", attempt("cuMemAlloc_v2", c_size_t(4))[0]
    yield "the attributes of a null pointer", all_at_once(c_void_p())
    yield "a pop", attempt("cuCtxPopCurrent_v2")[0]


def after_a_fork():
    enter_primary_context()
    for name, call in {
        "cuInit": lambda: cuda.cuInit(0),
        "cuCtxGetCurrent": lambda: attempt("cuCtxGetCurrent")[0],
        "cuCtxGetId": lambda: cuda.cuCtxGetId(None, byref(c_uint64())),
    }.items():
        child = os.fork()
        if not child:
            os._exit(min(call(), 255))
        yield name, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def after_a_reset():
    context = enter_primary_context()
    before, memory = id_of(context), zeros()
    cuda.cuDevicePrimaryCtxReset_v2(0)
    yield "it is still current", query("cuCtxGetCurrent", kind=c_void_p) == context.value
    yield "the current id", "the same" if id_of(None) == before else id_of(None)
    yield "its id", "the same" if id_of(context) == before else id_of(context)
    yield "its memory's id", query("cuPointerGetAttribute", BUFFER_ID, memory, kind=c_uint64)
    yield "all its attributes", all_at_once(memory)
    yield "an allocation", attempt("cuMemAlloc_v2", c_size_t(4))[0]
    yield "retained again, it has the same handle", enter_primary_context().value == context.value
    yield "and the same id", id_of(context) == before


def after_destruction():
    enter_primary_context()
    context = new_context()
    before, memory = id_of(context), zeros()
    cuda.cuCtxDestroy_v2(context)
    yield "its memory's id", query("cuPointerGetAttribute", BUFFER_ID, memory, kind=c_uint64)
    yield "its id", "the same" if id_of(context) == before else id_of(context)
    yield "a new context has the same id", id_of(new_context()) == before


def across_contexts():
    enter_primary_context()
    function, memory = function_of(probes.limits.plain), zeros()
    stream, event = create("cuStreamCreate", NON_BLOCKING), create("cuEventCreate", 0)
    cuda.cuEventRecord(event, stream)
    new_context()
    own_function, own_stream = (
        function_of(probes.limits.plain),
        create("cuStreamCreate", NON_BLOCKING),
    )
    own_memory = zeros()
    yield "another's function", launch(function, own_memory)
    yield "another's stream", launch(own_function, own_memory, stream=stream)
    yield "another's function and stream", launch(function, memory, stream=stream)
    yield "recording another's event", cuda.cuEventRecord(event, own_stream)
    yield "waiting for another's event", cuda.cuStreamWaitEvent(own_stream, event, 0)
    cuda.cuCtxPopCurrent_v2(byref(c_void_p()))
    cuda.cuCtxSetCurrent(None)
    yield "a launch with no context", launch(function, memory)
    yield "that, on the function's stream", launch(function, memory, stream=stream)
    yield "waiting for an event with no context", cuda.cuEventSynchronize(event)
    yield "a pointer's device with no context", query("cuPointerGetAttribute", 9, memory)
    yield "all its attributes with no context", all_at_once(memory)
    yield "freeing with no context", cuda.cuMemFree_v2(memory)


def events():
    enter_primary_context()
    fresh, untimed = create("cuEventCreate", 0), create("cuEventCreate", 2)
    cuda.cuEventRecord(untimed, None)
    cuda.cuCtxSynchronize()
    yield "querying one that was never recorded", cuda.cuEventQuery(fresh)
    yield "waiting for it", cuda.cuEventSynchronize(fresh)
    yield "making a stream wait for it", cuda.cuStreamWaitEvent(None, fresh, 0)
    yield "timing it", cuda.cuEventElapsedTime(byref(c_float()), fresh, fresh)
    yield "timing an untimed one", cuda.cuEventElapsedTime(byref(c_float()), untimed, untimed)


def pointers():
    enter_primary_context()
    device, freed, host = zeros(512), zeros(), ctypes.create_string_buffer(64)
    places = {
        "device": device,
        "its last byte": c_void_p(device.value + 511),
        "pinned": create("cuMemHostAlloc", c_size_t(64), 0),
        "managed": create("cuMemAllocManaged", c_size_t(64), 1),
        "host": c_void_p(ctypes.addressof(host)),
        "null": c_void_p(),
        "freed": freed,
    }
    cuda.cuMemFree_v2(freed)
    for name, address in places.items():
        yield (
            name,
            {n: query("cuPointerGetAttribute", a, address) for n, a in POINTER_ATTRIBUTES.items()},
        )
        yield f"{name}, all at once", all_at_once(address)
    yield "allocating no bytes", attempt("cuMemAlloc_v2", c_size_t(0))[0]
    yield "allocating a petabyte", attempt("cuMemAlloc_v2", c_size_t(1 << 50))[0]
    yield "freeing twice", cuda.cuMemFree_v2(freed)


def destroyed_stream():
    enter_primary_context()
    stream = create("cuStreamCreate", NON_BLOCKING)
    cuda.cuStreamDestroy_v2(stream)
    yield "its context", cuda.cuStreamGetCtx(stream, byref(c_void_p()))


def false_stream():
    enter_primary_context()
    yield "its context", cuda.cuStreamGetCtx(c_void_p(12345), byref(c_void_p()))


SURVEYS = [
    before_any_context,
    after_a_fork,
    after_a_reset,
    after_destruction,
    across_contexts,
    events,
    pointers,
    destroyed_stream,
    false_stream,
]
