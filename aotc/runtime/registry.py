"""What can be run by name: this package's kernels, other packages', and operations."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, overload

from .errors import PackageError
from .operations import Operation
from .options import BUILT_IN_BACKENDS
from .package import own_package

if TYPE_CHECKING:
    from collections.abc import Callable

    from .kernel import Kernel
    from .package import Package


class Registry(Mapping[str, Any]):
    """Each kernel by its name, and a module's as `module.kernel`.

    A name that has only operations gives the first of them.
    """

    def __init__(self, own: Package | None) -> None:
        # A kernel's Python is imported only when it is asked for.
        self._tables: dict[str, tuple[Package, str]] = {}
        self._operations: dict[str, list[Operation]] = {}
        self._packages: list[tuple[str, Package]] = []  # each after its prefix
        if own is not None:
            self._add_package(own, "")

    def operations(self, name: str | None = None) -> list[Operation]:
        """Those under one name or under any, in the order that they were registered."""
        lists = self._operations.values() if name is None else [self._operations.get(name, [])]
        return [operation for some in list(lists) for operation in some if not operation.is_closed]

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise KeyError(name)
        found = self._kernels(name).get(name) or next(iter(self.operations(name)), None)
        if found is None:
            raise KeyError(f"{name} was pruned from its package" if self._pruned(name) else name)
        return found

    def __iter__(self) -> Iterator[str]:
        names = [name for table in list(self._tables) for name in self._kernels(table)]
        return iter(dict.fromkeys([*names, *(operation.name for operation in self.operations())]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<registry of {', '.join(self)}>"

    def _kernels(self, name: str) -> dict[str, Kernel]:
        """The kernel of that name, or all those of the module of that name."""
        table, _, member = (name, "", "") if name in self._tables else name.rpartition(".")
        if table not in self._tables:
            return {}
        package, own_name = self._tables[table]
        found: Any = package.kernel(own_name)
        if not hasattr(found, "_files"):
            return {} if member else {name: found}
        members = [each for each in found._files if member in ("", each)]
        return {f"{table}.{each}": getattr(found, each) for each in members}

    def _pruned(self, name: str) -> Any:
        """What is left of it, if it was pruned whole."""
        for prefix, package in self._packages:
            own = name.removeprefix(prefix).partition(".")[0]
            if name.startswith(prefix) and own in package.pruned:
                return package.kernel(own)
        return None

    def _add_package(self, package: Package, prefix: str) -> None:
        tables = {prefix + name: (package, name) for name in package.kernel_modules}
        taken = [name for name, table in tables.items() if self._tables.get(name, table) != table]
        if taken:
            raise ValueError(
                f"{package.name} has kernels whose names are taken: {', '.join(taken)}. "
                f'Pass a prefix, as in register({package.name}, prefix="{package.name}.")'
            )
        self._tables |= tables
        self._packages.append((prefix, package))

    def _add_operation(self, operation: Operation) -> None:
        others = self.operations(operation.name)
        if any(other.backend == operation.backend for other in others):
            raise ValueError(
                f"backend: {operation.name} has {operation.backend!r} already. Close that first"
            )
        self._operations[operation.name] = [*others, operation]


kernels = Registry(own_package())


@overload
def register(package: ModuleType, /, *, prefix: str = "") -> None: ...
@overload
def register(
    name: str,
    function: Callable[..., Any],
    /,
    *,
    backend: str,
    device: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    close: Callable[[], object] | None = None,
) -> Operation: ...
def register(what: Any, /, *arguments: Any, **named: Any) -> Operation | None:
    """Add the kernels of another generated package; or a callable, as a backend of one name.

    `device` limits the callable to "cpu" or "cuda" arrays, and `close` is called when it is closed.
    """
    if isinstance(what, str):
        return _register_callable(what, *arguments, **named)
    _register_package(what, *arguments, **named)
    return None


def _register_package(module: Any, *, prefix: str = "") -> None:
    package = getattr(module, "_package", None) if isinstance(module, ModuleType) else None
    if package is None:
        raise TypeError(f"expected a generated package, or a name and a callable, not {module!r}")
    if not hasattr(importlib.import_module(f"{package.name}.runtime"), "execute"):
        raise PackageError(f"{package.name} is from an aotc that had no registry. Rebuild it.")
    kernels._add_package(package, prefix)


def _register_callable(
    name: str,
    function: Any = None,
    *,
    backend: Any = None,
    device: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    close: Callable[[], object] | None = None,
) -> Operation:
    if not callable(function):
        raise TypeError(f"{name}: expected a callable, not {type(function).__name__}")
    if not isinstance(backend, str) or backend in BUILT_IN_BACKENDS:
        raise ValueError(f'backend: expected a name of its own, such as "numpy", not {backend!r}')
    if device not in BUILT_IN_BACKENDS:
        raise ValueError(f'device: expected "cpu", "cuda" or None for both, not {device!r}')
    kernel = kernels._kernels(name).get(name)
    ignored = _needless_params(kernel, function) if kernel else ()
    operation = Operation(name, function, backend, device, metadata or {}, ignored, close)
    kernels._add_operation(operation)
    return operation


def _needless_params(kernel: Kernel, function: Callable[..., Any]) -> tuple[str, ...]:
    """Those that are tuned; and those that the arrays' types show, unless it asks for them."""
    table = kernel._table
    implied = [name for at, name in enumerate(table.params) if table._shows_in_signature(at)]
    try:
        signature = inspect.signature(function)
    except ValueError:
        return (*table.tune, *implied)
    parameters = signature.parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return (*table.tune, *(name for name in implied if not takes_any and name not in parameters))


def runtime_of(kernel: Kernel) -> Any:
    """Releases differ in all but their public names, so each serves its own kernels."""
    return sys.modules[f"{kernel._package.name}.runtime"]
