"""The kernels of one file. A generated subclass types each of them."""

from __future__ import annotations

from .package import preload_those_that_fit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any, TypeVar

    from .kernel import Kernel
    from .package import Package
    from .variables import Variables

    T = TypeVar("T")


# A kernel with one of these names gains a trailing underscore.
RESERVED = ("globals", "preload", "_files", "_name", "_package", "TYPE_CHECKING")


class Module:
    """The kernels of one source file, as attributes. Each is imported on first use."""

    def __init__(self, package: Package, name: str, files: Mapping[str, str]) -> None:
        self._package = package
        self._name = name
        self._files = files

    @property
    def globals(self) -> Variables:
        """The file's `__constant__` and `__device__` variables, which its kernels share."""
        from .variables import Variables

        return Variables(self._name, lambda: [v for kernel in self for v in kernel.variants])

    def preload(self, *, device: object = None) -> None:
        """Load now every kernel that `device` can run. Raises NoImageError if there is none."""
        preload_those_that_fit(list(self), device)

    def __enter__(self: T) -> T:  # noqa: PYI019, RUF100 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, *exception: object) -> None:
        for kernel in self:
            kernel._close()

    def __iter__(self) -> Iterator[Kernel]:
        return (getattr(self, name) for name in self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._files})

    def __reduce__(self) -> tuple[Any, ...]:
        is_linked = any(getattr(vars(self).get(name), "_linked", None) for name in self._files)
        return self._package.by_name(self._name, is_linked)

    def __copy__(self: T) -> T:  # noqa: PYI019, RUF100 (as above)
        return self

    def __deepcopy__(self: T, memo: object) -> T:  # noqa: PYI019, RUF100 (as above)
        return self

    def __repr__(self) -> str:
        return f"<module {self._name}: {', '.join(self._files)}>"

    if not TYPE_CHECKING:  # so that a type checker finds a misspelt name

        def __getattr__(self, name: str) -> Any:
            files = vars(self).get("_files", ())
            if name not in files:
                raise AttributeError(f"there is no kernel {name!r}; there are {', '.join(files)}")
            return vars(self).setdefault(name, self._package.load(files[name]))
