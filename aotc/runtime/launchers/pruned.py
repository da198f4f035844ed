"""The stand-in for a kernel, a module or a variant that the build pruned."""

from __future__ import annotations

from ..errors import PrunedError
from ..spec import SLOWER, UNTRACED
from . import Handle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_REASONS = {
    UNTRACED: "the trace given to --only-traced never used it. Trace this use too, and rebuild",
    SLOWER: "it won no tuning, and the build had --drop-losers. Rebuild without that",
}


class Pruned(Handle):
    """Launching raises PrunedError. Importing, preloading, closing and writing variables do not."""

    def __init__(self, name: str, reason: str = UNTRACED) -> None:
        self.name = name
        self._reason = reason

    def _refuse(self, /, *arguments: Any, **named: Any) -> NoReturn:
        raise PrunedError(f"{self.name} was pruned from this package: {_REASONS[self._reason]}.")

    __call__ = __getitem__ = __iter__ = bind = handle = _refuse

    def variant(self, /, **params: Any) -> Pruned:
        return self

    def preload(self, *, device: object = None) -> None:
        pass

    # These two ignore a write to `globals`, since no launch could ever read it.
    def on(self, device: object) -> Pruned:
        return self

    def __setitem__(self, name: str, value: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("id", "metadata", "params", "signature", "symbol", "variants"):
            self._refuse()
        return self if name == "globals" else Pruned(f"{self.name}.{name}", self._reason)

    def _close(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"<{self.name}, pruned>"
