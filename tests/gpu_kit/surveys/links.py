"""What the driver's linker accepts, and its codes for the rest."""

from ctypes import byref, c_int, c_size_t, c_void_p, string_at

import probes

from .api import cuda, enter_primary_context, fatbin_of
from .images import entries_of, fatbin_with, ptx

PTX, FATBIN = 1, 2  # CUjitInputType
MAX_REGISTERS, THREADS, OPTIMIZATION, TARGET, FALLBACK = 0, 1, 7, 9, 10  # CUjit_option

OP = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .func (.param .b32 result) op(.param .b32 x) { st.param.b32 [result], 7; ret; }
\0"""


def arrays_of(options):
    return (
        len(options),
        (c_int * len(options))(*options),
        (c_void_p * len(options))(*options.values()),
    )


def cubin_of(*inputs, options=None, for_each=None):
    """The linked code, or else as a str the first error and the call that gave it."""
    state, settings = c_void_p(), arrays_of(options or {})
    if status := cuda.cuLinkCreate_v2(*settings, byref(state)):
        return f"error {status} from the start"
    for number, (kind, data) in enumerate(inputs):
        arguments = kind, data, c_size_t(len(data)), b"input", *arrays_of(for_each or {})
        if status := cuda.cuLinkAddData_v2(state, *arguments):
            return f"error {status} from input {number}"
    cubin, size = c_void_p(), c_size_t()
    if status := cuda.cuLinkComplete(state, byref(cubin), byref(size)):
        return f"error {status} from the end"
    return string_at(cubin, size.value)


def link(*inputs, **settings):
    result = cubin_of(*inputs, **settings)
    return result if isinstance(result, str) else 0


def inputs():
    enter_primary_context()
    caller, op = (FATBIN, fatbin_of(probes.unlinked)), (PTX, OP)
    yield "both halves", link(caller, op)
    yield "an undefined function", link(caller)
    yield "a function that is defined twice", link(caller, op, op)
    yield "nothing", link()
    yield "PTX without its NUL", link(caller, (PTX, OP[:-1]))
    yield "PTX with an error", link((PTX, ptx(body="frobnicate;") + b"\0"))
    yield "PTX that is too new", link((PTX, ptx("9.9") + b"\0"))
    yield "a fatbin that is not relocatable", link((FATBIN, fatbin_of(probes.limits.plain)))
    yield "no fatbin at all", link((FATBIN, b"x" * 256))


def options():
    enter_primary_context()
    halves = (FATBIN, fatbin_of(probes.unlinked)), (PTX, OP)
    for name, chosen in {
        "a fallback": {FALLBACK: 0},
        "optimisation level 5": {OPTIMIZATION: 5},
        "a target and threads": {TARGET: 90, THREADS: 64},
        "another GPU": {TARGET: 80},
        "sm_90a": {TARGET: 0x10000 + 90},
        "16 registers": {MAX_REGISTERS: 16},
    }.items():
        yield name, link(*halves, options=chosen)
    for preferred, value in {"PTX": 0, "a binary": 1}.items():
        yield f"a fatbin that prefers {preferred}", link(halves[0], for_each={FALLBACK: value})
    yield "a fallback for PTX", link((PTX, OP), for_each={FALLBACK: 0})


def choices():
    """Which entry of a fatbin is linked. A link of that entry alone gives the same bytes."""
    enter_primary_context()
    entries = entries_of(fatbin_of(probes.which_input))
    for target, names in [
        (None, "sm_80"), (None, "sm_100"), (None, "compute_100"), (None, "sm_90a"),
        (None, "compute_90a"), (None, "sm_90 sm_90a"), (None, "sm_90 compute_75"),
        (None, "sm_90a compute_75"), (None, "sm_80 compute_75"), (90, "sm_90a"),
        (90, "compute_90a"), (0x10000 + 90, "sm_90"), (0x10000 + 90, "sm_90 sm_90a"),
        (86, "sm_80"), (86, "sm_80 compute_75"), (86, "compute_75 sm_80"),
    ]:  # fmt: skip
        settings = {TARGET: target} if target else {}
        results = {}
        for some in (names, *names.split()):
            fatbin = fatbin_with(entries[name] for name in some.split())
            results[some] = cubin_of((FATBIN, fatbin), (PTX, OP), options=settings)
        answer = results[names]
        if isinstance(answer, bytes):
            taken = [name for name in names.split() if results[name] == answer]
            answer = " or ".join(taken) if b"which_image" in answer else "none, with no error"
        spelled = {None: "this GPU", 0x10000 + 90: "sm_90a"}.get(target, f"sm_{target}")
        yield f"{names}, for {spelled}", answer


SURVEYS = [inputs, options, choices]
