"""The structs that Python shares with the cpu runtime, as abi.h and runtime.h declare them.

Fill them by keyword. A test holds every size, offset and constant to the C compiler's.
"""

from __future__ import annotations

from ctypes import POINTER, Structure, c_char, c_char_p, c_uint, c_uint64, c_void_p

GLOBAL, CONST = 1, 4  # state spaces
RACE, UNDEFINED_VALUE, ABSENT_BLOCK = 1, 2, 4  # findings
MAX_RESIDENT_WARPS, MAX_RESIDENT_BLOCKS = 132 * 64, 132 * 32  # as on an H100


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class KernelInfo(Structure):
    _fields_ = (
        ("symbol", c_char_p),
        *_fields(c_void_p, "run parameters pointers variables"),
        *_fields(c_uint, "parameter_count pointer_count variable_count max_threads static_shared"),
        *_fields(c_uint, "shared_size local_size saved_size yields copies_asynchronously"),
        *_fields(c_uint, "writes_anywhere uses_heap may_need_replay orders_finely"),
        *_fields(c_uint, "has_clusters has_cluster_barrier needs_cluster"),
        ("required_cluster", c_uint * 3),
        ("max_cluster", c_uint),
    )


class Variable(Structure):
    _fields_ = (
        *_fields(c_char_p, "symbol name"),
        *_fields(c_uint64, "address size"),
        *_fields(c_uint, "space is_dynamic"),
    )


class Site(Structure):
    _fields_ = (("name", c_char_p), *_fields(c_uint, "inlined_at blamed in_library"))


class Program(Structure):
    _fields_ = (
        ("start", c_void_p),
        ("kernels", POINTER(KernelInfo)),
        ("variables", POINTER(Variable)),
        *_fields(c_void_p, "checks accesses origins"),
        ("sites", POINTER(Site)),
        ("constants", c_void_p),
        *_fields(c_uint, "kernel_count variable_count window_count access_count site_count"),
        ("needs_fma", c_uint),
    )


class Region(Structure):
    _fields_ = (
        *_fields(c_uint64, "begin size pointer"),
        ("name", c_char_p),
        *_fields(c_uint, "itemsize position is_writable is_const is_uninitialised"),
        *_fields(c_uint, "must_be_written space is_watched"),
    )


class PythonApi(Structure):
    _fields_ = _fields(c_void_p, "save_thread restore_thread check_signals")


class Fault(Structure):
    _fields_ = (
        ("is_of_thread", c_uint),
        *_fields(c_uint * 3, "block thread"),
        *_fields(c_uint, "site caller finding earlier_site earlier_caller is_reversed"),
        ("advice", c_char_p),
        ("text", c_char * 1000),
    )


class Launch(Structure):
    _fields_ = (
        *_fields(c_void_p, "program kernel"),
        ("arguments", c_char_p),
        ("names", POINTER(c_char_p)),
        ("arrays", POINTER(Region)),
        ("array_count", c_uint),
        *_fields(c_uint * 3, "grid block cluster"),
        ("is_explicit_cluster", c_uint),
        *_fields(c_uint, "dynamic_shared is_cooperative is_sanitized is_strict holds_addresses"),
        ("clusters_at_once", c_uint),
        *_fields(POINTER(c_uint), "race_suppressions undefined_suppressions"),
        ("suppression_uses", POINTER(c_uint64)),
        *_fields(c_uint, "is_stopped has_fault"),
        ("fault", Fault),
        ("next_cluster", c_uint64),
        ("grid_workspace", c_uint * 2),
        *_fields(c_uint64, "heap_owner earliest_exit"),
    )
