"""The structs that Python fills for the extension, each under its name in native/.

Fill them by keyword. A test holds every size and offset to the C compiler's.
"""

from __future__ import annotations

from ctypes import Structure, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p

MAX_DIMENSIONS = 8


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class NarrowFloat(Structure):
    _fields_ = _fields(c_int32, "exponent_bits fraction_bits largest")


# Each field of `Driver` is named for the symbol whose address it holds.
DRIVER_FUNCTIONS = (
    "cuCtxGetId", "cuCtxGetCurrent", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2", "cuStreamGetCtx",
    "cuPointerGetAttributes", "cuLaunchKernelEx", "cuStreamIsCapturing", "cuEventRecord",
    "cuMemsetD8Async", "cuMemsetD16Async", "cuMemsetD32Async", "cuMemsetD2D32Async",
    "cuTensorMapEncodeTiled",
)  # fmt: skip


class Driver(Structure):
    _fields_ = tuple((name, c_void_p) for name in DRIVER_FUNCTIONS)


class Memset(Structure):
    _fields_ = _fields(c_uint64, "address count pitch value width")


class TiledMap(Structure):
    _fields_ = (
        *_fields(c_uint64, "offset address"),
        *_fields(c_uint64 * 5, "sizes strides"),
        *_fields(c_uint32 * 5, "box element_strides"),
        *_fields(c_uint32, "data_type rank interleave swizzle l2_promotion oob_fill"),
        ("clears_large_flag", c_uint64),
    )


class Launch(Structure):
    """The `image_size` bytes of the image follow it."""

    _fields_ = (
        ("driver", Driver),
        *_fields(c_void_p, "function context event"),
        *_fields(c_uint64, "parameters_offset parameter_count maps_offset map_count"),
        *_fields(c_uint64, "memsets_offset memset_count image_size"),
    )


class SetupLaunch(Structure):
    _fields_ = (
        ("sm_count", c_int32),
        *_fields(c_uint32 * 3, "grid block cluster"),
        ("shared", c_uint32),
    )


class SetupCall(Structure):
    _fields_ = (
        ("launch", SetupLaunch),
        ("encode_tiled", c_void_p),
        ("min_large_span", c_uint64),
        ("arguments", c_char_p),
        ("parameters", c_void_p),
    )


class Setup(Structure):
    _fields_ = (
        ("function", c_void_p),
        *_fields(SetupLaunch, "initial expected"),
        *_fields(c_uint32 * 3, "grid_step max_grid"),
        *_fields(c_uint64, "min_large_span arguments_offset parameters_offset"),
    )


class Torch(Structure):
    _fields_ = (
        *_fields(c_void_p, "to_dltensor current_stream dtype storage_offset is_grad_enabled"),
        *_fields(c_void_p, "requires_grad is_neg is_conj version_counter bump_version"),
    )


class TensorFields(Structure):
    """The integer registers that the TENSOR instruction fills, from its result on."""

    _fields_ = (
        *_fields(c_int64, "address storage kind is_dense size rank"),
        *_fields(c_int64 * MAX_DIMENSIONS, "shape strides"),
    )


def tensor_register(field: str) -> int:
    """How many registers after TENSOR's result a field of `TensorFields` starts."""
    offset: int = getattr(TensorFields, field).offset
    return offset // 8
