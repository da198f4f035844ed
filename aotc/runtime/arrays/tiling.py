"""`Tiling`: all that a tensor map says about an array, and the rules that it must obey.

The rules and the numbers are those of cuTensorMapEncodeTiled. The fast path runs this code on
symbolic integers, so only an error's message may convert a size to an int.
"""

from __future__ import annotations

import ctypes
import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..config import Symbolic
from . import TENSOR_MAP_SIZE, dense_strides, dtypes

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from . import ArrayView

T = TypeVar("T")

MAX_RANK = 5
MAX_ELEMENT_STRIDE = 8
_MAX_BOX_KIB = 228  # cuda.h does not give this rule, but the driver has it


class _DataType(NamedTuple):
    """A CUtensorMapDataType, with the bits of an element."""

    code: int
    bits: int


DATA_TYPES = {
    name: _DataType(dtype.tensor_map_code, 8 * dtype.size)
    for name, dtype in dtypes.DTYPES.items()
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

# Each mode's choices, in the order of the driver's enumerators.
MODES: dict[str, tuple[int | str | None, ...]] = {
    "interleave": (None, 16, 32),
    "swizzle": (None, 32, 64, 128, "128_atom_32", "128_atom_32_flip_8", "128_atom_64"),
    "l2_promotion": (None, 64, 128, 256),
    "oob_fill": ("zero", "nan"),
}

# The packed types whose chunks are padded to 16 bytes, and the swizzles that each can have.
_PADDED = {
    "16u4_align16b": (None, 128, "128_atom_32"),
    "16u6_align16b": (None, 128, "128_atom_32", "128_atom_64"),
}


class Settings(NamedTuple):
    """What does not depend on the array. Dimensions are in the array's order."""

    data_type: str
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int | str | None
    swizzle: int | str | None
    l2_promotion: int | str | None
    oob_fill: int | str | None

    @property
    def of_blackwell(self) -> str:
        """A setting that Hopper lacks, or else nothing."""
        if DATA_TYPES[self.data_type].bits < 8:
            return f"data_type: {self.data_type}"
        return f"swizzle: {self.swizzle}" if isinstance(self.swizzle, str) else ""


class DriverArguments(NamedTuple):
    """Those of cuTensorMapEncodeTiled, after the map. Dimensions start from the innermost."""

    data_type: int
    rank: int
    address: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int
    swizzle: int
    l2_promotion: int
    oob_fill: int


class Tiling(NamedTuple):
    """A map that obeys the rules. Dimensions are in the array's order."""

    address: int
    shape: tuple[int, ...]  # it counts each value of a packed type
    strides: tuple[int, ...]  # in bytes, for all but the last dimension
    settings: Settings

    @property
    def span(self) -> int:
        """The bytes from the array's first element to the end of its last."""
        row = self.shape[-1] * DATA_TYPES[self.settings.data_type].bits // 8
        outer = zip(self.shape[:-1], self.strides, strict=True)
        return sum((extent - 1) * stride for extent, stride in outer) + row

    @property
    def driver_arguments(self) -> DriverArguments:
        settings = self.settings
        return DriverArguments(
            data_type=DATA_TYPES[settings.data_type].code,
            rank=len(self.shape),
            address=self.address,
            sizes=self.shape[::-1],
            strides=self.strides[::-1],
            box=settings.box[::-1],
            element_strides=settings.element_strides[::-1],
            **{name: choices.index(getattr(settings, name)) for name, choices in MODES.items()},
        )

    def encoded_by(self, encode: Callable[..., object]) -> bytes:
        """The CUtensorMap from `encode`, which takes what cuTensorMapEncodeTiled does."""
        memory = ctypes.create_string_buffer(2 * TENSOR_MAP_SIZE)  # it is aligned to its size
        aligned = ctypes.addressof(memory) + -ctypes.addressof(memory) % TENSOR_MAP_SIZE
        wide, narrow = ctypes.c_uint64 * MAX_RANK, ctypes.c_uint32 * MAX_RANK
        data_type, rank, address, sizes, strides, box, steps, *modes = self.driver_arguments
        lists = wide(*sizes), wide(*strides), narrow(*box), narrow(*steps)
        status = encode(aligned, data_type, rank, address, *lists, *modes)
        assert not status, "the driver's call raises, and the cpu has no rules but these"
        return ctypes.string_at(aligned, TENSOR_MAP_SIZE)


def checked_data_type(name: str) -> str:
    return _choice("data_type", name, DATA_TYPES)


def data_type_for(dtype: str, itemsize: int, wanted: str | None) -> str:
    """The CUtensorMapDataType for an array's dtype: `wanted`, if its size is right."""
    if wanted is None:
        if dtype in DATA_TYPES:
            return dtype
        if itemsize in (1, 2):  # a small type that TMA lacks is moved as its bits
            return f"uint{8 * itemsize}"
        raise TypeError(f"array: TMA has no {dtype}. Name a type of its size as data_type=")
    size = max(DATA_TYPES[checked_data_type(wanted)].bits // 8, 1)
    if size != itemsize:
        raise TypeError(f"data_type: {wanted} needs an array of {size}-byte elements, not {dtype}")
    return wanted


def checked_settings(
    data_type: str, rank: int, box: Any, element_strides: Any = None, **modes: Any
) -> Settings:
    """Raises ValueError, which states the rule, for settings that the driver would refuse.

    An empty `data_type` skips the rules that depend on the type.
    """
    _require(1 <= rank <= MAX_RANK, f"array: the rank must be from 1 to {MAX_RANK}", rank)
    steps = (1,) * rank if element_strides is None else element_strides
    chosen = {name: _choice(name, modes.get(name, each[0]), each) for name, each in MODES.items()}
    settings = Settings(
        data_type,
        _for_each_dimension("box", box, rank),
        _for_each_dimension("element_strides", steps, rank),
        **chosen,
    )
    if settings.interleave:
        _require(rank >= 3, "array: with interleave, the rank must be at least 3", rank)
    _check_box(settings)
    _check_modes(settings)
    return settings


def tiling_of(view: ArrayView, settings: Settings, *, merges_batch: bool = False) -> Tiling:
    """Raises ValueError, which states the rule, for an array that TMA cannot reach.

    With `merges_batch`, the map's first dimension covers any number of the array's.
    """
    shape, steps, rank = view.shape, view.strides, len(settings.box)
    if merges_batch and len(shape) != rank:
        _require(view.contiguous, "array: a batch of dimensions must be contiguous", steps)
        batch = len(shape) + 1 - rank
        shape = math.prod(shape[:batch]), *shape[batch:]
        steps = dense_strides(shape)
    if len(shape) != rank:
        raise ValueError(f"array: expected {rank} dimensions, as the box has, not {len(shape)}")
    if shape[-1] > 1 and steps[-1] != 1:
        raise ValueError(
            f"array: the last dimension must be contiguous, but the strides are {steps}"
        )
    strides: list[int] = []
    for axis in reversed(range(rank - 1)):
        if shape[axis] > 1:
            strides.insert(0, steps[axis] * view.itemsize)
        else:  # libraries report arbitrary strides for a dimension of size 1, so use a legal one
            inner = shape[axis + 1] * (strides[0] if strides else view.itemsize)
            strides.insert(0, inner + -inner % 32)
    if (bits := DATA_TYPES[settings.data_type].bits) < 8:
        if 8 * shape[-1] % bits:
            raise ValueError(
                f"array: a row of {shape[-1]} bytes is no whole number of {bits}-bit values"
            )
        shape = *shape[:-1], 8 * shape[-1] // bits
    return _checked_memory(Tiling(view.address, tuple(shape), tuple(strides), settings))


def tiling_from_driver(given: DriverArguments) -> Tiling:
    """Raises ValueError, which states the rule, for arguments that the driver would refuse."""
    names = {kind.code: name for name, kind in DATA_TYPES.items()}
    modes = {
        name: choices[_choice(name, getattr(given, name), range(len(choices)))]
        for name, choices in MODES.items()
    }
    data_type = names[_choice("data_type", given.data_type, sorted(names))]
    box, steps = given.box[::-1], given.element_strides[::-1]
    settings = checked_settings(data_type, given.rank, box, steps, **modes)
    return _checked_memory(Tiling(given.address, given.sizes[::-1], given.strides[::-1], settings))


def _choice(name: str, value: object, choices: Collection[T]) -> T:
    """The choice that equals `value`, which may be symbolic."""
    for choice in choices:
        if value == choice:
            return choice
    raise ValueError(f"{name}: expected one of {', '.join(map(repr, choices))}; not {value!r}")


def _for_each_dimension(name: str, values: Any, rank: int) -> tuple[int, ...]:
    listed = values if hasattr(values, "__iter__") else [values]
    try:
        numbers: list[Any] = [n if isinstance(n, Symbolic) else operator.index(n) for n in listed]
    except TypeError:
        raise TypeError(f"{name}: expected whole numbers, not {values!r}") from None
    if len(numbers) != rank:
        raise ValueError(f"{name}: expected one for each of {rank} dimensions, not {len(numbers)}")
    return tuple(numbers)


def _require(holds: bool, rule: str, found: object) -> None:
    if not holds:
        raise ValueError(f"{rule}, not {found}")


def _checked_memory(tiling: Tiling) -> Tiling:
    shape, strides, kind = tiling.shape, tiling.strides, tiling.settings.data_type
    unit, why = 16, ""
    if tiling.settings.interleave == 32:
        unit, why = 32, " with interleave=32"
    elif kind in _PADDED:
        unit, why = 32, f" for {kind}"
    if tiling.address % unit:
        rule = f"array: the address must be aligned to {unit} bytes{why}"
        _require(False, rule, hex(tiling.address))
    _require(all(1 <= n <= 2**31 for n in shape), "array: each size must be from 1 to 2**31", shape)
    if multiple := 128 if kind in _PADDED else {"16u4_align8b": 2}.get(kind):
        rule = f"array: a row of {kind} must hold a multiple of {multiple} values"
        _require(not shape[-1] % multiple, rule, shape[-1])
    rule = f"array: each outer stride must be a multiple of {unit} bytes{why}"
    _require(not any(stride % unit for stride in strides), rule, strides)
    rule = "array: each stride must be from 0 to below 2**40 bytes"
    _require(all(0 <= stride < 2**40 for stride in strides), rule, strides)
    return tiling


def _check_box(settings: Settings) -> None:
    box, steps, kind = settings.box, settings.element_strides, settings.data_type
    _require(all(1 <= n <= 256 for n in box), "box: each size must be from 1 to 256", box)
    rule = f"element_strides: each must be from 1 to {MAX_ELEMENT_STRIDE}"
    _require(all(1 <= n <= MAX_ELEMENT_STRIDE for n in steps), rule, steps)
    if kind in _PADDED:
        _require(box[-1] == 128, f"box: the last size must be 128 for {kind}", box[-1])
    if not kind:
        return
    count = math.prod(size // step for size, step in zip(box, steps, strict=True))
    fits = count * DATA_TYPES[kind].bits <= 8 * 1024 * _MAX_BOX_KIB
    _require(fits, f"box: its {kind} values must fit {_MAX_BOX_KIB} KiB of shared memory", box)
    bits = box[-1] * DATA_TYPES[kind].bits
    if bits % 128:
        _require(False, "box: a row must be a multiple of 16 bytes", f"{bits / 8:g}")
    if settings.swizzle and not settings.interleave:
        span = int(str(settings.swizzle).partition("_")[0])
        _require(bits <= 8 * span, f"box: a row must fit the swizzle's {span} bytes", bits // 8)


def _check_modes(settings: Settings) -> None:
    kind, swizzle, interleave = settings.data_type, settings.swizzle, settings.interleave
    if interleave == 32:
        _require(swizzle == 32, "swizzle: it must be 32 with interleave=32", swizzle)
    if kind == "16u6_align16b":
        _require(not interleave, f"interleave: it must be None for {kind}", interleave)
    if kind in _PADDED:
        _require(swizzle in _PADDED[kind], f"swizzle: {kind} takes only {_PADDED[kind]}", swizzle)
    if settings.oob_fill == "nan" and kind:
        _require("float" in kind, 'oob_fill: "nan" needs a float of 16 bits or more', kind)
