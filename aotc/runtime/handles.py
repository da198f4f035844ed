"""What a kernel, a variant and a registered operation have in common."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from . import hints


def variant_id(kernel: str, params: Mapping[str, object]) -> str:
    """Depends on the kernel's name and the params alone, so it outlives edits and rebuilds."""
    import hashlib
    import json

    identity = json.dumps([kernel, dict(params)], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


class Handle:
    """Also has an `id` and `metadata`. As a context manager, it is closed at the end."""

    name: str

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        raise NotImplementedError

    def execute(self, /, *arguments: Any, **named: Any) -> Any:
        """The same as calling it."""
        return self(*arguments, **named)

    def close(self) -> None:
        """Give back what it holds."""
        self._close()

    # A struct of the kernel's may hide any public name, so the runtime calls only private ones.
    def _close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> hints.Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()
