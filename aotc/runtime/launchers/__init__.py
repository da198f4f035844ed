"""What users hold and call: packages, modules, kernels and variants."""

from __future__ import annotations

from ..files import missing_module_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from . import patterns as patterns
    from . import rules as rules

    T = TypeVar("T")
else:

    def __getattr__(name: str) -> object:
        """These serve only calls, so fetching a kernel does not import them."""
        if name not in ("patterns", "rules"):
            raise AttributeError(name)
        try:
            return __import__(name, globals(), None, ["*"], 1)
        except ModuleNotFoundError as error:
            raise missing_module_error(error) from None


class Handle:
    """What a kernel, a variant and a registered operation have in common.

    Each also has an `id` and `metadata`. As a context manager, it is closed at the end.
    """

    name: str

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **named: Any) -> Any: ...

    def execute(self, /, *arguments: Any, **named: Any) -> Any:
        """The same as calling it."""
        return self(*arguments, **named)

    def close(self) -> None:
        """Give back what it holds."""
        self._close()

    # A struct of the kernel's may hide any public name, so the runtime calls only private ones.
    def _close(self) -> None:
        raise NotImplementedError

    def __enter__(self: T) -> T:  # noqa: PYI019, RUF100 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()
