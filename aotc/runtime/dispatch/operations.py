"""A Python callable that stands in for a kernel, such as a library's routine or a reference."""

from __future__ import annotations

from .. import hooks
from ..config import LAUNCH_OPTIONS
from ..driver.memory import HOST
from ..errors import Error
from ..launchers import Handle
from ..spec import variant_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any


class Operation(Handle):
    """A callable that `register` has added to the registry. Closing it unregisters it."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        backend: str,
        device: str | None,
        metadata: Mapping[str, Any],
        ignored: tuple[str, ...],
        on_close: Callable[[], object] | None,
    ) -> None:
        self.name = name
        self.backend = backend
        self.id = variant_id(name, {"backend": backend})
        self.metadata = {**metadata, "name": name, "backend": backend, "device": device}
        self.is_closed = False
        self._function = function
        self._device = device
        self._on_close = on_close
        # Keywords that affect only how a kernel is launched, not what it computes.
        self._ignored = {*LAUNCH_OPTIONS, *ignored} - {"stream"}

    def takes(self, place: int | None) -> bool:
        """Whether the operation accepts arrays at `place`."""
        return None in (place, self._device) or (place == HOST) == (self._device == "cpu")

    def keywords(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """The call's keywords that are passed on to the callable."""
        kept = {name: value for name, value in named.items() if name not in self._ignored}
        return {name: v for name, v in kept.items() if name != "stream" or v is not None}

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self.is_closed:
            raise Error(f"the {self.backend} backend of {self.name} is closed. Register it again.")
        skipped = hooks.launches_are_skipped()
        afterwards = hooks.announce(
            **dict.fromkeys(("grid", "block", "shared", "cluster", "device", "stream")),
            **dict.fromkeys(("cooperative", "dependent"), False),
            variant=self,
            backend=self.backend,
            skipped=skipped,
        )
        if skipped:
            return None
        result = self._function(*arguments, **self.keywords(named))
        for callback in afterwards:
            callback()
        return result

    def _close(self) -> None:
        was_closed, self.is_closed = self.is_closed, True
        if self._on_close and not was_closed:
            self._on_close()

    def __repr__(self) -> str:
        return f"<operation {self.name}, by {self.backend}>"
