"""The `image` of a `Launch` in native/launch.h: its fixed bytes, and the stores for the rest."""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING, Any

from ..args.tracer import Store
from ..backends.cuda.param_buffer import CONFIG, attributes_of
from ..symbolic.trace import Symbol

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from ..config import Dim3, LaunchConfig

_STREAM_OFFSET = 32  # in a CUlaunchConfig, after seven sizes of four bytes


class LaunchImage:
    """It starts with the CUlaunchConfig. Each `add` returns the offset of what it has added."""

    def __init__(self, config: LaunchConfig, grid: Dim3, stream: int) -> None:
        self.stores: list[Store] = []
        numbers = *grid, *config.block, config.shared
        sizes = [self._field(number, 4, 4 * index) for index, number in enumerate(numbers)]
        attributes = attributes_of(config)
        self.data = CONFIG.pack(*sizes, self._field(stream, 8, _STREAM_OFFSET), 0, len(attributes))
        self.data += b"".join(attributes)

    def add_values(self, packed: bytes, stores: Iterable[Store] = ()) -> int:
        start = len(self.data)
        self.data += packed
        self.stores += [store._replace(offset=start + store.offset) for store in stores]
        return start

    def add_number(self, value: int) -> int:
        """Add eight bytes, which serve as any narrower integer too."""
        return self.add_values(struct.pack("<q", self._field(value, 8, len(self.data))))

    def add_pointers(self, offsets: Sequence[int]) -> int:
        """Add the offset of each parameter's value."""
        return self.add_values(struct.pack(f"{len(offsets)}Q", *offsets))

    def add_structs(self, kind: Any, items: Iterable[Mapping[str, Any]]) -> int:
        """Add an array of a ctypes struct, whose fields are integers and arrays of them."""
        start, types = len(self.data), dict(kind._fields_)
        for fields in items:
            item = kind()
            for name, value in fields.items():
                offset = len(self.data) + getattr(kind, name).offset
                if not isinstance(value, tuple):
                    setattr(item, name, self._field(value, ctypes.sizeof(types[name]), offset))
                    continue
                size = ctypes.sizeof(types[name]._type_)
                for index, number in enumerate(value):
                    getattr(item, name)[index] = self._field(number, size, offset + index * size)
            self.data += bytes(item)
        return start

    def _field(self, value: int, size: int, offset: int) -> int:
        if type(value) is not Symbol:
            return int(value)
        self.stores.append(Store("STORE", value.register, size, offset))
        return 0
