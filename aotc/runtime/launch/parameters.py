"""The parameters of a kernel that takes more than a call's arguments, or takes them in parts.

Each parameter has a source: (kind, size, the position of an argument, a value).

    "argument"           that argument, as it is packed
    "aligned"            that pointer, rounded up to a multiple of `value`
    "address"            the address of the array that the argument maps
    "shape", "stride"    that array's, in elements, along the dimension `value`
    "number"             `value` itself

The fast path runs this code too, on symbolic integers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..args.signature import Argument, Signature
from ..args.structs import Opaque
from ..arrays.tiling import DATA_TYPES

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from ..arrays.tiling import Tiling

    Source = tuple[str, int, int, int]


class Layout:
    """A kernel's `parameters` on one target. `passed` has the arguments that it takes whole."""

    def __init__(self, arguments: Signature, sources: Sequence[Source]) -> None:
        self._arguments, self._sources = arguments, sources
        self.passed = {position for kind, _, position, _ in sources if kind == "argument"}
        parameters = []
        for kind, size, position, _ in sources:
            name = arguments.names[position] if kind in ("argument", "aligned", "address") else ""
            parameters.append(Argument(name, kind, Opaque(size)))
        self.parameters = Signature(*parameters)

    def pack(self, packed: bytes, tilings: Mapping[int, Tiling]) -> bytes:
        """The parameters, from the packed arguments and the tiling of each map among them."""

        def address_of(position: int) -> int:
            return int.from_bytes(packed[self._arguments.offsets[position] :][:8], "little")

        values = []
        for source in self._sources:
            kind, size, position, _ = source
            if kind == "argument":
                values.append(packed[self._arguments.offsets[position] :][:size])
            else:
                values.append(self._number(source, tilings, address_of).to_bytes(size, "little"))
        return self.parameters.layout.pack(*values)

    def offsets(
        self,
        start: int,
        tilings: Mapping[int, Tiling],
        address_of: Callable[[int], int],
        add_number: Callable[[int], int],
    ) -> list[int]:
        """Where each parameter is, if the packed arguments are at `start`. Adds the others."""
        return [
            start + self._arguments.offsets[source[2]]
            if source[0] == "argument"
            else add_number(self._number(source, tilings, address_of))
            for source in self._sources
        ]

    def _number(
        self, source: Source, tilings: Mapping[int, Tiling], address_of: Callable[[int], int]
    ) -> int:
        kind, size, position, value = source
        if kind == "number":
            return value
        if kind == "aligned":
            return (address_of(position) + value - 1) // value * value
        if position not in tilings:  # the call gave None for the map
            return 0
        tiling = tilings[position]
        if kind == "address":
            return tiling.address
        if kind == "stride":
            item_size = DATA_TYPES[tiling.settings.data_type].bits // 8
            return tiling.strides[value] // item_size if value < len(tiling.strides) else 1
        if size < 8 and tiling.shape[value] >= 1 << (8 * size - 1):
            raise OverflowError(
                f"{self._arguments.names[position]}: dimension {value} is {tiling.shape[value]}, "
                f"which does not fit the {8 * size} bits that the kernel has for it"
            )
        return tiling.shape[value]
