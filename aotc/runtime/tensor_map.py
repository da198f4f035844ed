"""`TensorMap`: the descriptor by which Hopper's TMA copies tiles of an array.

The rules and the numbers are those that cuda.h gives for cuTensorMapEncodeTiled.
"""

from __future__ import annotations

import ctypes
import functools
import operator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from . import driver
from .args.tensor_maps import SIZE
from .arrays import ArrayView
from .arrays.dtypes import DTYPES
from .arrays.operands import Operands
from .arrays.overlap import span
from .arrays.placeholder import PlaceholderView
from .driver import contexts
from .driver.memory import HOST
from .errors import ARGUMENT_ERRORS, PackageError, with_context
from .launch import placement

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence

T = TypeVar("T")

_HOPPER = 90
_BLACKWELL = range(100, 130)


class _DataType(NamedTuple):
    """A CUtensorMapDataType, with the bits of an element."""

    code: int
    bits: int


_DATA_TYPES = {
    name: _DataType(dtype.tensor_map_code, 8 * dtype.size)
    for name, dtype in DTYPES.items()
    if dtype.tensor_map_code is not None
} | {
    # No array has these as its dtype.
    "float32_ftz": _DataType(10, 32),
    "tfloat32": _DataType(11, 32),
    "tfloat32_ftz": _DataType(12, 32),
    "16u4_align8b": _DataType(13, 4),
    "16u4_align16b": _DataType(14, 4),
    "16u6_align16b": _DataType(15, 6),
}

_INTERLEAVES = {None: 0, 16: 1, 32: 2}
_SWIZZLES = {
    None: 0, 32: 1, 64: 2, 128: 3, "128_atom_32": 4, "128_atom_32_flip_8": 5, "128_atom_64": 6,
}  # fmt: skip
_L2_PROMOTIONS = {None: 0, 64: 1, 128: 2, 256: 3}
_OOB_FILLS = {"zero": 0, "nan": 1}

# The packed types whose chunks are padded to 16 bytes, and the swizzles that each can have.
_PADDED = {
    "16u4_align16b": (None, 128, "128_atom_32"),
    "16u6_align16b": (None, 128, "128_atom_32", "128_atom_64"),
}


class _Tiling(NamedTuple):
    """A tensor map's parameters. Dimensions are in array order, the reverse of the driver's."""

    data_type: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, for all but the last dimension
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int | None
    swizzle: int | str | None
    l2_promotion: int | None
    oob_fill: str


class TensorMap:
    """The value for a `CUtensorMap`, which copies tiles of shape `box` from or to `array`.

    `box` and `element_strides` are in the order of the array's own dimensions. `swizzle`,
    `interleave` and `l2_promotion` are in bytes. `oob_fill` is "zero" or "nan". `data_type` names a
    CUtensorMapDataType other than the array's, such as "tfloat32". A launch counts the array as
    written, unless the map is `readonly`. A map of a host array is for the cpu target.

    Raises ValueError, which states the rule, for a map that the driver would refuse.
    """

    _is_aotc_tensor_map = True  # how the runtimes of other packages recognise a TensorMap

    def __init__(
        self,
        array: Any,
        box: int | Sequence[int],
        *,
        swizzle: int | str | None = None,
        interleave: int | None = None,
        l2_promotion: int | None = None,
        oob_fill: str = "zero",
        element_strides: Sequence[int] | None = None,
        data_type: str | None = None,
        readonly: bool = False,
    ) -> None:
        operands = Operands(takes_host=True)
        try:
            view = _view_of(array, operands)
            data_type = _data_type_of(view, data_type)
            shape, strides = _layout_of(view, _DATA_TYPES[data_type].bits)
            steps = (1,) * len(shape) if element_strides is None else element_strides
            tiling = _Tiling(
                data_type,
                view.address,
                shape,
                strides,
                _for_each_dimension("box", box, len(shape)),
                _for_each_dimension("element_strides", steps, len(shape)),
                _choice("interleave", interleave, _INTERLEAVES),
                _choice("swizzle", swizzle, _SWIZZLES),
                _choice("l2_promotion", l2_promotion, _L2_PROMOTIONS),
                _choice("oob_fill", oob_fill, _OOB_FILLS),
            )
            _check_memory(tiling)
            _check_box(tiling)
            _check_modes(tiling)
            stands_in = isinstance(view, PlaceholderView) or view.is_on_host()
            is_dry = operands.is_dry and (stands_in or placement.is_dry_run_without_gpu())
            self._descriptor = None if is_dry else _encode(tiling, view)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, "TensorMap") from None
        self.array = array
        self.box = tiling.box
        self.readonly = bool(readonly) or not view.writable
        self._address, self._layout = view.address, (*view.shape, *view.strides)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a TensorMap holds an address, and so cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"<TensorMap with the box {self.box}, at {self._address:#x}>"


def _view_of(array: Any, operands: Operands) -> ArrayView:
    view = operands.read(array)
    if not isinstance(view, ArrayView):
        raise TypeError("array: expected an array, since an address has no shape")
    return view


def _choice(name: str, value: T, choices: Collection[object]) -> T:
    if value not in list(choices):
        raise ValueError(f"{name}: expected one of {', '.join(map(repr, choices))}; not {value!r}")
    return value


def _for_each_dimension(name: str, values: Any, rank: int) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, values if hasattr(values, "__iter__") else [values]))
    except TypeError:
        raise TypeError(f"{name}: expected whole numbers, not {values!r}") from None
    if len(numbers) != rank:
        raise ValueError(f"{name}: expected one for each of {rank} dimensions, not {len(numbers)}")
    return numbers


def _data_type_of(view: ArrayView, wanted: str | None) -> str:
    if wanted is None:
        if view.dtype in _DATA_TYPES:
            return view.dtype
        if view.itemsize in (1, 2):  # a small type that TMA lacks is moved as its bits
            return f"uint{8 * view.itemsize}"
        raise TypeError(f"array: TMA has no {view.dtype}. Name a type of its size as data_type=")
    size = max(_DATA_TYPES[_choice("data_type", wanted, _DATA_TYPES)].bits // 8, 1)
    if size != view.itemsize:
        raise TypeError(
            f"data_type: {wanted} needs an array of {size}-byte elements, not {view.dtype}"
        )
    return wanted


def _layout_of(view: ArrayView, bits: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape, counting each value of a packed type, and the outer strides in bytes."""
    shape, steps = view.shape, view.strides
    if not 1 <= len(shape) <= 5:
        raise ValueError(f"array: the rank must be from 1 to 5, not {len(shape)}")
    if shape[-1] > 1 and steps[-1] != 1:
        raise ValueError(
            f"array: the last dimension must be contiguous, but the strides are {steps}"
        )
    inner = row = shape[-1] * view.itemsize
    if 8 * row % bits:
        raise ValueError(f"array: a row of {row} bytes is no whole number of {bits}-bit values")
    strides: list[int] = []
    for extent, step in zip(shape[-2::-1], steps[-2::-1], strict=True):
        # Libraries report arbitrary strides for a dimension of size 1, so use a legal one.
        strides.insert(0, step * view.itemsize if extent > 1 else inner + -inner % 32)
        inner = strides[0] * extent
    return (*shape[:-1], 8 * row // bits), tuple(strides)


def _require(holds: bool, rule: str, found: object) -> None:
    if not holds:
        raise ValueError(f"{rule}, not {found}")


def _check_memory(tiling: _Tiling) -> None:
    shape, strides, kind = tiling.shape, tiling.strides, tiling.data_type
    if tiling.interleave:
        _require(len(shape) >= 3, "array: with interleave, the rank must be at least 3", len(shape))
    unit, why = 16, ""
    if tiling.interleave == 32:
        unit, why = 32, " with interleave=32"
    elif kind in _PADDED:
        unit, why = 32, f" for {kind}"
    rule = f"array: the address must be aligned to {unit} bytes{why}"
    _require(not tiling.address % unit, rule, hex(tiling.address))
    _require(all(1 <= n <= 2**31 for n in shape), "array: each size must be from 1 to 2**31", shape)
    multiple = 128 if kind in _PADDED else {"16u4_align8b": 2}.get(kind, 1)
    rule = f"array: a row of {kind} must hold a multiple of {multiple} values"
    _require(not shape[-1] % multiple, rule, shape[-1])
    rule = f"array: each outer stride must be a multiple of {unit} bytes{why}"
    _require(not any(stride % unit for stride in strides), rule, strides)
    rule = "array: each stride must be from 0 to below 2**40 bytes"
    _require(all(0 <= stride < 2**40 for stride in strides), rule, strides)


def _check_box(tiling: _Tiling) -> None:
    box, steps, kind = tiling.box, tiling.element_strides, tiling.data_type
    _require(all(1 <= n <= 256 for n in box), "box: each size must be from 1 to 256", box)
    _require(all(1 <= n <= 8 for n in steps), "element_strides: each must be from 1 to 8", steps)
    if kind in _PADDED:
        _require(box[-1] == 128, f"box: the last size must be 128 for {kind}", box[-1])
    if not tiling.interleave:
        row = box[-1] * _DATA_TYPES[kind].bits / 8
        _require(not row % 16, "box: a row must be a multiple of 16 bytes", f"{row:g}")
        if tiling.swizzle:
            span = int(str(tiling.swizzle).partition("_")[0])
            _require(row <= span, f"box: a row must fit the swizzle's {span} bytes", f"{row:g}")


def _check_modes(tiling: _Tiling) -> None:
    kind, swizzle, interleave = tiling.data_type, tiling.swizzle, tiling.interleave
    if interleave == 32:
        _require(swizzle == 32, "swizzle: it must be 32 with interleave=32", swizzle)
    if kind == "16u6_align16b":
        _require(not interleave, f"interleave: it must be None for {kind}", interleave)
    if kind in _PADDED:
        _require(swizzle in _PADDED[kind], f"swizzle: {kind} takes only {_PADDED[kind]}", swizzle)
    if tiling.oob_fill == "nan":
        _require("float" in kind, 'oob_fill: "nan" needs a float of 16 bits or more', kind)


def _encoded_by(encode_tiled: Callable[..., object], tiling: _Tiling) -> bytes:
    def reversed_array(kind: Any, values: tuple[int, ...]) -> Any:
        return (kind * 5)(*reversed(values))

    memory = ctypes.create_string_buffer(2 * SIZE)
    aligned = ctypes.addressof(memory) + -ctypes.addressof(memory) % SIZE
    status = encode_tiled(
        aligned,
        _DATA_TYPES[tiling.data_type].code,
        len(tiling.shape),
        tiling.address,
        reversed_array(ctypes.c_uint64, tiling.shape),
        reversed_array(ctypes.c_uint64, tiling.strides),
        reversed_array(ctypes.c_uint32, tiling.box),
        reversed_array(ctypes.c_uint32, tiling.element_strides),
        _INTERLEAVES[tiling.interleave],
        _SWIZZLES[tiling.swizzle],
        _L2_PROMOTIONS[tiling.l2_promotion],
        _OOB_FILLS[tiling.oob_fill],
    )
    assert not status, "the driver's call raises, and the cpu's rules have been checked"
    return ctypes.string_at(aligned, SIZE)


def _encode_for_cpu(tiling: _Tiling) -> bytes:
    from .backends.cpu.native import tiled_encoder

    try:
        return _encoded_by(tiled_encoder(), tiling)
    except PackageError:
        raise TypeError(
            "array: TMA cannot reach a host array. Copy it to the GPU first, or add cpu to the "
            "package's `targets`"
        ) from None


def _encode(tiling: _Tiling, view: ArrayView) -> bytes:
    if view.place() == HOST:
        return _encode_for_cpu(tiling)
    context = contexts.on_gpu(view.place() if view.place() >= 0 else None)
    if context.device.capability < _HOPPER:
        raise ValueError(f"TMA needs sm_90 or later, and the array is on {context.device}")
    with context.entered():
        encoded = _encoded_by(functools.partial(driver.call, "cuTensorMapEncodeTiled"), tiling)
    descriptor = int.from_bytes(encoded, "little")
    # Drivers may set bit 85 for an array that spans under 128 KiB, and Blackwell then faults now
    # and then. Triton and CUTLASS clear the bit too.
    if context.device.capability in _BLACKWELL and span(view)[1] < 128 * 1024:
        descriptor &= ~(1 << 85)
    return descriptor.to_bytes(SIZE, "little")
