"""`TensorMap`: the descriptor by which Hopper's TMA copies tiles of an array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from .arrays import ArrayView
from .arrays.operands import Operands
from .arrays.placeholder import PlaceholderView
from .arrays.tiling import checked_settings, data_type_for, tiling_of
from .driver.memory import HOST
from .errors import ARGUMENT_ERRORS, with_context
from .launch import placement

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .arrays.tiling import Tiling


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
            settings = checked_settings(
                data_type_for(view.dtype, view.itemsize, data_type),
                len(view.shape),
                box,
                element_strides,
                interleave=interleave,
                swizzle=swizzle,
                l2_promotion=l2_promotion,
                oob_fill=oob_fill,
            )
            tiling = tiling_of(view, settings)
            stands_in = isinstance(view, PlaceholderView) or view.is_on_host()
            is_dry = operands.is_dry and (stands_in or placement.is_dry_run_without_gpu())
            self._descriptor = None if is_dry else _encode(tiling, view)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, "TensorMap") from None
        self.array = array
        self.box = settings.box
        self._settings = tuple(settings)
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


def _encode(tiling: Tiling, view: ArrayView) -> bytes:
    place = view.place()
    backend = placement.backend_at(place if place >= 0 or place == HOST else None)
    with backend.entered():
        return backend.encode_tensor_map(tiling)
