"""`__constant__` and `__device__` variables, read and written by name."""

from __future__ import annotations

from . import contexts, gpus, placement
from .errors import ARGUMENT_ERRORS, rephrase
from .gpus import HOST
from .operands import Operands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from .images import Image
    from .scalars import CType
    from .variant import Variant

# The arrays that a variable points to, by image, symbol and device, alive until it is next written.
_pointed_to: dict[tuple[Image, str, int], Operands] = {}


class Variables:
    """A mapping from a variable's C++ name to its value on the current GPU.

    Where only the cpu target can run, it is on the CPU. A write that names no device reaches both.

    Each access waits for all work on that GPU, so none may happen during graph capture.
    """

    def __init__(
        self,
        owner: str,
        variants: Callable[[], Sequence[Variant]],
        device: object = None,
        *,
        is_pruned: bool = False,
    ) -> None:
        self._is_pruned = is_pruned  # then a variable may have gone with its variants
        self._owner = owner
        self._variants = variants
        self._device = device
        if not placement.is_imagined():
            gpus.place_of_device(device)

    def on(self, device: object) -> Variables:
        """The same variables on one device."""
        return Variables(self._owner, self._variants, device, is_pruned=self._is_pruned)

    def keys(self) -> list[str]:
        return list(dict.fromkeys(name for v in self._variants() for name in v._variables))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def __getitem__(self, name: str) -> Any:
        copies = self._copies(name)
        with _entered(self._place(copies)) as context:
            loaded = [copy for copy in copies if copy[0].is_loaded(context)] or copies[:1]
            contents = [image.read_variable(s, context, self._owner) for image, s, _ in loaded]
        values = [kind.decode(data) for (_, _, kind), data in zip(loaded, contents, strict=True)]
        if len(set(contents)) > 1 and any(value != values[0] for value in values):
            raise ValueError(
                f"{self._owner}: the variants that are loaded hold different values of {name}. "
                f"Read it from one of them: {self._owner}.variant(...).globals[{name!r}]"
            )
        return values[0]

    def __setitem__(self, name: str, value: Any) -> None:
        if self._is_pruned and name not in self:
            return
        copies = self._copies(name)
        has_cpu = all(image.library_file for image, _, _ in copies)
        operands = Operands(takes_host=has_cpu)
        operands.name = name
        try:
            # All are encoded first, so that a value which one variant refuses changes none.
            kinds = {kind for _, _, kind in copies}
            encoded = {kind: kind.encode(value, operands) for kind in kinds}
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, f"{self._owner}: {name}") from None
        if not has_cpu and placement.is_imagined():
            return
        places = {self._place(copies)}
        if has_cpu:
            on_cpu = placement.is_on_cpu(operands.arrays, any(operands.addresses))
            if self._device is None:  # pointers mean something on only one side
                places = {*places, HOST} if on_cpu is None else {HOST if on_cpu else None}
            elif on_cpu is False and HOST in places:
                raise TypeError(f"{self._owner}: {name}: the cpu cannot reach device memory")
        for place in places:
            with _entered(place) as context:
                ordinal = context.device.ordinal if context else HOST
                if context:
                    operands.ordinal(ordinal, ordinal)
                for image, symbol, kind in copies:
                    image.write_variable(symbol, encoded[kind], context, self._owner)
                    _pointed_to[image, symbol, ordinal] = operands

    def _place(self, copies: Sequence[tuple[Image, str, CType]]) -> int | None:
        device = None if placement.is_imagined() else self._device
        return placement.default_place(copies[0][0].all_targets, device)

    def _copies(self, name: str) -> list[tuple[Image, str, CType]]:
        """Each image has its own copy of a variable."""
        copies = {v._image: v._variables[name] for v in self._variants() if name in v._variables}
        if not copies:
            known = ", ".join(self.keys()) or "none"
            raise KeyError(f"{self._owner} has no variable {name!r}; it has {known}")
        return [(image, symbol, kind) for image, (symbol, kind) in copies.items()]

    def __repr__(self) -> str:
        return f"<variables of {self._owner}: {', '.join(self.keys())}>"


class _OnCpu:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


def _entered(place: int | None) -> contexts.Entered | _OnCpu:
    return _OnCpu() if place == HOST else contexts.Entered(place)
