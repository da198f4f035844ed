"""`__constant__` and `__device__` variables, read and written by name."""

from __future__ import annotations

from . import contexts, gpus
from .errors import ARGUMENT_ERRORS, rephrase
from .operands import Operands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from .images import Image
    from .scalars import CType
    from .variant import Variant

# The arrays that a variable points to, by file, symbol and GPU, alive until it is next written.
_pointed_to: dict[tuple[str, str, int], Operands] = {}


class Variables:
    """A mapping from a variable's C++ name to its value on the current GPU.

    Each access waits for all work on that GPU, so none may happen during graph capture.
    """

    def __init__(
        self, owner: str, variants: Callable[[], Sequence[Variant]], ordinal: int | None = None
    ) -> None:
        self._owner = owner
        self._variants = variants
        self._ordinal = ordinal

    def on(self, device: object) -> Variables:
        """The same variables on another GPU."""
        return Variables(self._owner, self._variants, gpus.ordinal_of(device))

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
        with contexts.Entered(self._ordinal) as context:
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
        copies = self._copies(name)
        operands = Operands()
        operands.name = name
        try:
            # All are encoded first, so that a value which one variant refuses changes none.
            kinds = {kind for _, _, kind in copies}
            encoded = {kind: kind.encode(value, operands) for kind in kinds}
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, f"{self._owner}: {name}") from None
        with contexts.Entered(self._ordinal) as context:
            ordinal = context.device.ordinal
            operands.ordinal(ordinal, ordinal)
            for image, symbol, kind in copies:
                image.write_variable(symbol, encoded[kind], context, self._owner)
                _pointed_to[image.file, symbol, ordinal] = operands

    def _copies(self, name: str) -> list[tuple[Image, str, CType]]:
        """Each image has its own copy of a variable."""
        copies = {v._image: v._variables[name] for v in self._variants() if name in v._variables}
        if not copies:
            known = ", ".join(self.keys()) or "none"
            raise KeyError(f"{self._owner} has no variable {name!r}; it has {known}")
        return [(image, symbol, kind) for image, (symbol, kind) in copies.items()]

    def __repr__(self) -> str:
        return f"<variables of {self._owner}: {', '.join(self.keys())}>"
